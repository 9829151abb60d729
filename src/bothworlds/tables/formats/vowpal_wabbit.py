"""Vowpal Wabbit's contextual bandit logs, DSJSON and text, converted to the columns of a log."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from bothworlds.tables.formats.json_records import open_records, parse_records
from bothworlds.tables.formats.source import TableSource

DSJSON_SIGNATURE = re.compile(rb'"_label_(?:cost|probability)"\s*:')
TEXT_SIGNATURE = re.compile(
    rb"(?m)^[ \t]*(?:\w+ )*\w+:[-+\d.eE]+:(?:[01]|\d?\.\d+|[\d.]+e-\d+)(?: [^|\n]*)?\|"
)
_MAX_DISTRIBUTION_ARMS = 1000

type Record = dict[str, Any]


def open_dsjson(data: bytes, name: str) -> TableSource:
    """Open a DSJSON log. Events without a label, such as unjoined rewards, are skipped."""
    records: list[Record | None] = []
    for row, event in enumerate(parse_records(data, name), 1):
        try:
            records.append(_convert_event(event) if "_label_cost" in event else None)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise ValueError(f"{name}, row {row}: not a valid DSJSON event: {error!r}") from None
    labelled = [record for record in records if record]
    distributions = [record.pop("distribution") for record in labelled]
    arms = list(dict.fromkeys(itertools.chain.from_iterable(distributions)))
    if all(distributions) and len(arms) <= _MAX_DISTRIBUTION_ARMS:
        for record, distribution in zip(labelled, distributions, strict=True):
            record.update({f"p:{arm}": distribution.get(arm, 0.0) for arm in arms})
    return _open_log(list(enumerate(records, 1)), name)


def open_text(data: bytes, name: str) -> TableSource:
    """Open a text log with a line per example (`--cb`), or per action (`--cb_adf`)."""
    lines = list(enumerate(data.decode().splitlines(), 1))
    blocks = [
        list(block)
        for is_filled, block in itertools.groupby(lines, lambda line: bool(line[1].strip()))
        if is_filled
    ]
    for number, line in itertools.chain.from_iterable(blocks):
        if "|" not in line:
            raise ValueError(f"{name}, line {number}: not a Vowpal Wabbit example: {line[:80]!r}")
    label_counts = [sum(bool(_parse_label(line)) for _, line in block) for block in blocks]
    if max(label_counts) == 1 and all(len(block) > 1 for block in blocks):
        return _open_log([_convert_action_lines(block) for block in blocks], name)
    if any(line.lstrip().startswith("shared") for _, line in lines):
        raise ValueError(f"{name}: separate examples with an empty line, and label one action each")
    return _open_log([(n, _convert_line(line)) for block in blocks for n, line in block], name)


def _open_log(examples: list[tuple[int, Record | None]], name: str) -> TableSource:
    records = [record for _, record in examples if record]
    notes = []
    if skipped_count := len(examples) - len(records):
        notes.append(f"Skipped {skipped_count:,} examples without a label.")
    costs = [record["cost"] for record in records]
    if all(isinstance(cost, float) and cost <= 0 for cost in costs):
        notes.append("No cost is positive, so the reward is the negated cost.")
        for record in records:
            record["reward"] = 0.0 - record.pop("cost")
    row_numbers = np.array([number for number, record in examples if record])
    return open_records(records, name, row_numbers=row_numbers, notes=tuple(notes))


def _convert_event(event: Record) -> Record:
    """Convert a DSJSON event. `_label_Action` and `a` count from 1, `_labelIndex` from 0."""
    context = event.get("c", event)
    actions = context.get("_multi")

    def get_arm(number: int) -> str:
        if (number := int(number)) < 1:
            raise IndexError(f"action {number}")
        return (_get_action_name(actions[number - 1]) if actions else "") or str(number)

    ranked_arms = [get_arm(number) for number in event.get("a", ())]
    distribution: dict[str, float] = {}
    for arm, probability in zip(ranked_arms, event.get("p", ()), strict=False):
        distribution[arm] = distribution.get(arm, 0.0) + float(probability)
    arm = get_arm(event.get("_label_Action") or int(event["_labelIndex"]) + 1)
    probability = distribution[arm] if ranked_arms.count(arm) > 1 else event["_label_probability"]
    optional = {
        "eligible": sorted(ranked_arms) or None,
        "event_id": event.get("EventId"),
        "pdrop": event.get("pdrop"),
        "_skipLearn": event.get("_skipLearn"),
    }
    return (
        {"arm": arm, "cost": _parse_float(event["_label_cost"]), "probability": probability}
        | {"distribution": distribution if len(event.get("p", ())) == len(ranked_arms) else {}}
        | {key: value for key, value in optional.items() if value is not None}
        | dict(_flatten_features(context if "c" in event else {}, "c"))
    )


def _get_action_name(action: Record) -> str:
    """Identify an action by its tag, id or features. Its number is a position in one event."""
    if tag := action.get("_tag"):
        return str(tag)
    features = dict(_flatten_features(action, ""))
    identifiers = [value for key, value in features.items() if key.lower().endswith(".id")]
    if identifiers or len(features) == 1:
        return str((identifiers or list(features.values()))[0])
    return " ".join(f"{key[1:]}={json.dumps(features[key])}" for key in sorted(features))


def _flatten_features(namespace: Record, prefix: str) -> Iterator[tuple[str, Any]]:
    """Yield dotted names and values. Keys that start with an underscore are not features."""
    pending = [(prefix, namespace)]
    while pending:
        prefix, namespace = pending.pop()
        for key, value in namespace.items():
            if key.startswith("_"):
                continue
            if isinstance(value, dict):
                pending.append((f"{prefix}.{key}", value))
            else:
                yield f"{prefix}.{key}", value


def _parse_label(line: str) -> Record | None:
    """Parse the `action:cost:probability` before the first bar."""
    for token in line.partition("|")[0].split():
        if token.count(":") == 2 and not token.startswith("'"):
            arm, cost, probability = token.split(":")
            return {
                "arm": arm,
                "cost": _parse_float(cost),
                "probability": _parse_float(probability),
            }
    return None


def _parse_float(text: Any) -> Any:
    """Parse a number. Other text is kept, so that the column check reports its line."""
    try:
        return float(text)
    except ValueError, TypeError:
        return text


def _convert_line(line: str) -> Record | None:
    """Convert a single-line example, whose label may list the other available actions."""
    record = _parse_label(line)
    tokens = re.sub(r"\S*$", "", line.partition("|")[0]).split()  # a tag touches the bar
    if record and (other_arms := [token for token in tokens if token.isdigit()]):
        record["eligible"] = sorted([record["arm"], *other_arms])
    return record


def _convert_action_lines(block: list[tuple[int, str]]) -> tuple[int, Record | None]:
    """Convert a multi-line example. The labelled line is the choice; its action field is unused."""
    actions = [(number, line) for number, line in block if not line.lstrip().startswith("shared")]
    arms = [
        " ".join(re.sub(r"\|\S*", " ", line[line.index("|") :]).split()) or str(position)
        for position, (_, line) in enumerate(actions, 1)
    ]
    for arm, (number, line) in zip(arms, actions, strict=True):
        if record := _parse_label(line):
            return number, record | {"arm": arm, "eligible": sorted(arms)}
    return block[0][0], None
