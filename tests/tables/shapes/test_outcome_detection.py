import pytest

import bothworlds as bw


@pytest.mark.parametrize("outcome", ["purchased", "came_back"])
def test_cost_beside_another_outcome_of_visitors_is_ambiguous(tmp_path, outcome):
    path = tmp_path / "visitors.csv"
    rows = [f"{i},{'AB'[i % 2]},{0.2 + 0.5 * (i % 2)},{int(i % 4 == 1)}" for i in range(40)]
    path.write_text("\n".join([f"user_id,variant,cost,{outcome}", *rows]))
    with pytest.raises(ValueError, match=f"both '{outcome}' and 'cost'"):
        bw.evaluate(path)
