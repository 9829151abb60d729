"""The sum of the comparisons of a file with several tests."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bothworlds.comparison.problems import RAW_RATES_NOTE, SHRINKAGE_NOTE
from bothworlds.comparison.report import Comparison
from bothworlds.comparison.shrinkage import SIGNIFICANCE
from bothworlds.core.text import format_number, format_table, truncate_name

MAX_LISTED_TESTS = 10


def sum_comparisons(name: str, tests: Sequence[Comparison], raw_rates: bool) -> Comparison:
    """Return a comparison with one checkpoint per test, as if the tests ran in sequence."""
    results = [test.result for test in tests]
    result = replace(
        results[0],
        arms=(),
        rounds=np.cumsum([test.rounds for test in tests]),
        regrets=np.stack([part.regrets[..., -1] for part in results], axis=-1).cumsum(axis=-1),
        plays=np.empty((len(results[0].policies), len(tests), 0)),
    )
    return replace(
        tests[0],
        name=name,
        arms=tuple(arm for test in tests for arm in test.arms),
        result=result,
        description=_format_tests(tests),
        notes=_describe_tests(tests, raw_rates),
        details={},
        tests=tuple(tests),
    )


def _format_tests(tests: Sequence[Comparison]) -> str:
    """List the tests in which an even split has the highest regret."""
    regrets = np.array([test.result.mean()[:, -1] for test in tests])
    even_split_index, policies = tests[0].even_split_index, tests[0].result.policies
    rows = [
        [
            truncate_name(tests[index].name),
            f"{len(tests[index].arms):,}",
            f"{tests[index].rounds:,}",
            *(format_number(regrets[index, policy]) for policy in (even_split_index, 0)),
        ]
        for index in np.argsort(-regrets[:, even_split_index], kind="stable")[:MAX_LISTED_TESTS]
    ]
    header = ["test", "arms", "rounds", f"{tests[0].regret_unit}: even split", policies[0]]
    table, omitted_count = format_table(header, rows), len(tests) - len(rows)
    return f"{table}\n... and {omitted_count:,} more (--json has all)" if omitted_count else table


def _describe_tests(tests: Sequence[Comparison], raw_rates: bool) -> list[str]:
    notes = ["Each test is simulated on its own; the policies' figures are totals over the tests."]
    if count := sum(test.details["p_value"] > SIGNIFICANCE for test in tests):
        effect = (
            "their savings may be noise alone" if raw_rates else "they add nothing to the totals"
        )
        notes.append(
            f"In {count:,} of {len(tests):,} tests the arms cannot be told apart; {effect}."
        )
    return [*notes, RAW_RATES_NOTE if raw_rates else SHRINKAGE_NOTE]
