"""Simulated visitors for `bothworlds serve --demo`. They use the real store."""

import math
import random
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bothworlds.experiments import Experiment, Store, StoreUnavailable

# The history is written one traffic period at a time, so that the charts show no aliasing.
HISTORY_STEP_SECONDS = 64
HISTORY_STEP_COUNT = 40
WINDOW_SECONDS = 30
DEVICES = ("phone", "desktop", "tablet")
COUNTRIES = ("US", "DE", "JP")


@dataclass(frozen=True)
class Scenario:
    """An experiment and its true rates. An arm that is added later gets the first arm's."""

    name: str
    visitors_per_second: float
    conversion_rates: dict[str, float]
    settings: dict[str, Any]
    phone_rates: dict[str, float] = field(default_factory=dict)
    metric_rates: dict[str, dict[str, float]] = field(default_factory=dict)


SCENARIOS = (
    Scenario(
        "demo-checkout",
        6,
        {"current": 0.10, "one-page": 0.13, "express-pay": 0.09},
        {
            "control": "current",
            "allocation": {"current": 1, "one-page": 1, "express-pay": 1},
            "guardrails": {"payment_error": "minimize"},
        },
        phone_rates={"one-page": 0.18},
        metric_rates={
            "payment_error": {"current": 0.02, "one-page": 0.015, "express-pay": 0.06},
            "newsletter_signup": {"current": 0.05, "one-page": 0.05, "express-pay": 0.05},
        },
    ),
    Scenario(
        "demo-headline",
        5,
        {"plain": 0.05, "question": 0.06, "how-to": 0.11, "list": 0.07, "urgent": 0.03},
        {"control": "plain", "goal": "reward", "floor": 0.02, "holdout": 0.1},
    ),
    Scenario("demo-pricing-page", 2, {"monthly": 0.080, "yearly": 0.088}, {"control": "monthly"}),
)


def simulate_visits(
    experiment: Experiment, scenario: Scenario, now: float, duration: float, rng: random.Random
) -> None:
    """Make the decisions and track the events of `duration` seconds of traffic."""
    expected_count = scenario.visitors_per_second * duration * (1 + 0.25 * math.sin(now / 400))
    visitor_count = int(expected_count + rng.random())
    keys = [f"visitor-{rng.getrandbits(64):x}" for _ in range(visitor_count)]
    contexts = [
        {"device": rng.choices(DEVICES, (5, 4, 1))[0], "country": rng.choice(COUNTRIES)}
        for _ in keys
    ]
    decisions = experiment.decide_many(visitor_count, keys=keys, context=contexts)
    phone_rates = scenario.conversion_rates | scenario.phone_rates
    events = []
    for key, context, decision in zip(keys, contexts, decisions, strict=True):
        reward_rates = phone_rates if context["device"] == "phone" else scenario.conversion_rates
        for metric, rates in {"reward": reward_rates, **scenario.metric_rates}.items():
            if rng.random() < rates.get(str(decision.arm), next(iter(rates.values()))):
                events.append({"key": key, "metric": metric, "event_id": key})
    experiment.track_events(events)


def write_history(location: Path, rng: random.Random) -> None:
    now = time.time() - HISTORY_STEP_COUNT * HISTORY_STEP_SECONDS
    with Store(location, create=True, clock=lambda: now) as store:
        experiments = [
            Experiment.create(
                store,
                scenario.name,
                list(scenario.conversion_rates),
                window=WINDOW_SECONDS,
                default_reward=0,
                **scenario.settings,
            )
            for scenario in SCENARIOS
        ]
        headline = experiments[1]
        for step in range(HISTORY_STEP_COUNT):
            if step == HISTORY_STEP_COUNT // 3:
                headline.add_arm("testimonial")
            if step == 2 * HISTORY_STEP_COUNT // 3:
                headline.update_settings(floor=0.05)
            for experiment, scenario in zip(experiments, SCENARIOS, strict=True):
                simulate_visits(experiment, scenario, now, HISTORY_STEP_SECONDS, rng)
            now += HISTORY_STEP_SECONDS
        for experiment in experiments:
            experiment.settle()


def simulate_live_traffic(store: Store, rng: random.Random, stop_event: threading.Event) -> None:
    experiments = [Experiment.open(store, scenario.name) for scenario in SCENARIOS]
    while not stop_event.wait(1):
        for experiment, scenario in zip(experiments, SCENARIOS, strict=True):
            with suppress(ValueError, StoreUnavailable):  # the user paused or deleted it
                simulate_visits(experiment, scenario, time.time(), 1, rng)


@contextmanager
def run_demo() -> Iterator[str]:
    """Yield the path of a temporary store that has a history and receives traffic."""
    print("Simulating traffic in a temporary store, which is deleted on exit.", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix="bothworlds-demo-") as directory:
        location, rng, stop_event = Path(directory, "demo.db"), random.Random(0), threading.Event()
        write_history(location, rng)
        with Store(location) as store:
            thread = threading.Thread(target=simulate_live_traffic, args=(store, rng, stop_event))
            thread.start()
            try:
                yield str(location)
            finally:
                stop_event.set()
                thread.join()
