"""`sweep`: one simulation for each point of a grid, in one data frame."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import itertools
import math
import numbers
import os
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bothworlds.continuous.registry import POLICIES
from bothworlds.core.random import resolve_seed
from bothworlds.policies.base import BasePolicy
from bothworlds.policies.registry import BY_NAME, normalize_name
from bothworlds.simulation.execution.run import run_simulations
from bothworlds.simulation.jobs import make_labels_unique
from bothworlds.simulation.result import REGRET_KINDS
from bothworlds.simulation.simulate import get_policy_name, label_policies, prepare_jobs

if TYPE_CHECKING:
    import polars as pl

MAX_GRID_POINTS = 100_000
POLICY_CLASSES = {normalize_name(name): value for name, value in (BY_NAME | POLICIES).items()}
OPTIONS = ("rounds", "runs", "seed", "floor", "slate")  # of `simulate`, that a grid may vary
RESULT_COLUMNS = {"policy", "run", "round"} | {
    name + suffix for name in REGRET_KINDS for suffix in ("", "_stderr", "_p95")
}


def sweep(
    policies: Any,
    environment: Any,
    grid: Mapping[str, Iterable[Any]],
    *,
    per_run: bool = False,
    workers: int | None = None,
    executor: Any = None,
    resume: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    **options: Any,
) -> pl.DataFrame:
    """Simulate every combination of the grid's values, on common random numbers.

    Args:
        policies: As in `simulate`. A class or function is called with the grid parameters that it
            accepts. Any other grid parameter goes to the policies, given by name or as instances,
            that have it and do not set it themselves.
        environment: An environment, or a class or function that is called in the same way.
        grid: The values of each parameter. It may also vary `rounds`, `runs`, `seed`, `floor` and
            `slate`.
        per_run: Whether to return a row for each run instead of summary statistics.
        workers: As in `simulate`.
        executor: As in `simulate`.
        resume: As in `simulate`.
        progress: As in `simulate`.
        **options: Other arguments of `simulate`. The default is one checkpoint.

    Returns:
        A Polars frame with a column for each parameter, then those of `Result.to_frame`.

    Raises:
        ValueError: If nothing accepts a parameter, or a grid point is invalid.

    Examples:
        >>> import bothworlds as bw
        >>> environment = bw.Bernoulli(rewards=[0.5, 0.1])
        >>> frame = bw.sweep("exp3", environment, {"horizon": [100, 1000]}, rounds=100, runs=32)
        >>> frame["horizon"].to_list()
        [100, 1000]
    """
    import polars as pl

    pairs = [(label, _Factory(policy)) for label, policy in label_policies(policies)]
    labels = make_labels_unique([label or factory.get_label() for label, factory in pairs])
    factories, environment_factory = [factory for _, factory in pairs], _Factory(environment)
    axes = _validate_grid(grid, options)
    _assign_parameters(axes, factories, environment_factory)
    options.setdefault("checkpoints", 1)
    if "seed" in options:
        options["seed"] = resolve_seed(options["seed"])
    grid_indices = list(itertools.product(*(range(len(values)) for values in axes.values())))
    simulations = []
    for indices in grid_indices:
        point = {name: axes[name][index] for name, index in zip(axes, indices, strict=True)}
        settings = options | {name: point[name] for name in OPTIONS if name in point}
        try:
            instances = [factory.build_instance(point) for factory in factories]
            labelled = dict(zip(labels, instances, strict=True))
            jobs = prepare_jobs(labelled, environment_factory.build_instance(point), **settings)
        except ValueError as error:
            location = ", ".join(f"{name}={value!r:.40}" for name, value in point.items())
            raise ValueError(f"at {location}: {error}") from error
        simulations.append(jobs)
    results = run_simulations(
        simulations, workers=workers, executor=executor, resume=resume, progress=progress
    )
    frames = [result.to_frame(per_run=per_run) for result in results]
    rows = np.repeat(grid_indices, [frame.height for frame in frames], axis=0)
    columns = {name: _build_column(axes[name])[rows[:, index]] for index, name in enumerate(axes)}
    return pl.DataFrame(columns).hstack(pl.concat(frames))


class _Factory:
    """An instance or its constructor. Grid points with equal arguments share one instance."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self.is_callable = isinstance(source, type | functools.partial) or inspect.isroutine(source)
        self.parameters: list[str] = []  # of the grid, that this factory receives
        self.instances: dict[tuple[int, ...], Any] = {}

    def accepts_parameter(self, name: str) -> bool:
        """Return whether the constructor takes `name`, or the policy has it and leaves it unset."""
        source = self.source
        if self.is_callable:
            parameters = inspect.signature(source).parameters
            return name in parameters or any(p.kind == p.VAR_KEYWORD for p in parameters.values())
        if isinstance(source, str):
            policy_name, _, settings = source.partition(":")
            is_set = normalize_name(name) in map(normalize_name, re.findall(r"([^,=]+)=", settings))
            policy_class = POLICY_CLASSES.get(normalize_name(policy_name))
            return not is_set and name in getattr(policy_class, "__dataclass_fields__", ())
        fields = dataclasses.fields(source) if isinstance(source, BasePolicy) else ()
        return any(f.name == name and getattr(source, name) == f.default for f in fields)

    def build_instance(self, point: dict[str, Any]) -> Any:
        arguments = {name: point[name] for name in self.parameters}
        key = tuple(map(id, arguments.values()))
        if key not in self.instances:
            self.instances[key] = self._apply_arguments(arguments)
        return self.instances[key]

    def _apply_arguments(self, arguments: dict[str, Any]) -> Any:
        if self.is_callable:
            try:
                inspect.signature(self.source).bind(**arguments)
            except TypeError as error:
                raise ValueError(f"cannot call {self.get_label()}: {error}") from None
            return self.source(**arguments)
        if not arguments:
            return self.source
        if isinstance(self.source, str):
            settings = ",".join(f"{name}={value}" for name, value in arguments.items())
            return f"{self.source}{',' if ':' in self.source else ':'}{settings}"
        return dataclasses.replace(self.source, **arguments)

    def get_label(self) -> str:
        """Return a label that is the same at every grid point, for grouping."""
        if not self.is_callable:
            return get_policy_name(self.source)
        constructor = getattr(self.source, "func", self.source)
        return str(getattr(constructor, "name", constructor.__name__)).strip("<>")


