"""Per-arm statistics of a live bandit."""

from typing import Any, NamedTuple

from bothworlds.core.text import format_number, format_table


class ArmSummary(NamedTuple):
    """One arm's statistics.

    Attributes:
        arm: The arm's name.
        plays: The number of decisions that chose it.
        outcomes: The number of those that have had feedback.
        mean: The mean outcome, as a reward or a loss, whichever was reported last.
        probability: The probability that the next decision includes it.
    """

    arm: Any
    plays: int
    outcomes: int
    mean: float | None
    probability: float


class Summary(tuple[ArmSummary, ...]):
    """A tuple of `ArmSummary` that prints as a table."""

    def __repr__(self) -> str:
        rows = [
            [
                str(row.arm),
                f"{row.plays:,}",
                f"{row.outcomes:,}",
                "-" if row.mean is None else format_number(row.mean),
                format_number(row.probability),
            ]
            for row in self
        ]
        return format_table(ArmSummary._fields, rows)
