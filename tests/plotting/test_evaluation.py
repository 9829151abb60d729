import matplotlib.pyplot as plt
import numpy as np
import pytest

import bothworlds as bw


@pytest.mark.parametrize("row_count", [9, 900])
def test_curves_end_at_reported_lifts(row_count):
    arms = np.arange(row_count) % 3
    result = bw.evaluate({"arm": arms, "reward": arms / 10, "probability": [1 / 3] * row_count})
    figure = result.plot()
    forest, history, traffic = figure.axes
    assert [label.get_text() for label in forest.get_yticklabels()] == ["2", "1"]
    assert forest.lines[0].get_xdata() == pytest.approx(result.lifts["2"].interval)
    assert history.lines[1].get_xydata()[-1] == pytest.approx([row_count, 0.2])
    assert traffic.lines[0].get_ydata().mean() == pytest.approx(1 / 3)
    plt.close(figure)


def test_counts_have_one_panel_with_a_lift_per_segment():
    counts = {"arm": list("abab"), "os": list("xxyy"), "trials": [90] * 4, "clicks": [0, 5, 9, 9]}
    figure = bw.evaluate(counts, by="os").plot()
    (forest,) = figure.axes
    assert [label.get_text() for label in forest.get_yticklabels()] == ["b", "x: b", "y: b"]
    plt.close(figure)