def _assign_parameters(
    names: Iterable[str], policies: list[_Factory], environment: _Factory
) -> None:
    """Give each grid parameter to the constructors that accept it, or else to the policies."""
    for name in names:
        accepting = [one for one in (environment, *policies) if one.accepts_parameter(name)]
        receivers = [factory for factory in accepting if factory.is_callable] or accepting
        if not receivers and name not in OPTIONS:
            raise ValueError(
                f"nothing takes the parameter {name!r}: it must be a parameter of a policy, of a "
                f"function that builds a policy or the environment, or one of {', '.join(OPTIONS)}"
            )
        for factory in receivers:
            factory.parameters.append(name)


def _validate_grid(grid: Any, options: dict[str, Any]) -> dict[str, list[Any]]:
    if not isinstance(grid, Mapping) or not grid:
        raise ValueError('the grid maps parameters to values, as in {"horizon": [100, 1000]}')
    axes = {}
    for name, values in grid.items():
        if name in RESULT_COLUMNS:
            raise ValueError(f"{name!r} is a column of the result; give the parameter another name")
        if name in options:
            raise ValueError(f"{name!r} is both in the grid and an argument")
        is_collection = isinstance(values, Iterable) and not isinstance(values, str)
        axes[name] = [
            value.item() if isinstance(value, np.generic) else value
            for value in itertools.islice(values if is_collection else (), MAX_GRID_POINTS + 1)
        ]
        if not axes[name]:
            raise ValueError(f"the grid needs a list of values for {name!r}, not {values!r:.60}")
    if math.prod(map(len, axes.values())) > MAX_GRID_POINTS:
        raise ValueError(f"a grid may have at most {MAX_GRID_POINTS:,} points")
    return axes


def _build_column(values: list[Any]) -> pl.Series:
    """Build a numeric column if possible, or else a text column. None becomes null."""
    import polars as pl

    if all(isinstance(value, numbers.Real | None) for value in values):
        return pl.Series(values, strict=False)
    return pl.Series([None if value is None else str(value) for value in values])
