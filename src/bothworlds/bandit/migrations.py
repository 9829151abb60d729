"""Migration of saved documents from format version 1 to version 2, which renames keys."""

from collections.abc import Mapping
from typing import Any

from bothworlds.core.state import State

DOCUMENT_KEYS = {"player": "runner", "ledger": "feedback_bitmap", "seen": "feedback_count"}

# (version 1, version 2) names of saved State fields. A pair applies to each state that has a
# field of the new name, so it also covers users' subclasses of the built-in states.
FIELD_NAMES = (
    ("outcomes", "outcome_counts"),
    ("joined", "addition_serials"),
    ("latest_join", "last_addition_serial"),
    ("latest_removal", "last_removal_serial"),
    ("restarted", "restart_serial"),
    ("own_loss", "learner_loss"),
    ("owner", "owner_id"),
    ("oldest", "first_serial"),
    ("answered", "words"),
    ("age", "effective_count"),
    ("share", "play_fraction"),
    ("squares", "squared_errors"),
    ("leader_loss_then", "past_leader_loss"),
    ("streak", "cusum"),
    ("sweep", "run_length"),
    ("disorder", "reorder_countdown"),
    ("surprises", "squared_error_sum"),
    ("surprises_before", "initial_squared_error_sum"),
    ("arms_added", "added_arm_count"),
    ("remembered", "effective_count"),
    ("mean_lateness", "mean_delay"),
    ("fading", "decay_rate"),
    ("largest_square", "max_square"),
    ("chance_trend", "null_trend"),
    ("kept", "retention"),
)

# Fields that version 1 lacks, with their values.
ADDED_FIELDS = {"constant_loss": -2.0, "weight_origin": 0.0}


def migrate_document(document: Mapping[str, Any]) -> dict[str, Any]:
    """Rename the top-level keys of a version 1 document."""
    return {DOCUMENT_KEYS.get(key, key): value for key, value in document.items()}


def migrate_fields(saved: Mapping[str, Any], state: State) -> dict[str, Any]:
    """Rename the version 1 fields in `saved` to those of `state`."""
    names, fields = dict(state.layout), dict(saved)
    renamed = {new: fields[old] for old, new in FIELD_NAMES if old in fields and new in names}
    # A name that both versions use keeps its value, unless that value has been renamed.
    reused = {old for old, new in FIELD_NAMES if new in renamed}
    return ADDED_FIELDS | renamed | {key: fields[key] for key in fields.keys() - reused}
