"""Choosing the type of job for a policy and an environment."""

import functools
from collections.abc import Callable
from typing import Any

from bothworlds.continuous.base import PointPolicy
from bothworlds.continuous.environments.linear_arms import LinearArms
from bothworlds.continuous.environments.parametric import PointEnvironment
from bothworlds.continuous.registry import is_point_policy, resolve_point_policy
from bothworlds.environments.base import Environment
from bothworlds.policies import resolve_policy
from bothworlds.simulation.arm_job import ArmJob
from bothworlds.simulation.contextual_job import ContextualJob, find_contextual_environment
from bothworlds.simulation.jobs import Job, Plan
from bothworlds.simulation.point_job import PointJob


def check_environment(environment: Any) -> None:
    """Raise a ValueError unless `environment` can be simulated."""
    if not isinstance(environment, Environment | PointEnvironment):
        raise ValueError(f"expected an environment such as Bernoulli(...), not {environment!r:.60}")


def make_job_factory(environment: Any, plan: Plan) -> Callable[[Any], Job]:
    """Return a function from a policy to its job. The jobs share their regret comparators."""
    get_best_totals = functools.cache(lambda: environment.compute_best_totals(plan.checkpoints))

    def create_job(policy: Any) -> Job:
        if not isinstance(environment, PointEnvironment):
            if isinstance(policy, PointPolicy):
                raise ValueError(f"{policy.name} needs a Linear, Quadratic or Function environment")
            policy = resolve_policy(policy, plan.rounds)
            is_contextual = policy.contextual or find_contextual_environment(environment)
            return (ContextualJob if is_contextual else ArmJob)(policy, environment, plan)
        if environment.domain.finite and not is_point_policy(policy):
            return make_job_factory(LinearArms(environment), plan)(policy)
        policy = resolve_point_policy(policy, environment.domain)
        return PointJob(policy, environment, plan, get_best_totals())

    return create_job
