"""`Optimiser`: live decisions whose actions are points."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from bothworlds.bandit.base import Learner
from bothworlds.bandit.feedback_bitmap import ACCEPTED, FeedbackBitmap, check_serial, write_bit
from bothworlds.bandit.serialization import read_document, write_document
from bothworlds.continuous.base import (
    LearnerState,
    PointPolicy,
    choose_point,
    learn_loss,
    refresh_distribution,
)
from bothworlds.continuous.domains.convex import Domain, require_domain, to_finite_array
from bothworlds.continuous.domains.geometry import convert_point
from bothworlds.continuous.registry import POLICIES, deserialize_domain, resolve_point_policy
from bothworlds.core.compilation import kernel
from bothworlds.core.random import RandomStream, derive_run_keys
from bothworlds.core.scale import Scale
from bothworlds.core.state import Floats, Integers, Option, State, compile_for_python
from bothworlds.core.validation import whole_number
from bothworlds.policies import deserialize_policy


class PointDecision(NamedTuple):
    """The record of one chosen point. Keep it, or its JSON, until its outcome is known.

    Attributes:
        point: The point in the user's units; among `Actions`, the chosen action's features.
        arm: Among `Actions`, the chosen action's name.
        probability: Among `Actions`, the chosen action's propensity.
        serial: The decision's index among the optimiser's decisions.
        optimiser: The id of the optimiser that made it.
        trace: The values of the draw that its feedback needs.

    Examples:
        >>> import bothworlds as bw
        >>> bw.Optimiser(bw.Box([0, 0], [1, 2])).choose().point.shape
        (2,)
    """

    point: np.ndarray
    arm: Any
    probability: float | None
    serial: int
    optimiser: int
    trace: np.ndarray

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, PointDecision):
            return False
        return (self.optimiser, self.serial) == (other.optimiser, other.serial)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.optimiser, self.serial))

    def __repr__(self) -> str:
        action = "" if self.arm is None else f"arm={self.arm!r}, probability={self.probability!r}, "
        return f"PointDecision({action}point={self.point}, serial={self.serial})"

    def to_json(self) -> str:
        """Serialize the decision, to keep it outside the process until its feedback arrives.

        Returns:
            A JSON document.

        Examples:
            >>> import bothworlds as bw
            >>> bw.Optimiser(bw.Box(0, 1)).choose().to_json()
            '{"format":"bothworlds.point-decision","version":2,...}'
        """
        arrays = {"point": self.point.tolist(), "trace": self.trace.tolist()}
        return write_document("point-decision", self._asdict() | arrays)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Load the output of `to_json`.

        Args:
            text: The JSON document.

        Returns:
            The decision.

        Raises:
            ValueError: If the document is corrupt or of a later version.

        Examples:
            >>> import bothworlds as bw
            >>> decision = bw.Optimiser(bw.Box(0, 1)).choose()
            >>> bw.PointDecision.from_json(decision.to_json()) == decision
            True
        """
        with read_document("point-decision", text) as saved:
            point, trace = (
                to_finite_array(n, saved[n], "a vector", (1,)) for n in ("point", "trace")
            )
            serial = whole_number("serial", saved["serial"], 0)
            return cls(point, saved["arm"], saved["probability"], serial, saved["optimiser"], trace)


class ExchangeState(State):
    """The buffers through which decisions pass between Python and the learner's kernels."""

    learner: LearnerState
    learner_memory: Floats
    trace_indices: Integers  # into `learner_memory`
    trace: Floats
    standard_point: Floats
    point: Floats
    conversion_table: Floats  # for `convert_point`; among `Actions`, the features
    norm_order: Option  # -1 among `Actions`


