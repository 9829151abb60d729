from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bothworlds as bw

ENVIRONMENT = bw.Bernoulli(losses=[0.2, 0.5, 0.8])


class PlainExp3:
    def start(self, arms):
        self.estimates, self.round = np.zeros(arms), 1

    def probabilities(self):
        arms = len(self.estimates)
        rate = np.sqrt(np.log(arms) / (arms * self.round))
        weights = np.exp(rate * (self.estimates.min() - self.estimates))
        return weights / weights.sum()

    def update(self, arm, loss, probability):
        self.estimates[arm] += loss / probability
        self.round += 1


class ExploreThenCommit:
    def __init__(self):
        self.feedback_count = 0

    def start(self, arms, rng):
        self.rng, self.totals = rng, np.zeros(arms)

    def choose(self):
        return (
            self.rng.integers(len(self.totals))
            if self.feedback_count < 50
            else self.totals.argmin()
        )

    def update(self, arm, loss):
        self.feedback_count += 1
        self.totals[arm] += loss - 0.5


def make_constant_policy(method, result_value):
    return type(
        "Custom", (), {method: lambda self: result_value, "update": lambda self, arm, loss: None}
    )()


@pytest.mark.parametrize(
    "environment", [ENVIRONMENT, bw.Delayed(ENVIRONMENT, 7)], ids=["immediate", "delayed"]
)
def test_plain_class_matches_compiled_policy(environment):
    result = bw.simulate([PlainExp3(), bw.Exp3()], environment, 200, 5)
    assert result.regret[0] == pytest.approx(result.regret[1])
    assert "PlainExp3" in str(result)


def test_each_run_has_own_copy_and_generator():
    policy = ExploreThenCommit()
    regret = bw.simulate(policy, ENVIRONMENT, 100, 6).regret[0]
    assert policy.feedback_count == 0
    assert len(np.unique(regret, axis=0)) == 6
    assert (regret[:, 49] > 5).all()
    with ThreadPoolExecutor(2) as pool:
        assert (bw.simulate(policy, ENVIRONMENT, 100, 6, executor=pool).regret[0] == regret).all()


@pytest.mark.parametrize(
    "policy", [PlainExp3(), ExploreThenCommit()], ids=lambda p: type(p).__name__
)
def test_plain_classes_pass_check_policy(policy):
    assert "learns an easy problem" in bw.check_policy(policy)


@pytest.mark.parametrize("result_value", [[0, 0, 1], {2: 1, 0: 0, 1: 0}, np.float32([0, 0, 1])])
def test_probabilities_accept_any_container(result_value):
    regret = bw.simulate(
        make_constant_policy("probabilities", result_value), ENVIRONMENT, 10, 1
    ).regret
    assert regret[0, 0, -1] == pytest.approx(6)


@pytest.mark.parametrize(
    ("method", "result_value", "message"),
    [
        ("probabilities", [0.5, 0.5], "each of the 3 arms"),
        ("probabilities", None, "each of the 3 arms"),
        ("probabilities", {"a": 1}, "each of the 3 arms"),
        ("probabilities", [1, 1, 1], "sum to 1, not to 3"),
        ("probabilities", [1.5, -0.5, 0], "no negative"),
        ("probabilities", [np.nan, 0.5, 0.5], "no NaN"),
        ("choose", 3, "from 0 to 2, not 3"),
        ("choose", -1, "from 0 to 2"),
        ("choose", 0.5, "from 0 to 2"),
    ],
)
def test_invalid_return_value_is_rejected(method, result_value, message):
    with pytest.raises(ValueError, match=f"Custom: {method}.*{message}"):
        bw.simulate(make_constant_policy(method, result_value), ENVIRONMENT, 10, 2)


@pytest.mark.parametrize("method", ["start", "choose", "update"])
def test_user_exception_propagates_and_stops_run(method):
    def raise_error(*arguments):
        raise KeyError("user error")

    with pytest.raises(KeyError, match="user error") as caught:
        bw.simulate(
            type("Failing", (ExploreThenCommit,), {method: raise_error})(), ENVIRONMENT, 10**12, 2
        )
    assert caught.traceback[-1].name == "raise_error"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"update": None}, "needs the method update"),
        ({"choose": None}, "either probabilities"),
        ({"choose": lambda self, arms: 0}, "must take no arguments"),
        ({"start": lambda self: None}, "start must take"),
        ({"update": lambda self, arm, loss, probability: None}, "if the class has probabilities"),
    ],
)
def test_invalid_method_signature_is_rejected(change, message):
    with pytest.raises(ValueError, match=message):
        bw.simulate(type("Wrong", (ExploreThenCommit,), change)(), ENVIRONMENT, 10)


def test_live_bandit_rejects_plain_class():
    with pytest.raises(ValueError, match="PlainExp3"):
        bw.Bandit(3, PlainExp3())
