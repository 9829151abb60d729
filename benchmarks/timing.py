"""The clock that the speed benchmarks share."""

import time


def measure_seconds_per_item(work, min_seconds=0.05, first=1):
    """The CPU time for one of the `count` things that `work(count)` does: the best of three.

    `count` grows until a call lasts `min_seconds`. The first call, which may compile, is free.
    """
    work(first)
    timings, count = [], first
    while len(timings) < 3:
        start = time.process_time()
        work(count)
        spent = time.process_time() - start
        if spent < min_seconds and not timings:
            count *= 2 if spent > min_seconds / 8 else 8
        else:
            timings.append(spent / count)
    return min(timings)


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*titles):
    print_row(*titles)
    print(f"|---|{'--:|' * (len(titles) - 1)}")
