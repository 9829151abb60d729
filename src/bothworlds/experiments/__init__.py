"""Durable experiments on SQLite or PostgreSQL."""

from bothworlds.experiments.errors import (
    ExperimentExists,
    NotRunning,
    StoreUnavailable,
    UnknownExperiment,
)
from bothworlds.experiments.experiment import Experiment
from bothworlds.experiments.requests import (
    DecisionRequest,
    Event,
    GroupResult,
    RewardReport,
    Status,
    StoredDecision,
    build_decision_request,
    build_event,
    build_reward_report,
    validate_mask,
)
from bothworlds.experiments.store import Store

__all__ = [
    "DecisionRequest",
    "Event",
    "Experiment",
    "ExperimentExists",
    "GroupResult",
    "NotRunning",
    "RewardReport",
    "Status",
    "Store",
    "StoreUnavailable",
    "StoredDecision",
    "UnknownExperiment",
    "build_decision_request",
    "build_event",
    "build_reward_report",
    "validate_mask",
]
