"""Change an experiment's settings, arms and status, roll out an arm, and erase visitors."""

import dataclasses
import secrets
from collections.abc import Collection, Iterable
from typing import Any

from pydantic_core import from_json

from bothworlds.bandit import Bandit
from bothworlds.core.text import format_names
from bothworlds.experiments.configuration import Configuration
from bothworlds.experiments.operations.analysis import Analysis
from bothworlds.experiments.operations.arms import (
    activate_arm,
    compute_floor,
    create_bandit,
    deactivate_arm,
)
from bothworlds.experiments.operations.decision_range import MAX_DECISIONS
from bothworlds.experiments.operations.history import record_change
from bothworlds.experiments.operations.maintenance import update_analysis, write_analysis
from bothworlds.experiments.operations.results import Results
from bothworlds.experiments.requests import PRIMARY_METRIC, validate_arm, validate_new_arms
from bothworlds.experiments.storage.transaction import Transaction
from bothworlds.policies import Policy
from bothworlds.policies.runner import require_flexible
from bothworlds.schemas import Arm, Settings, SettingsUpdate, validate_settings

UNARCHIVED = "running", "paused", "rolled_out"
_DEFAULTS = SettingsUpdate().model_dump()


def _resolve_settings(values: dict[str, Any], active: list[str], removed: list[str]) -> Settings:
    """Validate settings against the arms' names, and fill in the default goal."""
    weights = values.get("allocation")
    if isinstance(weights, list | tuple) and len(weights) == len(active):
        values = values | {"allocation": dict(zip(active, weights, strict=True))}
    settings = validate_settings(values)
    for name, arms in (("control", active + removed), ("fallback", active)):
        if (arm := getattr(settings, name)) is not None and str(arm) not in arms:
            raise ValueError(f"{name} must be one of the arms {format_names(arms)}, not {arm!r}")
    if settings.allocation is not None:
        weights = {str(arm): weight for arm, weight in settings.allocation.items()}
        if weights.keys() != set(active) or not any(weights.values()):
            raise ValueError(
                f"allocation must have a weight for each of the arms {format_names(active)} and "
                "no other, and one weight must be positive"
            )
        settings.allocation = {arm: weights[arm] for arm in active}
    if settings.guardrails.get(PRIMARY_METRIC) == "minimize":
        raise ValueError(f"guardrails cannot minimize {PRIMARY_METRIC!r}, the primary metric")
    settings.goal = settings.goal or ("reward" if settings.control is None else "winner")
    return settings


def _validate_policy(settings: Settings, policy: Policy) -> None:
    if settings.auto_disable:
        require_flexible(policy, "auto_disable")


def build_experiment(
    arms: int | Iterable[Arm], policy: Policy | str | None, values: dict[str, Any]
) -> tuple[Configuration, Bandit]:
    names = validate_new_arms(arms)
    settings = _resolve_settings(values, list(map(str, names)), [])
    bandit = create_bandit(names, policy, settings)
    _validate_policy(settings, bandit.policy)
    return Configuration(settings, bandit.policy.name, names, list(range(len(names)))), bandit


def prepare_update(transaction: Transaction, changes: dict[str, Any]) -> tuple[Settings, Bandit]:
    """Validate `changes`, and return the new settings and bandit. This writes nothing."""
    configuration, bandit = transaction.configuration, transaction.bandit
    if fixed := sorted(changes.keys() - _DEFAULTS.keys()):
        cause = "is not a setting"
        if fixed[0] in Settings.model_fields:
            cause = "cannot change, because it defines what a reward means"
        raise ValueError(f"{fixed[0]} {cause}; these can: {', '.join(_DEFAULTS)}")
    values = configuration.settings.model_dump()
    values |= {name: _DEFAULTS[name] if value is None else value for name, value in changes.items()}
    policy = values.pop("policy", None)
    settings = _resolve_settings(values, list(configuration.active_arms), configuration.arm_names)
    has_new_goal = settings.goal != configuration.settings.goal and not bandit.policy.contextual
    if "policy" in changes or has_new_goal:
        new_bandit = create_bandit(bandit.arms, policy, settings)
        if new_bandit.policy != bandit.policy:
            _transfer_counts(bandit, new_bandit)
            bandit = new_bandit
    _validate_policy(settings, bandit.policy)
    if settings.floor or bandit.policy.flexible:
        bandit.set_floor(compute_floor(settings, bandit.policy, len(bandit.arms)))
    return settings, bandit


