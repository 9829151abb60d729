"""`bothworlds evaluate`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from bothworlds.cli.file_options import add_read_options, split_names


@add_read_options
def evaluate(
    log: Annotated[
        str,
        typer.Argument(
            metavar="LOG", help="CSV, TSV, Parquet, JSON Lines or xlsx, or - for standard input."
        ),
    ],
    control: Annotated[
        str | None,
        typer.Option(
            help="The arm that lifts are measured against. [default: by its name]", metavar="ARM"
        ),
    ] = None,
    arms: Annotated[
        list[str] | None,
        typer.Option(
            help="The arms to compare, as a,b,c or one for each --arms. [default: all]",
            metavar="NAMES",
        ),
    ] = None,
    level: Annotated[float, typer.Option(help="The confidence of intervals and verdict.")] = 0.95,
    fixed_horizon: Annotated[
        bool,
        typer.Option(
            "--fixed-horizon", help="Classical intervals and p-values, for one look only."
        ),
    ] = False,
    target: Annotated[
        str | None,
        typer.Option(
            help="Evaluate a policy: uniform, one arm, a=0.2,b=0.8 (or JSON), or a column's name.",
            metavar="POLICY",
        ),
    ] = None,
    floor: Annotated[
        float, typer.Option(help="A propensity that the log gave every arm in every row.")
    ] = 0.0,
    replay: Annotated[
        list[str] | None,
        typer.Option(help="Also replay this learning policy. Repeatable.", metavar="POLICY"),
    ] = None,
    policy_floor: Annotated[float, typer.Option(help="The floor of replayed policies.")] = 0.0,
    seed: Annotated[int, typer.Option(help="The seed of --replay.")] = 0,
    plot: Annotated[
        Path | None, typer.Option(help="Save a plot of the lifts.", metavar="FILE")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    **options: Any,
) -> None:
    """Analyse an A/B test or a bandit's log: the best arm, its lift, and whether to stop."""
    from bothworlds.evaluation.evaluate import evaluate as evaluate_log
    from bothworlds.tables import open_table

    if replay:
        from bothworlds.evaluation.replay import replay as replay_policy
        from bothworlds.policies import parse_policy

        for policy in replay:  # fail before a large file is read
            parse_policy(policy, horizon=1)
    source = open_table(log, **options)
    options |= {"arms": split_names(arms), "level": level, "floor": floor}
    options["context"] = split_names(options["context"])
    estimate = evaluate_log(
        source,
        None if target is None else parse_target(target),
        control=control,
        fixed_horizon=fixed_horizon,
        **options,
    )
    replays = [
        replay_policy(source, policy, seed=seed, policy_floor=policy_floor, **options)
        for policy in replay or ()
    ]
    if plot:
        estimate.plot().savefig(plot, dpi=150)
    if as_json:
        print(json.dumps(estimate.to_dict() | {"replays": [run.to_dict() for run in replays]}))
    else:
        print(estimate, *replays, sep="\n\n")


def parse_target(text: str) -> Any:
    """Return a mapping, from JSON or from "a=0.2,b=0.8". Any other text is a name."""
    if text.lstrip().startswith("{"):
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"--target is not valid JSON: {error}") from None
    pairs = [part.rpartition("=") for part in text.split(",")]
    try:
        probabilities = {name.strip(): float(probability) for name, _, probability in pairs}
    except ValueError:
        return text
    # "size=12" is the name of an arm, since the only probability of a target would be 1.
    if "" in probabilities or (len(pairs) == 1 and 1 not in probabilities.values()):
        return text
    if len(probabilities) < len(pairs):
        raise ValueError("--target names an arm twice")
    return probabilities
