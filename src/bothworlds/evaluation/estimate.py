"""The result of `evaluate`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bothworlds.core.text import escape_control_characters, format_table, truncate_name
from bothworlds.evaluation.inference.checks import Check
from bothworlds.evaluation.inference.formatting import select_main_arms, wrap_paragraph
from bothworlds.evaluation.inference.lifts import Lift
from bothworlds.evaluation.inference.report import ArmReport
from bothworlds.evaluation.inference.verdict import Verdict
from bothworlds.evaluation.off_policy.estimator import TargetValue
from bothworlds.evaluation.off_policy.personalization import Personalization

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TARGET_FIELDS = [field.name for field in fields(TargetValue) if field.name != "notes"]
MAX_DETAILED_GROUPS = 12
MAX_PLOTTED_ARMS = 8
MAX_PLOTTED_LIFTS = 40


def _delegate_to_target(name: str) -> Any:
    return property(lambda self: self._target_value and getattr(self._target_value, name))


@dataclass(frozen=True)
class Estimate:
    """The analysis of an experiment, in the outcome's units. `str()` gives the printed report.

    The attributes from `target` on describe the target policy, which is uniform unless another was
    given. With w = target's probability / logged propensity, they are per row. They are None for
    counts and means, and for a file of several experiments.

    Attributes:
        report: Each arm's mean, the lifts, the checks and the verdict.
        groups: The result for each experiment of the file, or else for each segment of `by`.
        personalization: With `context`, the value of a personalised policy.
        description: Which columns were read as what.
        notes: What to know before acting on the result.
        rows: The number of rows analysed, or of visitors if they are the unit.
        arms: The arm set.
        outcome: "reward" or "loss".
        outcome_name: The outcome's column.
        level: The confidence level.
        target: A description of the target policy.
        ips: Inverse propensity scoring, the mean of w x outcome. It is unbiased.
        snips: `ips` divided by the mean of w. It has less variance, and stays within the bounds.
        dr: The doubly robust estimate. Its model is each arm's mean over earlier rows, and 0 before
            the first; for a target given row by row, the mean of all earlier rows.
        interval: An exact confidence sequence for the target's average value so far.
        approximate_interval: A narrower interval, for one look at a log of fixed length.
        effective_sample_size: (sum of w)² / (sum of w²).
        logged_mean: The logging policy's own mean outcome.
    """

    report: ArmReport = field(repr=False)
    rows: int
    arms: list[str]
    outcome: str
    outcome_name: str
    level: float
    description: str = ""
    notes: list[str] = field(default_factory=list, repr=False)
    groups: dict[str, Estimate] = field(default_factory=dict, repr=False)
    personalization: Personalization | None = field(default=None, repr=False)
    # These need another pass over the rows, so they run only on demand.
    _has_target: bool = field(default=False, repr=False)
    _estimate_target: Callable[[], TargetValue | None] | None = field(
        default=None, repr=False, compare=False
    )
    _compute_history: Callable[[], dict[int, ArmReport]] = field(
        default=dict, repr=False, compare=False
    )

    target = _delegate_to_target("target")
    ips = _delegate_to_target("ips")
    snips = _delegate_to_target("snips")
    dr = _delegate_to_target("dr")
    interval = _delegate_to_target("interval")
    approximate_interval = _delegate_to_target("approximate_interval")
    effective_sample_size = _delegate_to_target("effective_sample_size")
    logged_mean = _delegate_to_target("logged_mean")

    @cached_property
    def _target_value(self) -> TargetValue | None:
        return None if self._estimate_target is None else self._estimate_target()

    @property
    def verdict(self) -> Verdict:
        """Whether a best arm is established."""
        return self.report.verdict

    @property
    def control(self) -> str | None:
        """The control's name."""
        return self.report.control

    @property
    def lifts(self) -> dict[str, Lift]:
        """Each other arm's lift over the control, by name."""
        return self.report.lifts

    @property
    def checks(self) -> list[Check]:
        """The data checks."""
        return self.report.checks

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON data.

        Returns:
            The attributes by name. `verdict` and `lifts` repeat those of `report`.

        Examples:
            >>> import bothworlds as bw
            >>> counts = {"arm": ["a", "b"], "trials": [900, 900], "successes": [90, 180]}
            >>> bw.evaluate(counts).to_dict()["verdict"]["winner"]
            'b'
        """
        report = self.report.to_dict()
        return {
            **{name: value for name, value in vars(self).items() if not name.startswith("_")},
            **{name: getattr(self, name) for name in TARGET_FIELDS},
            **{name: report[name] for name in ("control", "verdict", "lifts")},
            "report": report,
            "groups": {name: group.to_dict() for name, group in self.groups.items()},
            "personalization": self.personalization and asdict(self.personalization),
        }

    def plot(self) -> Figure:
        """Plot the lifts with their intervals and, for rows, the lifts and allocation over time.

        Returns:
            A Matplotlib figure.

        Examples:
            >>> import bothworlds as bw
            >>> counts = {"arm": ["a", "b"], "trials": [900, 900], "successes": [90, 180]}
            >>> bw.evaluate(counts).plot().savefig("lifts.png")
        """
        from bothworlds.plotting.evaluation import plot_lifts

        lifts = {}
        for name, result in [("", self), *self.groups.items()]:
            for arm in select_main_arms(result.report, MAX_PLOTTED_LIFTS // 2):
                if arm.arm in result.lifts:
                    lifts[f"{name}: {arm.arm}" if name else arm.arm] = result.lifts[arm.arm]
        history = self._compute_history()
        names = [arm.arm for arm in select_main_arms(self.report, MAX_PLOTTED_ARMS) if history]
        return plot_lifts(
            dict(list(lifts.items())[:MAX_PLOTTED_LIFTS]),
            np.array(list(history)),
            {arm: [past.lifts.get(arm) for past in history.values()] for arm in names},
            {
                arm: np.array([past.arms[self.arms.index(arm)].plays for past in history.values()])
                for arm in names
            },
            outcome_name=self.outcome_name,
            level=self.level,
            is_percentage=all(r.report.binary for r in self.groups.values() or [self]),
        )

    def __str__(self) -> str:
        sections = [str(self.report) if self.report.arms else wrap_paragraph(self.verdict.text)]
        if self.personalization:
            sections.append(wrap_paragraph(self.personalization.text))
        if self._has_target and self._target_value:
            sections.append(self._target_value.format_table(self.outcome, self.level))
        checks = {check.text for check in self.checks}
        notes = [f"Note: {note}" for note in self.notes if note not in checks]
        sections.append("\n".join(map(wrap_paragraph, filter(None, [self.description, *notes]))))
        if len(self.groups) > MAX_DETAILED_GROUPS:
            rows = [
                [truncate_name(name), f"{group.rows:,}", group.verdict.status.replace("_", " "),
                 truncate_name(group.verdict.leader or "-")]
                for name, group in self.groups.items()
            ]  # fmt: skip
            sections.append(format_table(["group", "n", "verdict", "leader"], rows))
        else:
            for name, group in self.groups.items():
                sections.append(f"== {escape_control_characters(name)} ==\n{group}")
        return "\n\n".join(filter(None, sections))
