"""Simulated regret of policies on a past test, an outcome table or a scenario."""

from bothworlds.comparison.compare import compare
from bothworlds.comparison.report import Comparison

__all__ = ["Comparison", "compare"]
