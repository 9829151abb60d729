"""A simulated shop with a known truth, from creation to roll-out, through `bw.Client`."""

import math
from collections import defaultdict

import numpy as np
import pytest

import bothworlds as bw
from bothworlds.experiments import Store
from bothworlds.server import serve_in_background
from tests.server.conftest import DECISION_TOKEN, TOKEN, sqlite_by_default, wait_until

STEP_SECONDS, WINDOW_STEPS = 1, 4  # the store would treat a longer clock step as an outage
VISITORS_PER_STEP, STEP_COUNT = 1000, 20
ORDERS_PER_VISITOR = {"old": 0.30, "new": 0.48, "worse": 0.24}
LOG_MEAN, LOG_SIGMA, REFUND_RATE = 3.5, 1.0, 0.1  # 13% of the orders exceed the upper bound
MEAN_ORDER_VALUE = math.exp(LOG_MEAN + LOG_SIGMA**2 / 2) * (1 - REFUND_RATE)
TRUE_MEANS = {arm: rate * MEAN_ORDER_VALUE for arm, rate in ORDERS_PER_VISITOR.items()}


def generate_events(rng, key, arm):
    """Yield (delay in steps, event) for a visitor's orders and refunds."""
    for index in range(rng.poisson(ORDERS_PER_VISITOR[arm])):
        value, delay = rng.lognormal(LOG_MEAN, LOG_SIGMA), rng.integers(WINDOW_STEPS - 1)
        yield delay, {"key": key, "value": value, "event_id": f"{key}-order-{index}"}
        if rng.random() < REFUND_RATE:
            yield delay + 1, {"key": key, "value": -value, "event_id": f"{key}-refund-{index}"}


def run_shop(location, seed):
    """Return the summary after the winner has been rolled out."""
    rng, now = np.random.default_rng(seed), 1.8e9
    store = Store(location, create=True, clock=lambda: now)
    with (
        serve_in_background(store, token=TOKEN, decision_token=DECISION_TOKEN) as url,
        bw.Client(url, TOKEN) as manager,
        bw.Client(url, DECISION_TOKEN, timeout=60) as shop,
    ):
        name, window = f"checkout-{seed}", WINDOW_STEPS * STEP_SECONDS
        manager.create_experiment(
            name, list(TRUE_MEANS), control="old", window=window, default_reward=0, bounds=(0, 100)
        )
        arm_by_key, events_by_step = {}, defaultdict(list)
        for step in range(STEP_COUNT + WINDOW_STEPS):
            keys = [f"{step}-{index}" for index in range(VISITORS_PER_STEP * (step < STEP_COUNT))]
            for key, decision in zip(
                keys, shop.decide_many(name, len(keys), keys=keys), strict=True
            ):
                arm_by_key[key] = decision.arm
                for delay, event in generate_events(rng, key, decision.arm):
                    events_by_step[step + delay].append(event)
            events = events_by_step[step]
            keys = [event["key"] for event in events]
            return_visits = shop.decide_many(name, len(keys), keys=keys)
            assert [visit.arm for visit in return_visits] == [arm_by_key[key] for key in keys]
            statuses = shop.track_events(name, events + events[:10])
            assert statuses == ["accepted"] * len(events) + ["duplicate"] * len(events[:10])
            now += STEP_SECONDS
        wait_until(lambda: not manager.get_summary(name)["pending"])
        summary = manager.roll_out_arm(name)
        assert summary["decisions"] == len(arm_by_key)
        keys = [*list(arm_by_key)[:100], "new-visitor"]
        arms = {decision.arm for decision in shop.decide_many(name, len(keys), keys=keys)}
        assert arms == {summary["winner"]} == {"new"}
        return summary


def compute_scaled_errors(summary):
    """Return each lift's error in half-widths of its interval. Below 1, the interval covers."""
    errors = []
    for arm in ("new", "worse"):
        low, high = summary["lifts"][arm]["interval"]
        errors.append(
            abs(TRUE_MEANS[arm] - TRUE_MEANS["old"] - (low + high) / 2) / (high - low) * 2
        )
    return errors


@sqlite_by_default
def test_shop_rolls_out_the_true_winner(store):
    summary = run_shop(store, seed=0)
    assert summary["lifts"]["new"]["interval"][0] > 0
    # The store's draws are not seeded, so exact coverage is left to the repeated test.
    assert max(compute_scaled_errors(summary)) < 1.5


@pytest.mark.slow
def test_shop_lifts_cover_the_truth(tmp_path):
    errors = [
        max(compute_scaled_errors(run_shop(tmp_path / "site.db", seed))) for seed in range(20)
    ]
    print(f"largest error of each run, in half-widths: {np.round(errors, 2)}")
    assert sum(error < 1 for error in errors) >= 18
