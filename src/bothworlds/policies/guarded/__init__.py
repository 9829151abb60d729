"""The `guarded-v1` policy. Its rule is frozen, because stored experiments refer to it by name."""

from bothworlds.policies.guarded.policy import GuardedV1

__all__ = ["GuardedV1"]
