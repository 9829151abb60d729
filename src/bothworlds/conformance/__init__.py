"""Conformance checks for policies."""

from bothworlds.conformance.checks import check_policy
from bothworlds.conformance.stepped_run import ConformanceError

__all__ = ["ConformanceError", "check_policy"]
