"""The printed form of an experiment's summary and of the list of experiments."""

import json
import textwrap
from datetime import UTC, datetime
from typing import Any

from bothworlds.core.text import escape_control_characters, format_table, truncate_name

COUNTS = ("decisions", "settled", "pending", "rewarded", "defaulted", "late", "conflicts", "events")
MAX_PRINTED_CHANGES = 10
LINE_WIDTH = 100


def format_experiments(overviews: list[dict[str, Any]]) -> str:
    rows = (
        [one["name"], one["status"], *(f"{one[name]:,}" for name in COUNTS), one["winner"] or "-"]
        for one in overviews
    )
    return format_table(["name", "status", *COUNTS, "winner"], rows)


def _wrap_text(text: str) -> str:
    return textwrap.fill(escape_control_characters(text), LINE_WIDTH, break_on_hyphens=False)


def _format_estimates(
    result: dict[str, Any], lifts: dict[str, Any], probabilities: dict[str, float] | None = None
) -> str:
    """Format the `estimates` of a summary, a metric, a segment or the holdout as a table."""
    from bothworlds.evaluation.inference.formatting import choose_number_format

    estimates = result["estimates"]
    intervals = [_get_finite_interval(estimate["interval"]) for estimate in estimates]
    numbers = choose_number_format(
        [estimate["mean"] for estimate in estimates if estimate["mean"] is not None],
        [high - low for low, high in filter(None, intervals)],
        result["binary"],
    )
    rows = []
    for estimate, interval in zip(estimates, intervals, strict=True):
        arm, lift = estimate["arm"], lifts.get(estimate["arm"])
        row = [truncate_name(arm), f"{estimate['plays']:,}", numbers.format_value(estimate["mean"])]
        row.append(numbers.format_interval(interval))
        if lift is None:
            row += ["control", ""]
        else:
            limits = _get_finite_interval(lift["interval"])
            row.append(numbers.format_difference(lift["difference"], limits) if limits else "-")
            row.append("-" if lift["relative"] is None else f"{lift['relative']:+.1%}")
            if limits := _get_finite_interval(lift["relative_interval"]):
                row[-1] += " ({:+.1%} to {:+.1%})".format(*limits)
        if probabilities is not None:
            row.append(f"{probabilities[arm]:.1%}" if arm in probabilities else "removed")
        rows.append(row)
    header = ["arm", "n", "mean", "interval", "difference", "relative lift", "traffic now"]
    return format_table(header[: len(rows[0])], rows)


def _get_finite_interval(interval: Any) -> tuple[float, float] | None:
    return None if interval is None or None in interval else tuple(interval)


def format_summary(summary: dict[str, Any]) -> str:
    """Format the verdict first, then the evidence, the settings and the latest changes."""
    status = summary["status"].replace("_", " ")
    if summary["rolled_out_arm"] is not None:
        status += f", and serves {summary['rolled_out_arm']!r} to everyone"
    answer = [f"{summary['name']} is {status}.", summary["verdict"], summary["advice"] or ""]
    sections = [
        _wrap_text(" ".join(answer)),
        _format_estimates(summary, summary["lifts"], summary["probabilities"]),
    ]
    failures = [check["text"] for check in summary["checks"] if not check["passed"]]
    sections += [_wrap_text(f"Warning: {text}") for text in failures]

    def add_section(title: str, result: dict[str, Any], lifts: dict[str, Any]) -> None:
        sections.append(f"{_wrap_text(title)}\n{_format_estimates(result, lifts)}")

    for name, metric in summary["metrics"].items():
        title = f"Metric {name!r}"
        if metric["guardrail"]:
            harmed = ", ".join(map(repr, metric["harmed_arms"])) or "no arm so far"
            title = f"Guardrail {name!r} ({metric['guardrail']}), harmed by {harmed}"
        add_section(title, metric, metric["lifts"])
    if holdout := summary["holdout_result"]:
        title = f"The policy against the holdout ({holdout['baseline']})"
        add_section(title, holdout, {"policy": holdout["lift"]})
    for feature, levels in summary["segments"].items():
        for level, segment in levels.items():
            winner = f", won by {segment['winner']!r}" if segment["winner"] else ""
            add_section(f"Segment {feature}={level}{winner}", segment, segment["lifts"])

    settings = (
        "Policy {policy}, goal {goal}, window {window:g} s, default reward {default_reward:g}, "
        "floor {floor:.3g}."
    ).format_map(summary)
    counts = ", ".join(f"{summary[name]:,} {name}" for name in COUNTS)
    sections.append("\n".join(map(_wrap_text, [summary["interval_label"], settings, f"{counts}."])))
    changes = (
        f"{datetime.fromtimestamp(entry['time'], UTC):%Y-%m-%d %H:%M:%SZ} {entry['action']} "
        + (json.dumps(entry["details"], ensure_ascii=False) if entry["details"] else "")
        for entry in summary["history"][-MAX_PRINTED_CHANGES:]
    )
    return "\n\n".join([*sections, "\n".join(map(_wrap_text, changes))])
