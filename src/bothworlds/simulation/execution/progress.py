"""Progress on standard error: a bar on a terminal, plain lines in a log."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

INITIAL_DELAY_SECONDS = 1.0
LINE_INTERVAL_SECONDS = 10.0


@contextlib.contextmanager
def show_progress(total: int, show: bool | None) -> Iterator[Callable[[int], None]]:
    """Yield a callback for the work done. With `show=None`, only long jobs on a terminal print."""
    is_interactive = bool(sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules
    due = time.monotonic() + (0 if show else INITIAL_DELAY_SECONDS)
    bar: Any = None

    def update_progress(done: int) -> None:
        nonlocal bar, due
        if not (is_interactive if show is None else show) or time.monotonic() < due:
            return
        if not is_interactive:
            print(f"Simulating: {min(done / total, 1):.0%}", file=sys.stderr, flush=True)
            due = time.monotonic() + LINE_INTERVAL_SECONDS
            return
        if bar is None:
            bar = stack.enter_context(_create_bar(total))
        bar.update(bar.task_ids[0], completed=min(done, total))

    with contextlib.ExitStack() as stack:
        update_progress(0)
        yield update_progress


def _create_bar(total: int) -> Any:
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn

    columns = SpinnerColumn(), *Progress.get_default_columns()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("Simulating", total=total)
    return bar
