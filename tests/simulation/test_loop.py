"""The simulator must give the same results as a live bandit in a Python loop."""

import collections

import numpy as np
import pytest

import bothworlds as bw

TABLE = np.random.default_rng(0).beta([1, 2, 3, 4], 3, (300, 4))
POLICIES = ["recommended", "lb-inf-v", "tsallis-inf", "exp3"]


def play_live(policy, get_due_round=lambda t: t, **options):
    """Return the arms played on TABLE, with round t's feedback given in `get_due_round(t)`."""
    bandit, pending, played = (
        bw.Bandit(4, policy, seed=5, **options),
        collections.defaultdict(list),
        [],
    )
    for t, losses in enumerate(TABLE):
        slate = bandit.choose_slate()
        played.append(slate.arms)
        # The simulator reports a slate's arms in index order, not by position.
        for decision, serial in zip(slate[slate.arms.argsort()], slate.serials, strict=True):
            pending[get_due_round(t)].append(
                (decision._replace(serial=int(serial)), losses[decision.arm])
            )
        for decision, loss in pending.pop(t, []):
            bandit.update(decision, loss=loss)
    return np.array(played)


def assert_matches_live(result, played):
    slate = played.shape[1]
    cumulative_loss = np.take_along_axis(TABLE, played, axis=1).sum(axis=1).cumsum()
    best_fixed = np.sort(TABLE.cumsum(axis=0))[:, :slate].sum(axis=1)
    best_each_round = np.sort(TABLE)[:, :slate].sum(axis=1).cumsum()
    indices = result.rounds - 1
    assert result.regret[0, 0] == pytest.approx((cumulative_loss - best_fixed)[indices], abs=1e-9)
    assert result.dynamic_regret[0, 0] == pytest.approx(
        (cumulative_loss - best_each_round)[indices], abs=1e-9
    )


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("runs", [1, 40])
@pytest.mark.parametrize("floor", [0, 0.1])
def test_first_run_matches_live_bandit(policy, runs, floor):
    result = bw.simulate(policy, bw.Table(losses=TABLE), runs=runs, seed=5, floor=floor)
    assert_matches_live(result, play_live(policy, floor=floor))


@pytest.mark.parametrize("policy", [*POLICIES, "lb-inf", "delayed-tsallis-inf"])
@pytest.mark.parametrize("runs", [1, 40])
@pytest.mark.parametrize(("delay", "batch"), [(1, 1), (37, 1), (0, 50), (7, 20), (1000, 1)])
def test_delayed_feedback_matches_live_bandit(policy, runs, delay, batch):
    delayed = bw.Delayed(bw.Table(losses=TABLE), delay, batch=batch)
    played = play_live(policy, lambda t: (t + delay) // batch * batch + batch - 1)
    assert_matches_live(bw.simulate(policy, delayed, runs=runs, seed=5), played)


@pytest.mark.parametrize("policy", ["recommended", "lb-inf-v", "uniform"])
@pytest.mark.parametrize("delay", [0, 9])
def test_slates_match_live_bandit(policy, delay):
    delayed = bw.Delayed(bw.Table(losses=TABLE), delay)
    result = bw.simulate(policy, delayed, runs=8, seed=5, slate=2)
    assert_matches_live(result, play_live(policy, lambda t: t + delay, slate=2))


@pytest.mark.parametrize("slate", [1, 2])
def test_stationary_means_match_tabulated_means(slate):
    means = [0.3, 0.5, 0.2, 0.9]
    fixed, tabulated = (
        bw.simulate("lb-inf-v", bw.Bernoulli(losses=losses), 200, runs=40, slate=slate)
        for losses in (means, [means] * 200)
    )
    assert fixed.regrets == pytest.approx(tabulated.regrets, abs=1e-9)
    assert fixed.plays.sum(axis=2)[0] == pytest.approx(slate * fixed.rounds)


def test_table_realised_regret_equals_pseudo_regret_in_user_units():
    table = bw.Table(rewards=50 - 50 * TABLE, bounds=(0, 50))
    result = bw.simulate("exp3", table, runs=8, realised=True)
    assert result.realised_regret == pytest.approx(result.regret, abs=1e-9)
    assert result.regret == pytest.approx(
        50 * bw.simulate("exp3", bw.Table(losses=TABLE), runs=8).regret
    )


def test_random_delays_deliver_each_feedback_once_at_stated_rates():
    class RecordingPolicy:
        def probabilities(self):
            return [1.0]

        def update(self, arm, loss, probability):
            arrivals.append(round(loss * 3000))

    arrivals = []
    environment = bw.Table(losses=np.arange(3000)[:, None] / 3000)
    bw.simulate(RecordingPolicy(), bw.Delayed(environment, [0, 10, np.inf]), runs=1)
    out_of_order = np.array(arrivals) < np.maximum.accumulate(arrivals)
    assert len(set(arrivals)) == len(arrivals) == pytest.approx(2000, abs=100)
    assert out_of_order.mean() == pytest.approx(0.5, abs=0.05)
