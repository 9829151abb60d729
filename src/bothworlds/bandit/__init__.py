"""In-memory live decisions."""

from bothworlds.bandit.bandit import Bandit
from bothworlds.bandit.decisions import Batch, Decision
from bothworlds.bandit.feedback_bitmap import RefusedDecision
from bothworlds.bandit.sampling import draw_arms

__all__ = ["Bandit", "Batch", "Decision", "RefusedDecision", "draw_arms"]
