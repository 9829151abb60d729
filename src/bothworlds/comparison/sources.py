"""Loading the problems of a scenario, a file or a frame."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from bothworlds.comparison.estimates import estimate_from_aggregates, estimate_from_log
from bothworlds.comparison.problems import (
    Problem,
    build_classification_problem,
    build_scenario_problem,
    build_table_problem,
    build_test_problem,
)
from bothworlds.core.text import format_names, format_option
from bothworlds.environments.scenarios import SCENARIOS
from bothworlds.tables import (
    Aggregates,
    Dataset,
    Log,
    OutcomeTable,
    TableSource,
    open_table,
    read_dataset,
    read_labelled_table,
)
from bothworlds.tables.shapes.options import format_command


@dataclass(frozen=True)
class SourceOptions:
    """The arguments of `compare` that say how to interpret the source."""

    losses: bool
    rewards: bool
    raw_rates: bool
    rounds: int | None
    arms: Sequence[str] | None
    label: str | None
    read_options: dict[str, Any]  # validated `ReadOptions`


class ProblemSet(NamedTuple):
    name: str
    problems: list[Problem]
    notes: list[str]
    columns: str = ""  # says which columns were used


def load_problems(source: Any, options: SourceOptions) -> ProblemSet:
    if options.rewards and (options.losses or options.read_options.get("loss")):
        raise ValueError(
            f"give only one of {format_option('losses')} and {format_option('rewards')}"
        )
    if isinstance(source, str) and source != "-" and not Path(source).is_file():
        name = source.strip().lower().replace("_", "-")
        if name in SCENARIOS:
            return _load_scenario(name, options)
        if not Path(source).exists() and not {os.sep, "."}.intersection(source):
            known = ", ".join(SCENARIOS)
            raise ValueError(f"{source!r} is neither a file nor a scenario; choose from {known}")
    table = open_table(source, **options.read_options)
    if options.label is not None:
        return _load_classification(table, options.label, options)
    dataset = read_dataset(table, command="compare", **options.read_options)
    notes = list(dataset.notes)
    if isinstance(outcomes := dataset.experiments.get(""), OutcomeTable):
        problems = [_load_outcome_table(table, outcomes, options)]
    else:
        problems = _load_tests(dataset, options, notes)
    return ProblemSet(dataset.name, problems, notes, dataset.description)


def _load_scenario(name: str, options: SourceOptions) -> ProblemSet:
    given = {key: getattr(options, key) for key in ("losses", "rewards", "arms", "label")}
    for key, value in (given | options.read_options).items():
        if value is not None and value is not False:
            raise ValueError(
                f"{format_option(key)} is for a file, and {name} is a built-in scenario"
            )
    return ProblemSet(name, [build_scenario_problem(SCENARIOS[name])], [])


def _load_classification(source: TableSource, label: str, options: SourceOptions) -> ProblemSet:
    if options.losses or options.arms is not None:
        option = format_option("losses" if options.losses else "arms")
        raise ValueError(f"{option} does not apply with {format_option('label')}")
    table = read_labelled_table(source, label, **options.read_options)
    problem = build_classification_problem(table.frame, label)
    return ProblemSet(source.name, [problem], table.notes, table.description)


def _load_outcome_table(
    source: TableSource, table: OutcomeTable, options: SourceOptions
) -> Problem:
    if options.arms is not None:
        _check_arms_exist(source.name, options.arms, table.arms)
        table = OutcomeTable(
            list(options.arms), table.values[:, list(map(table.arms.index, options.arms))]
        )
    if len(table.arms) < 2:
        raise ValueError(
            f"{source.name} has only one arm, {format_names(table.arms)}; a comparison needs two"
        )
    if not (options.losses or options.rewards):
        commands = (
            format_command("compare", source, options.read_options | {key: True})
            for key in ("rewards", "losses")
        )
        raise ValueError(
            f"{source.name} was read as a row per round and a column for each of the arms "
            f"{format_names(table.arms, 5)}. If it holds counts, name {format_option('trials')} "
            f"and {format_option('successes')}. Otherwise state {format_option('losses')} if lower "
            f"is better, or {format_option('rewards')} if higher is:\n  " + "\n  ".join(commands)
        )
    return build_table_problem(
        table, options.losses, options.read_options.get("bounds"), options.rounds
    )


def _load_tests(dataset: Dataset, options: SourceOptions, notes: list[str]) -> list[Problem]:
    bounds = options.read_options.get("bounds")
    if dataset.shape == "counts" and bounds not in (None, (0, 1)):
        raise ValueError(
            f"{format_option('bounds')} is for outcomes, and {dataset.name} holds counts"
        )
    tests = {
        name: estimate_from_log(data, bool(options.read_options.get("unit")))
        if isinstance(data, Log)
        else estimate_from_aggregates(data, bounds)
        for name, data in _split_tests(dataset, options.arms)
    }
    single_arm_names = [name for name, estimates in tests.items() if len(estimates.arms) < 2]
    if len(single_arm_names) == len(tests):
        scope = " in each test" if len(tests) > 1 else ""
        raise ValueError(
            f"{dataset.name} has only one arm{scope}; a comparison needs two. {dataset.description}"
        )
    if single_arm_names:
        notes.append(f"Skipped, for having only one arm: {format_names(single_arm_names)}.")
    return [
        build_test_problem(name, estimates, options.losses, options.raw_rates)
        for name, estimates in tests.items()
        if len(estimates.arms) > 1
    ]


def _split_tests(
    dataset: Dataset, arms: Sequence[str] | None
) -> Iterator[tuple[str, Log | Aggregates]]:
    """Yield each experiment, or each of its segments, with only the selected arms."""
    experiments: dict[str, Any] = dataset.experiments
    if arms is not None:
        _check_arms_exist(dataset.name, arms, [arm for e in experiments.values() for arm in e.arms])
    for name, data in experiments.items():
        if arms is not None and set(arms).isdisjoint(data.arms):
            continue
        selected = data if arms is None else data.select_arms(list(arms))
        for segment_name, segment in (selected.split_segments() or {"": selected}).items():
            yield " / ".join(filter(None, (name, segment_name))), segment


def _check_arms_exist(name: str, selected: Sequence[str], arms: list[str]) -> None:
    if missing := sorted(set(selected) - set(arms)):
        known = format_names(list(dict.fromkeys(arms)))
        raise ValueError(f"{name} has no arm {format_names(missing)}; it has {known}")
