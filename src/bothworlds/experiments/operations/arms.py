"""Create an experiment's bandit, and change its arms."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from bothworlds.bandit import Bandit
from bothworlds.experiments.configuration import Configuration
from bothworlds.experiments.operations.history import record_change
from bothworlds.experiments.requests import validate_arm, validate_new_arms
from bothworlds.experiments.storage.transaction import Transaction
from bothworlds.policies import Policy, resolve_policy
from bothworlds.policies.registry import is_built_in
from bothworlds.policies.top_two import TopTwo
from bothworlds.schemas import MAX_ARMS, Arm, Settings

# With goal="winner", a policy that maximizes reward splits this fraction of traffic evenly.
EXPLORATION_FRACTION = 0.5


def compute_floor(settings: Settings, policy: Policy, arm_count: int) -> float:
    """Return `settings.floor`, or by default a floor that lets the experiment reach its goal."""
    if settings.floor is not None:
        return settings.floor
    needs_floor = settings.goal == "winner" and policy.flexible and not isinstance(policy, TopTwo)
    return EXPLORATION_FRACTION * settings.slate / arm_count if needs_floor else 0.0


def create_bandit(arms: Sequence[Arm], policy: Policy | str | None, settings: Settings) -> Bandit:
    use_top_two = policy is None and settings.goal == "winner" and settings.slate == 1
    policy = TopTwo() if use_top_two else resolve_policy(policy)
    if not is_built_in(policy):
        raise ValueError(f"policy must be built in, because a store holds no code, not {policy}")
    options = settings.model_dump(include={"bounds", "clip", "slate"})
    return Bandit(arms, policy, floor=compute_floor(settings, policy, len(arms)), **options)


def _write_arms(transaction: Transaction, configuration: Configuration, **changes: Any) -> None:
    settings, bandit = configuration.settings.model_copy(update=changes), transaction.bandit
    if settings.floor is None and (
        floor := compute_floor(settings, bandit.policy, len(bandit.arms))
    ):
        bandit.set_floor(floor)
    transaction.write_configuration(dataclasses.replace(configuration, settings=settings))
    transaction.mark_bandit_changed()


def activate_arm(transaction: Transaction, arm: Arm) -> None:
    """Add a new or previously removed arm. In a fixed split it gets the mean weight."""
    configuration, name, bandit = transaction.configuration, validate_arm(arm), transaction.bandit
    if name in configuration.active_arms:
        raise ValueError(f"{arm!r} is already an arm")
    all_arms = configuration.all_arms
    if name not in configuration.arm_indices:
        if len(all_arms) == MAX_ARMS:
            raise ValueError(
                f"an experiment can have at most {MAX_ARMS:,} arms, removed ones included"
            )
        all_arms = [*all_arms, *validate_new_arms([arm])]
    index = configuration.arm_indices.get(name, len(all_arms) - 1)
    if configuration.settings.floor is None and bandit.policy.flexible:
        bandit.set_floor(0.0)  # the default for fewer arms could be too high
    bandit.add_arm(all_arms[index])
    if weights := configuration.settings.allocation:
        weights = weights | {name: sum(weights.values()) / len(weights)}
    indices = [*configuration.active_indices, index]
    configuration = dataclasses.replace(configuration, all_arms=all_arms, active_indices=indices)
    _write_arms(transaction, configuration, allocation=weights)
    record_change(transaction, "arm_added", arm=name)


def deactivate_arm(transaction: Transaction, arm: Arm, guardrail: str | None = None) -> None:
    """Remove an arm at the user's request, or because it harms `guardrail`."""
    configuration, name = transaction.configuration, validate_arm(arm)
    settings, fallback = configuration.settings, configuration.settings.fallback
    if name not in configuration.active_arms:
        raise ValueError(f"{arm!r} is not an arm")
    if name == transaction.row.rolled_out_arm:
        raise ValueError(f"cannot remove {arm!r}, which is rolled out")
    if fallback is not None and name == str(fallback):
        if guardrail is None:
            raise ValueError(f"cannot remove {arm!r} while it is the fallback")
        fallback = settings.control
    if weights := settings.allocation:
        weights = {other: weight for other, weight in weights.items() if other != name}
        if not any(weights.values()):
            raise ValueError(f"cannot remove {arm!r}: no other arm has a weight in allocation")
    transaction.bandit.remove_arm(configuration.active_arms[name])
    indices = [i for i in configuration.active_indices if i != configuration.arm_indices[name]]
    configuration = dataclasses.replace(configuration, active_indices=indices)
    _write_arms(transaction, configuration, allocation=weights, fallback=fallback)
    if guardrail is None:
        record_change(transaction, "arm_removed", arm=name)
    else:
        record_change(transaction, "arm_disabled", arm=name, metric=guardrail)
