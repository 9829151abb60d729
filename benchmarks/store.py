"""The cost of the store's operations as its log grows, and the size of a decision.

python -m benchmarks.store [--decisions 10000000] [--stores SMALL_URL LARGE_URL]
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import bothworlds as bw
from benchmarks.timing import print_header, print_row
from bothworlds.experiments import Store

BATCH_SIZE = 10_000
WINDOW = 3600


class Clock:
    """The real time plus `offset`, so that windows close without waiting."""

    offset = 0

    def __call__(self):
        return time.time() + self.offset


def generate_ids(count):
    return os.urandom(16 * count).hex(" ", 16).split()


def create_experiment(location, arms, **settings):
    store = Store(location, create=True, clock=Clock())
    return bw.Experiment.create(store, "hero", arms, window=WINDOW, default_reward=0, **settings)


def fill_experiment(location, decision_count):
    hero = create_experiment(location, 5, floor=0.02)
    for _ in range(decision_count // BATCH_SIZE):
        hero.reward_many({decision.id: 1 for decision in hero.decide_many(BATCH_SIZE)[::20]})
        hero.store.database.clock.offset += WINDOW
    hero.settle()
    hero.decide(key="returning")
    return hero


def track_events(hero, count):
    hero.track_events({"key": "returning", "event_id": id} for id in generate_ids(count))


OPERATIONS = {
    "Summary": lambda hero: hero.summary(),
    "Decide": lambda hero: hero.decide(),
    "Decide, random id": lambda hero: hero.decide(*generate_ids(1)),
    "Decide, new key": lambda hero: hero.decide(key=generate_ids(1)[0]),
    "Decide, returning key": lambda hero: hero.decide(key="returning"),
    "Decide and reward": lambda hero: hero.reward(hero.decide().id, 1),
    "Track an event": lambda hero: track_events(hero, 1),
    "Decide 1,000": lambda hero: hero.decide_many(1000),
    "Decide 1,000, random ids": lambda hero: hero.decide_many(generate_ids(1000)),
    "Track 1,000 events": lambda hero: track_events(hero, 1000),
}


def print_operation_times(locations, decision_count):
    counts = decision_count // 10, decision_count
    experiments = list(map(fill_experiment, locations, counts, strict=True))
    print_header("Median milliseconds", *(f"After {count:,}" for count in counts), "Ratio")
    for label, operation in OPERATIONS.items():
        durations = [[], []]
        for _ in range(15 if "1,000" in label else 100):
            for hero, own_durations in zip(experiments, durations, strict=True):
                start_time = time.perf_counter()
                operation(hero)
                own_durations.append(1000 * (time.perf_counter() - start_time))
        small, large = map(statistics.median, durations)
        print_row(label, f"{small:.2f}", f"{large:.2f}", f"{large / small:.2f}")
    for hero in experiments:
        hero.store.close()


def measure_sizes(path, arm_count, decision_count=200):
    """Return the bytes stored per decision, and the bytes written per settling commit."""
    names = [f"product-{index:07}" for index in range(arm_count)]
    hero, random = create_experiment(path, names, learn_at_once=True), np.random.default_rng(0)
    hero.reward_many({one.id: random.random() for one in hero.decide_many(20 * arm_count)})
    hero.settle()
    hero.store.purge()
    initial_size = path.stat().st_size
    for _ in range(decision_count):
        hero.reward(hero.decide().id, random.random())
    hero.settle()
    hero.store.purge()
    stored_bytes = (path.stat().st_size - initial_size) / decision_count

    hero.decide()
    hero.store.database.clock.offset += WINDOW
    wal_path = Path(f"{path}-wal")
    initial_size = wal_path.stat().st_size
    hero.settle()
    written_bytes = wal_path.stat().st_size - initial_size
    hero.store.close()
    return stored_bytes, written_bytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=1_000_000)
    parser.add_argument("--stores", nargs=2, help="empty stores; by default, SQLite files")
    options = parser.parse_args()
    print(
        "# The store\n\n"
        f"Two {'given' if options.stores else 'SQLite'} stores with five arms are filled through "
        "`bw.Experiment`, with a reward for one\ndecision in 20. Each operation then alternates "
        "between them. Times are elapsed and include the\ndisk sync, so a slower disk raises "
        "those of single writes.\n"
    )
    with tempfile.TemporaryDirectory() as directory:
        locations = options.stores or [f"{directory}/small.db", f"{directory}/large.db"]
        print_operation_times(locations, options.decisions)
        print(
            "\nThe worst case for size, on SQLite: the policy learns after every decision, so each "
            "one has its own\ndistribution. Arm names have 15 characters. The settling commit "
            "also saves the statistics.\n"
        )
        print_header("Arms", "kB stored per decision", "kB written per settling commit")
        for arm_count in (5, 200, 1000):
            sizes = measure_sizes(Path(directory, f"{arm_count}.db"), arm_count)
            print_row(f"{arm_count:,}", *(f"{size / 1000:,.2f}" for size in sizes))


if __name__ == "__main__":
    main()
