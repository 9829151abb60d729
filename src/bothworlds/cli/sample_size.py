"""`bothworlds sample-size`."""

import json
from typing import Annotated, Any

import typer


def _declare_number(description: str) -> Any:
    return typer.Option(help=description, metavar="NUMBER")


def print_sample_size(
    baseline_rate: Annotated[float | None, _declare_number("The control's rate, as 0.05.")] = None,
    relative_lift: Annotated[
        float | None, _declare_number("The smallest lift worth finding, as 0.1 for 10%.")
    ] = None,
    arm_count: Annotated[int, _declare_number("The arms, the control included.")] = 2,
    absolute_lift: Annotated[
        float | None, _declare_number("The lift in the outcome's units, instead.")
    ] = None,
    baseline_mean: Annotated[
        float | None, _declare_number("The control's mean, for outcomes such as revenue.")
    ] = None,
    standard_deviation: Annotated[
        float | None, _declare_number("That of one visitor's outcome, with --baseline-mean.")
    ] = None,
    correlation: Annotated[float, _declare_number("That of a covariate with the outcome.")] = 0.0,
    power: Annotated[float, _declare_number("The probability of naming the best arm.")] = 0.8,
    level: Annotated[float, _declare_number("The confidence level of the verdict.")] = 0.95,
    fixed_horizon: Annotated[
        bool, typer.Option("--fixed-horizon", help="Plan for one look with the classical test.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Estimate how many visitors a test needs to name a winner."""
    from bothworlds.evaluation.inference.sample_size import estimate_sample_size

    visitors = estimate_sample_size(
        baseline_rate,
        relative_lift,
        arm_count,
        absolute_lift=absolute_lift,
        baseline_mean=baseline_mean,
        standard_deviation=standard_deviation,
        correlation=correlation,
        power=power,
        level=level,
        fixed_horizon=fixed_horizon,
    )
    if as_json:
        print(json.dumps({"visitors": visitors, "visitors_per_arm": visitors // arm_count}))
        return
    test = "fixed-horizon" if fixed_horizon else "sequential"
    print(
        f"{visitors:,} visitors in total, {visitors // arm_count:,} for each of {arm_count} arms.\n"
        f"By then the {test} test names the best arm with probability {power * 100:g}%."
    )
