"""Policies whose distribution depends on a context."""

from bothworlds.policies.contextual.exp4 import Exp4
from bothworlds.policies.contextual.linear import LinTS, LinUCB, SquareCB
from bothworlds.policies.contextual.policy import Contextual
from bothworlds.policies.contextual.validation import validate_context

__all__ = ["Contextual", "Exp4", "LinTS", "LinUCB", "SquareCB", "validate_context"]
