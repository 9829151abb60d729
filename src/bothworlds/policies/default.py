"""The default policy."""

from bothworlds.policies.base import Policy
from bothworlds.policies.tracking import TrackingV1


def recommended(half_life: float | None = None) -> Policy:
    """Return the default policy of this release, which needs no horizon and no tuning.

    Saved bandits and experiments store the name of the returned rule, so a later default never
    changes them.

    Args:
        half_life: The number of rounds after which a feedback has half its weight. With None, the
            policy detects changes by itself.

    Returns:
        A `TrackingV1`.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.recommended())
        tracking-v1
    """
    return TrackingV1(half_life)
