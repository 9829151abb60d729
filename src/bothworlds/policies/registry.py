"""The built-in policies by name, for the command line and for JSON."""

import dataclasses
import difflib
from collections.abc import Mapping
from typing import Any

from bothworlds.policies.ada_hedge import AdaHedge
from bothworlds.policies.base import Policy
from bothworlds.policies.broad_omd import BroadOMD
from bothworlds.policies.contextual import Contextual, Exp4, LinTS, LinUCB, SquareCB
from bothworlds.policies.default import recommended
from bothworlds.policies.delayed_tsallis_inf import DelayedTsallisInf
from bothworlds.policies.discounted_thompson import DiscountedThompson
from bothworlds.policies.discounted_ucb import DiscountedUCB
from bothworlds.policies.epsilon_greedy import EpsilonGreedy
from bothworlds.policies.exp3 import Exp3
from bothworlds.policies.exp3_ix import Exp3IX
from bothworlds.policies.exp3_p import Exp3P
from bothworlds.policies.exp3_plus_plus import Exp3PlusPlus
from bothworlds.policies.exp3_s import Exp3S
from bothworlds.policies.gaussian_thompson import GaussianThompson
from bothworlds.policies.glr_kl_ucb import GLRKLUCB
from bothworlds.policies.guarded import GuardedV1
from bothworlds.policies.hedge import Hedge
from bothworlds.policies.imed import IMED
from bothworlds.policies.kl_ucb import KLUCB
from bothworlds.policies.lb_inf import LBInf
from bothworlds.policies.lb_inf_v import LBInfV
from bothworlds.policies.lb_inf_v_mod import LBInfVMod
from bothworlds.policies.log_barrier import LogBarrier
from bothworlds.policies.moss import MOSS
from bothworlds.policies.plain import PlainPolicy, has_policy_methods
from bothworlds.policies.sliding_window_ucb import SlidingWindowUCB
from bothworlds.policies.thompson import Thompson
from bothworlds.policies.top_two import TopTwo
from bothworlds.policies.tracking import TrackingV1
from bothworlds.policies.tsallis_inf import TsallisInf
from bothworlds.policies.ucb1 import UCB1
from bothworlds.policies.ucb_v import UCBV
from bothworlds.policies.uniform import Uniform

BUILT_IN: list[type[Policy]] = [
    TrackingV1,
    GuardedV1,
    LBInfV,
    LBInfVMod,
    LBInf,
    BroadOMD,
    LogBarrier,
    TsallisInf,
    DelayedTsallisInf,
    Exp3,
    Exp3P,
    Exp3IX,
    Exp3PlusPlus,
    Exp3S,
    Hedge,
    AdaHedge,
    UCB1,
    UCBV,
    KLUCB,
    IMED,
    MOSS,
    SlidingWindowUCB,
    DiscountedUCB,
    GLRKLUCB,
    EpsilonGreedy,
    Thompson,
    GaussianThompson,
    DiscountedThompson,
    TopTwo,
    Uniform,
    Contextual,
    LinUCB,
    LinTS,
    SquareCB,
    Exp4,
]
BY_NAME = {policy.name: policy for policy in BUILT_IN} | {"recommended": type(recommended())}


def register_policy[PolicyClass: type[Policy]](policy_class: PolicyClass) -> PolicyClass:
    """Add a built-in policy whose own module imports this one."""
    BUILT_IN.append(policy_class)
    BY_NAME[policy_class.name] = policy_class
    return policy_class


def is_built_in(policy: Policy) -> bool:
    """Return whether `deserialize_policy` can rebuild the policy, including a Corral's bases."""
    return type(policy) in BUILT_IN and all(map(is_built_in, getattr(policy, "bases", ())))


def deserialize_policy(
    description: Mapping[str, Any], horizon: int | None = None, classes: Mapping[str, Any] = BY_NAME
) -> Any:
    """Invert `Policy.to_dict`. `horizon` is passed only to a policy that requires one."""
    parameters = dict(description)
    requested = str(parameters.pop("name", None))
    names = {normalize_name(name): name for name in classes}
    name = names.get(normalize_name(requested), requested)
    if name not in classes:
        matches = difflib.get_close_matches(name, classes, 1)
        hint = f" (did you mean {matches[0]!r}?)" if matches else ""
        raise ValueError(f"unknown policy {name!r}{hint}; choose from {', '.join(sorted(classes))}")
    fields = {field.name: field for field in dataclasses.fields(classes[name])}
    if unknown := sorted(parameters.keys() - fields.keys()):
        known = ", ".join(fields) or "none"
        raise ValueError(f"{name} has no parameter {unknown[0]!r}; it takes {known}")
    for field in fields.values():
        if field.default is dataclasses.MISSING and parameters.get(field.name) is None:
            if field.name != "horizon" or horizon is None:
                raise ValueError(f"{name} requires {field.name}, as in {name}:{field.name}=10000")
            parameters["horizon"] = horizon
    return classes[name](**parameters)


def parse_policy(
    text: str, horizon: int | None = None, classes: Mapping[str, Any] = BY_NAME
) -> Any:
    """Parse a name with comma-separated parameters, such as "exp3:eta=0.1,gamma=0.01"."""
    name, _, arguments = text.partition(":")
    description: dict[str, Any] = {}
    for item in filter(str.strip, arguments.split(",")):
        key, equals, value = (part.strip().lower() for part in item.partition("="))
        if not equals:
            raise ValueError(f"write a parameter as name=value, not {item!r}, in {text!r}")
        description[key.replace("-", "_")] = _parse_value(value)
    return deserialize_policy(description | {"name": name}, horizon, classes)


def normalize_name(name: str) -> str:
    """Remove case and punctuation, so that EXP3.P equals exp3-p and EXP3++ exp3-plus-plus."""
    return "".join(filter(str.isalnum, name.lower().replace("+", "plus")))


def _parse_value(text: str) -> Any:
    try:
        number = float(text)
    except ValueError:
        return {"true": True, "false": False, "none": None}.get(text, text)
    return int(number) if number.is_integer() else number


def resolve_policy(policy: Any, horizon: int | None = None) -> Policy:
    """Return the `Policy` for a policy, a name, a plain instance, or None (the recommended one)."""
    if policy is None:
        return recommended()
    if isinstance(policy, str):
        return parse_policy(policy, horizon)
    if isinstance(policy, Policy):
        return policy
    if isinstance(policy, type):
        raise ValueError(f"pass an instance, {policy.__name__}(), not the class")
    if has_policy_methods(policy):
        return PlainPolicy(policy)
    raise ValueError(f"expected a policy such as bothworlds.LBInfV(), not {policy!r:.60}")