def update_settings(transaction: Transaction, changes: dict[str, Any]) -> None:
    settings, bandit = prepare_update(transaction, changes)
    configuration, row = transaction.configuration, transaction.row
    old = configuration.settings.model_dump() | {"policy": str(transaction.bandit.policy)}
    new = settings.model_dump() | {"policy": str(bandit.policy)}
    details = {name: [old[name], new[name]] for name in old if old[name] != new[name]}
    configuration = dataclasses.replace(configuration, settings=settings, policy=bandit.policy.name)
    if bandit is not transaction.bandit:
        transaction.bandit = bandit
        configuration = dataclasses.replace(configuration, first_decision=row.decisions)
    transaction.write_configuration(configuration)
    transaction.mark_bandit_changed()
    if details:
        record_change(transaction, "settings_updated", **details)
    if "retention" in details:
        row.expiry_due_at = transaction.now
    if details.keys() & {"segment_by", "holdout_baseline", "control"}:
        _restart_statistics(transaction, details)
    update_analysis(transaction)


def _transfer_counts(source: Bandit, target: Bandit) -> None:
    """Start a new policy from the outcomes that the previous one learned, if it supports that."""
    if target.policy.flexible and not target.policy.contextual:
        arms = source.summary()
        counts = [arm.outcomes for arm in arms]
        target.warm_start(counts, rewards=[arm.outcomes * (arm.mean or 0) for arm in arms])


def _restart_statistics(transaction: Transaction, changed: Collection[str]) -> None:
    """Discard the statistics that were accumulated under the previous settings."""
    settings, row = transaction.configuration.settings, transaction.row
    has_new_baseline = "holdout_baseline" in changed or (
        "control" in changed and settings.holdout_baseline == "control"
    )
    analysis = Analysis.read_document(transaction)
    if has_new_baseline:
        analysis.holdout, analysis.holdout_start = None, row.decisions
    if "segment_by" in changed and not row.expired:
        # The whole log is still stored, so it is analyzed again with the new segments.
        analysis = Analysis(holdout_start=analysis.holdout_start, timeline=analysis.timeline)
        row.analyzed = 0
    elif "segment_by" in changed:
        for feature in analysis.segments.keys() - set(settings.segment_by or ()):
            del analysis.segments[feature]
            analysis.anonymized_counts.pop(feature, None)
    write_analysis(transaction, analysis)


def add_arm(transaction: Transaction, arm: Arm) -> None:
    activate_arm(transaction, arm)
    update_analysis(transaction)
    if str(arm) not in transaction.configuration.active_arms:
        raise ValueError(f"{arm!r} harms a guardrail; set auto_disable=False to add it anyway")


def remove_arm(transaction: Transaction, arm: Arm) -> None:
    deactivate_arm(transaction, arm)
    update_analysis(transaction)


def set_status(transaction: Transaction, status: str) -> None:
    if status not in ("running", "paused", "archived"):
        raise ValueError(f"status must be running, paused or archived, not {status!r}")
    row = transaction.row
    transaction.require_status(*UNARCHIVED, status)
    if status != row.status:
        row.status = status
        record_change(transaction, "status_changed", status=status)
        if row.rolled_out_arm is not None and status != "archived":
            row.rolled_out_arm = None
            update_analysis(transaction)


def roll_out_arm(transaction: Transaction, arm: Arm | None) -> Arm:
    if (slate := transaction.configuration.settings.slate) > 1:
        raise ValueError(f"a roll-out requires slate=1, not {slate}")
    update_analysis(transaction)
    row, active_arms = transaction.row, transaction.configuration.active_arms
    results = Results(transaction, Analysis.read_document(transaction))
    verdict = results.build_primary_report().verdict
    if (name := verdict.winner if arm is None else validate_arm(arm)) is None:
        raise ValueError(f"arm is required, because no winner is established. {verdict.text}")
    if name not in active_arms:
        raise ValueError(f"{name!r} is not one of the arms {format_names(list(active_arms))}")
    if name != row.rolled_out_arm:
        row.status, row.rolled_out_arm, row.winner = "rolled_out", name, verdict.winner
        record_change(transaction, "rolled_out", arm=name, winner=verdict.winner)
    return active_arms[name]


def delete_keys(transaction: Transaction, keys: Collection[str]) -> int:
    """Anonymize every decision of `keys`, and return their number."""
    row = transaction.row
    numbers = [
        number
        for start in range(row.expired, row.decisions, MAX_DECISIONS)
        for number, key in transaction.read_keys(start, start + MAX_DECISIONS).items()
        if key in keys
    ]
    if not numbers:
        return 0
    new_ids = [f"deleted-{secrets.token_hex(10)}" for _ in numbers]
    analysis = Analysis.read_document(transaction)
    for number, context in transaction.anonymize_decisions(numbers, new_ids).items():
        if number - transaction.first_number < row.analyzed:
            analysis.remove_context(from_json(context), transaction.configuration.settings.slate)
    write_analysis(transaction, analysis)
    record_change(transaction, "keys_deleted", count=len(numbers))
    return len(numbers)
