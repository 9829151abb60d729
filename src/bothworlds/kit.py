"""The names for writing a policy as compiled kernels. See docs/how-to/extend.md."""

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import copy, exp, log, smallest, softmin, total
from bothworlds.core.primitives import (
    any_lane,
    derive,
    fma,
    maximum,
    minimum,
    sqrt,
    truncate,
    where,
)
from bothworlds.core.random import gamma, normal, uniform
from bothworlds.core.rings import locate_ring_entry, push_ring
from bothworlds.core.state import (
    ArmRing,
    Count,
    Floats,
    Index,
    Option,
    PerArm,
    PerArmRing,
    Real,
    Ring,
    Scratch,
    Setting,
)
from bothworlds.core.validation import number_in, whole_number
from bothworlds.policies.base import Policy, PolicyState, Rule
from bothworlds.policies.solvers.estimators import centred_on, importance_weighted
from bothworlds.policies.solvers.ftrl import (
    FtrlState,
    ftrl,
    log_barrier,
    shannon_entropy,
    tsallis_entropy,
)
from bothworlds.policies.solvers.index_rules import AveragesState, index_rule, record_moments

__all__ = [
    "ArmRing", "AveragesState", "Count", "Floats", "FtrlState", "Index", "Option", "PerArm",
    "PerArmRing", "Policy", "PolicyState", "Real", "Ring", "Rule", "Scratch", "Setting",
    "any_lane", "centred_on", "copy", "derive", "exp", "fma", "ftrl", "gamma",
    "importance_weighted", "index_rule", "kernel", "locate_ring_entry", "log", "log_barrier",
    "maximum", "minimum", "normal", "number_in", "push_ring", "record_moments", "shannon_entropy",
    "smallest", "softmin", "sqrt", "total", "truncate", "tsallis_entropy", "uniform", "where",
    "whole_number",
]  # fmt: skip