@kernel
def draw_point(exchange: ExchangeState) -> tuple[int, int]:
    """Fill `point` and `trace`, and return the serial and the action."""
    state, point, table = exchange.learner, exchange.point, exchange.conversion_table
    choose_point(state)
    if exchange.norm_order < 0:
        for axis in range(len(point)):
            point[axis] = table[state.action * len(point) + axis]
    else:
        convert_point(exchange.standard_point, table, exchange.norm_order, point)
    for index in range(len(exchange.trace)):
        exchange.trace[index] = exchange.learner_memory[exchange.trace_indices[index]]
    return state.decisions - 1, state.action


@kernel
def try_update(exchange: ExchangeState, bitmap: FeedbackBitmap, serial: int, loss: float) -> bool:
    """Learn a loss. Return False, with no change, unless the bitmap accepts `serial`."""
    state = exchange.learner
    if check_serial(bitmap, serial, state.decisions) != ACCEPTED:
        return False
    write_bit(bitmap, serial, True)
    for index in range(len(exchange.trace)):
        exchange.learner_memory[exchange.trace_indices[index]] = exchange.trace[index]
    learn_loss(state, loss, state.decisions - 1 - serial)
    return True


class Optimiser(Learner):
    """Choose points in a domain, and learn their outcomes in any order. Methods are thread-safe.

    Args:
        domain: A `Box`, `Ball`, `Simplex` or `Actions`.
        policy: A policy or its name. The default is `Exp2()` among `Actions`, else `HazanLevy()`.
        seed: Makes the draws reproducible. Without one, each worker process draws independently.
        bounds: The range of an outcome.
        clip: Move outcomes outside `bounds` to the nearer bound, instead of raising.

    Raises:
        ValueError: If an argument is invalid, or the policy does not support the domain.

    Examples:
        >>> import bothworlds as bw
        >>> optimiser = bw.Optimiser(bw.Box(0, 1), seed=0)
        >>> for _ in range(500):
        ...     decision = optimiser.choose()
        ...     optimiser.update(decision, loss=(decision.point[0] - 0.3) ** 2)
        >>> optimiser.centre.round(1)
        array([0.3])
    """

    _format_name = "optimiser"

    def __init__(
        self,
        domain: Domain,
        policy: PointPolicy | str | None = None,
        *,
        seed: int | None = None,
        bounds: tuple[float, float] = (0, 1),
        clip: bool = False,
    ) -> None:
        self._domain = require_domain(domain)
        policy = resolve_point_policy(policy, domain)
        self._state = policy.create_state(domain, Scale.from_bounds(bounds).span)
        super().__init__(policy, seed, bounds, clip)
        self._exchange = _create_exchange(self._state, policy, self._domain)
        self._point, self._trace = self._exchange.point, self._exchange.trace
        self._probabilities = self._state.distribution if domain.finite else None
        self._bitmap = FeedbackBitmap()
        self._id = self._bitmap.owner_id
        self._draw, self._update = compile_for_python(draw_point), compile_for_python(try_update)

    @property
    def domain(self) -> Any:
        """The set that the points lie in."""
        return self._domain

    @property
    def centre(self) -> np.ndarray:
        """The mean of the next point; in a convex set, the current estimate of the optimum."""
        with self._lock:
            compile_for_python(refresh_distribution)(self._state.address)
            if self._domain.finite:
                return self._state.distribution[:, 0] @ self._domain.features
            return self._domain.to_user_units(self._state.centre)

    def probabilities(self) -> dict[Any, float]:
        """Return the distribution of the next decision among `Actions`.

        Returns:
            Each action's probability, by name.

        Raises:
            ValueError: If the domain is a convex set.

        Examples:
            >>> import bothworlds as bw
            >>> list(bw.Optimiser(bw.Actions([[0], [1]], ["a", "b"])).probabilities())
            ['a', 'b']
        """
        if not self._domain.finite:
            raise ValueError(f"no single point of {self._domain} has a probability; see centre")
        with self._lock:
            compile_for_python(refresh_distribution)(self._state.address)
            probabilities = self._state.distribution[:, 0].tolist()
        return dict(zip(self._domain.names, probabilities, strict=True))

    def choose(self) -> PointDecision:
        """Draw the next point.

        Returns:
            The decision, to pass to `update` with its outcome.

        Examples:
            >>> import bothworlds as bw
            >>> bool(5 <= bw.Optimiser(bw.Box(5, 25)).choose().point[0] <= 25)
            True
        """
        self._lock.acquire()  # twice as fast as `with`
        try:
            serial, action = self._draw(self._exchange.address)
            arm = probability = None
            if self._probabilities is not None:
                arm, probability = self._domain.names[action], self._probabilities.item(action)
            fields = self._point.copy(), arm, probability, serial, self._id, self._trace.copy()
        finally:
            self._lock.release()
        return tuple.__new__(PointDecision, fields)

    def update(
        self, decision: PointDecision, *, reward: float | None = None, loss: float | None = None
    ) -> None:
        """Learn a decision's outcome, after any delay.

        Args:
            decision: The result of `choose`.
            reward: The outcome, if higher is better.
            loss: The outcome, if lower is better.

        Raises:
            RefusedDecision: If the decision has already had feedback, or is another optimiser's.
            ValueError: If the outcome is not one number within the bounds.

        Examples:
            >>> import bothworlds as bw
            >>> optimiser = bw.Optimiser(bw.Box(0, 1))
            >>> optimiser.update(optimiser.choose(), reward=0.4)
        """
        if type(decision) is not PointDecision:
            raise ValueError(f"expected the PointDecision from choose(), not {decision!r:.60}")
        unit_loss, is_clipped = self._scale.convert_one(reward, loss)
        _, _, _, serial, owner_id, trace = decision
        bitmap = self._bitmap
        if owner_id != self._id:
            bitmap.check_owner(owner_id)
        if len(trace) != len(self._trace):
            raise ValueError("this decision is corrupt: its trace has the wrong length")
        self._lock.acquire()
        try:
            self._trace[...] = trace
            while not self._update(self._exchange.address, bitmap.address, serial, unit_loss):
                bitmap.check_pending(np.array([serial]), self._state.decisions)  # raises or grows
            self.clipped += is_clipped
        finally:
            self._lock.release()

    def __repr__(self) -> str:
        counts = f"{self._state.decisions:,} decided, {self._state.feedbacks:,} learned"
        return f"<Optimiser {self._policy} on {self._domain}: {counts}>"

    @classmethod
    def _create_from_document(cls, document: Mapping[str, Any], policy: Any) -> Self:
        policy = policy or deserialize_policy(document["policy"], None, POLICIES)
        return cls(deserialize_domain(document["domain"]), policy, **document["options"])

    def _serialize_arguments(self) -> dict[str, Any]:
        return {"domain": self._domain.to_dict()}

    def _get_states(self) -> dict[str, State]:
        return {"state": self._state, "feedback_bitmap": self._bitmap}

    def _restore_states(self, document: Mapping[str, Any]) -> None:
        for key, state in self._get_states().items():
            state.restore(document[key])
        self._id = self._bitmap.owner_id

    def _set_seed(self, seed: int) -> None:
        self._state.key = derive_run_keys(seed, 0, RandomStream.CHOICES)


def _create_exchange(state: LearnerState, policy: PointPolicy, domain: Any) -> ExchangeState:
    exchange = ExchangeState(1)
    indices = [index for name in policy.get_rule().trace for index in state.locate_field(name)]
    exchange.learner, exchange.learner_memory = state, state.memory
    exchange.trace_indices, exchange.trace = indices, np.empty(len(indices))
    exchange.standard_point, exchange.point = state.point, np.empty(domain.size)
    if domain.finite:
        exchange.conversion_table, exchange.norm_order = domain.features, -1
    else:
        exchange.conversion_table = domain.build_conversion_table()
        exchange.norm_order = domain.shape.norm_order
    return exchange
