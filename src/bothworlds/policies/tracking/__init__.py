"""The `tracking-v1` policy. Its rule is frozen, because stored experiments refer to it by name."""

from bothworlds.policies.tracking.policy import TrackingV1

__all__ = ["TrackingV1"]
