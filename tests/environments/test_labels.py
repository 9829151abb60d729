import pandas as pd
import pytest

import bothworlds as bw


def test_series_names_the_arms():
    assert bw.Bernoulli(rewards=pd.Series({"b": 0.1, "a": 0.9})).arms == ("b", "a")


@pytest.mark.parametrize(
    "build",
    [
        lambda arms: bw.Bernoulli(rewards={"a": 0.1, "b": 0.9}, arms=arms),
        lambda arms: bw.Table(rewards=pd.DataFrame({"a": [0.1], "b": [0.9]}), arms=arms),
        lambda arms: bw.Resampled(rewards={"a": [0.1], "b": [0.9]}, arms=arms),
        lambda arms: bw.Discrete(
            rewards=[0, 1], probabilities={"a": [1, 0], "b": [0, 1]}, arms=arms
        ),
    ],
)
def test_arms_may_rename_labelled_data_but_not_swap_its_labels(build):
    assert build(["x", "y"]).arms == ("x", "y")
    with pytest.raises(ValueError, match="swap"):
        build(["b", "a"])


def test_labelled_values_are_matched_by_name():
    environment = bw.Beta(rewards={"a": 0.5, "b": 0.5}, sd=pd.Series({"b": 0.1, "a": 0.4}))
    assert environment.get_variances() == pytest.approx([0.16, 0.01])
    custom = bw.Custom(["a", "b"], losses=lambda past: pd.Series({"b": 1, "a": 0}))
    assert bw.measure(custom, 3, runs=1).best_arm == "a"


@pytest.mark.parametrize("arms", [{"a", "b"}, [["a"], ["b"]]])
def test_unordered_or_unhashable_names_raise(arms):
    with pytest.raises(ValueError, match="name"):
        bw.Bernoulli(losses=[0.1, 0.9], arms=arms)
