"""The target policy of off-policy evaluation."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bothworlds.core.text import format_names, format_option
from bothworlds.core.validation import MAX_ARMS, number_in, whole_number
from bothworlds.evaluation.blocks import is_normalised
from bothworlds.tables import Log, TableSource

PREFIX_ROWS = 2**16
MAX_DESCRIBED_ARMS = 12


@dataclass(frozen=True)
class Target:
    """`probabilities` has an entry for each arm of the log, or is None if each row has its own."""

    description: str
    probabilities: np.ndarray | None


def find_row_target(source: TableSource, target: Any, column: str | None) -> dict[str, Any]:
    """Return the options of `read_dataset` that read a target given row by row."""
    is_default = target is None or (isinstance(target, str) and target == "uniform")
    if column is not None and not is_default:
        raise ValueError(
            f"give {format_option('target')} or {format_option('target_column')}, not both"
        )
    if is_default or isinstance(target, Mapping | int | np.integer):
        return {}
    if isinstance(target, str):
        return {"target_column": target} if target in source.header else {}
    return {"target": np.asarray(target)}


def parse_arms(arms: Iterable[Any] | int | None) -> list[str] | None:
    """Return the names in `arms`, or "0", "1", ... for a count."""
    if arms is None:
        return None
    if isinstance(arms, str):
        raise ValueError(f"arms must be a list of names, not the one string {arms!r}")
    if not isinstance(arms, Iterable):
        arms = range(whole_number("arms", arms, high=MAX_ARMS))
    names = list(map(str, arms))
    if not names or len(set(names)) < len(names):
        raise ValueError("arms must be one or more distinct names")
    return names


def resolve_target(log: Log, target: Any, arms: list[str]) -> Target:
    """Validate `target` against the log and the arm set `arms`."""
    if log.target_probabilities is not None:
        if isinstance(target, str) and target != "uniform" and target in log.arms:
            raise ValueError(
                f"{target!r} is both an arm and a column; give the target as a mapping, "
                f"or with {format_option('target_column')}"
            )
        return Target("given row by row", None)
    if isinstance(target, Mapping):
        policy = _validate_probabilities(target)
        entries = [f"{arm!r} {probability:.3g}" for arm, probability in policy.items()]
        description = ", ".join(entries[:MAX_DESCRIBED_ARMS])
        description += ", ..." * (len(entries) > MAX_DESCRIBED_ARMS)
    elif target is None or target == "uniform":
        policy, description = dict.fromkeys(arms, 1.0), f"uniform over {len(arms):,} arms"
    else:
        policy, description = {str(target): 1.0}, f"always {str(target)!r}"
    support = [arm for arm, probability in policy.items() if probability]
    require_support(log, support)
    if outside := sorted(set(support) - set(arms)):
        raise ValueError(f"the target plays {format_names(outside)}, which is not among the arms")
    probabilities = np.array([policy.get(arm, 0.0) for arm in log.arms])
    return Target(description, probabilities / probabilities.sum())


def require_support(log: Log, arms: list[str]) -> None:
    """Refuse arms that were never played and never had a logged propensity above 0."""
    is_supported = np.zeros(len(log.arms), bool)
    is_supported[log.played[:PREFIX_ROWS]] = True
    if not is_supported.all():
        is_supported[log.played] = True
    if log.distribution:
        is_supported |= [column.any() for column in log.distribution]
    supported = dict.fromkeys(log.arms[arm] for arm in np.flatnonzero(is_supported))
    if missing := [arm for arm in arms if arm not in supported]:
        raise ValueError(
            f"the log never shows {format_names(missing)}, so it cannot estimate the value of a "
            f"policy that plays {'it' if len(missing) == 1 else 'them'}. It shows "
            f"{format_names(list(supported))}; choose among them with {format_option('arms')} or "
            f"{format_option('target')}"
        )


def _validate_probabilities(target: Mapping[Any, Any]) -> dict[str, float]:
    policy = {
        str(arm): number_in(f"the target's probability of {arm!r}", probability, 0, 1)
        for arm, probability in target.items()
    }
    if not is_normalised(np.array(list(policy.values()))):
        raise ValueError(f"the target's probabilities add up to {sum(policy.values()):g}, not 1")
    return policy
