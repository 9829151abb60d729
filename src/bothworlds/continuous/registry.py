"""Point policies and domains by name, for the command-line form and for JSON."""

from collections.abc import Callable, Mapping
from typing import Any

from bothworlds.continuous.base import PointPolicy
from bothworlds.continuous.domains.actions import Actions
from bothworlds.continuous.domains.convex import Ball, Box, Domain, Simplex
from bothworlds.continuous.policies.exp2 import Exp2
from bothworlds.continuous.policies.hazan_levy import HazanLevy
from bothworlds.continuous.policies.one_point import OnePoint
from bothworlds.continuous.policies.scrible import SCRiBLe
from bothworlds.policies.registry import normalize_name, parse_policy

POLICIES = {
    policy_class.name: policy_class for policy_class in (Exp2, SCRiBLe, OnePoint, HazanLevy)
}
DOMAINS: dict[str, Callable[..., Domain]] = {
    "box": Box,
    "ball": Ball,
    "simplex": Simplex,
    "actions": Actions.from_saved,
}


def is_point_policy(policy: Any) -> bool:
    if isinstance(policy, str):
        return normalize_name(policy.partition(":")[0]) in map(normalize_name, POLICIES)
    return policy is None or isinstance(policy, PointPolicy)


def resolve_point_policy(policy: Any, domain: Domain) -> PointPolicy:
    """Return a policy for `domain`, given an instance, a name, or None for the default."""
    if policy is None:
        return Exp2() if domain.finite else HazanLevy()
    if isinstance(policy, str):
        policy = parse_policy(policy, None, POLICIES)
    if not isinstance(policy, PointPolicy):
        examples = "Exp2()" if domain.finite else "HazanLevy(), OnePoint() or SCRiBLe()"
        raise ValueError(f"a policy for {domain} is {examples}, not {policy!r:.60}")
    policy.check_domain(domain)
    return policy


def deserialize_domain(description: Mapping[str, Any]) -> Domain:
    parameters = dict(description)
    return DOMAINS[parameters.pop("name")](**parameters)
