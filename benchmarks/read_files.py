"""Time of reading and evaluating a large file of visitors, against `polars.read_csv`."""

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import bothworlds as bw
from benchmarks.timing import print_header, print_row
from bothworlds.tables import read_dataset

ROW_COUNT = 10_000_000
REPEAT_COUNT = 2


def generate_files():
    """Yield a description, a frame and a quote style for each layout."""
    generator = np.random.default_rng(1)
    variants = pl.Series(["control", "treatment"]).gather(generator.integers(0, 2, ROW_COUNT))
    converted = generator.random(ROW_COUNT) < 0.1
    ids = pl.Series(generator.permutation(ROW_COUNT) + 10**6)
    visitors = pl.DataFrame({"user_id": ids, "variant": variants, "converted": converted})
    yield "Integer ids, 0/1", visitors.cast({"converted": pl.UInt8}), "necessary"
    yield "The same, with quoted text", visitors.cast({"converted": pl.UInt8}), "non_numeric"
    text_ids = "u" + ids.hash().cast(pl.String)
    yield "Text ids, true/false", visitors.with_columns(user_id=text_ids), "necessary"
    revenue = (converted * generator.gamma(2, 30, ROW_COUNT)).round(2)
    with_revenue = visitors.drop("converted").with_columns(
        date=pl.lit("2026-01-31 09:00:00"), device=pl.lit("phone"), revenue=revenue
    )
    yield "Integer ids, revenue, two unused columns", with_revenue, "necessary"


def measure_seconds(functions, path):
    """Return the minimum CPU time of each function, over alternating calls."""
    seconds = np.full(len(functions), np.inf)
    for _ in range(REPEAT_COUNT):
        for index, function in enumerate(functions):
            start = time.process_time()
            function(path)
            seconds[index] = min(seconds[index], time.process_time() - start)
    return seconds


def print_page():
    print("# Reading large files\n")
    print(
        f"A CSV file of {ROW_COUNT:,} visitors in two arms, with shuffled distinct ids. Each "
        f"figure is the lower CPU time of {REPEAT_COUNT} calls. `read_dataset` validates every "
        "cell that it uses and checks the ids for repeats; `evaluate` also computes the lift and "
        "the verdict.\n"
    )
    print_header("File", "`polars.read_csv`", "`read_dataset`", "`evaluate`")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "visitors.csv")
        for description, frame, quote_style in generate_files():
            frame.write_csv(path, quote_style=quote_style)
            baseline, *others = measure_seconds([pl.read_csv, read_dataset, bw.evaluate], path)
            cells = (f"{seconds:.2f} s ({seconds / baseline:.1f}x)" for seconds in others)
            print_row(description, f"{baseline:.2f} s", *cells)


if __name__ == "__main__":
    print_page()
