"""The K-armed policies, one module per paper, and their shared solvers."""

from bothworlds.policies import corral  # registers itself
from bothworlds.policies.base import Policy
from bothworlds.policies.registry import deserialize_policy, parse_policy, resolve_policy

__all__ = ["Policy", "corral", "deserialize_policy", "parse_policy", "resolve_policy"]
