"""Decision records: immutable values that hold everything their feedback needs."""

import dataclasses
import functools
import struct
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from bothworlds.bandit.arms import Arm, Arms
from bothworlds.bandit.migrations import migrate_document
from bothworlds.bandit.serialization import read_document, write_document
from bothworlds.core.arm_names import validate_arm_name
from bothworlds.core.validation import number_in, whole_number
from bothworlds.policies.contextual.table import ContextTable, read_contexts

Distribution = Mapping[Arm, float] | None

_ARRAY_DTYPES = {"indices": np.int64, "probabilities": np.float64, "serials": np.int64}


class PackedDistribution(Mapping[Arm, float]):
    """A distribution over all arms as packed floats, which are stored and loaded by one copy."""

    __slots__ = ("arms", "packed")

    def __init__(self, arms: Arms, packed: bytes) -> None:
        self.arms, self.packed = arms, packed

    def __getitem__(self, arm: Arm) -> float:
        return struct.unpack_from("d", self.packed, 8 * self.arms.index[arm])[0]

    def __iter__(self) -> Iterator[Arm]:
        return iter(self.arms.names)

    def __len__(self) -> int:
        return len(self.arms.names)

    def __repr__(self) -> str:
        return repr(dict(self))


Shares = PackedDistribution  # the class name in version 1 pickles


class Decision(NamedTuple):
    """The record of one chosen arm. Keep it, or its JSON, until its outcome is known.

    Attributes:
        arm: The arm's name.
        probability: The propensity, after any floor and mask; in a slate, of inclusion.
        serial: The decision's index among the bandit's decisions.
        feedback_count: The number of feedbacks that the bandit had learned at the time.
        bandit: The id of the bandit that made it.
        distribution: The eligible arms' probabilities, under a mask or if the policy needs them.
        context: A copy of the context, under a contextual policy.

    Examples:
        >>> import bothworlds as bw
        >>> bw.Bandit(["a"]).choose()
        Decision(arm='a', probability=1.0, serial=0)
    """

    arm: Any
    probability: float
    serial: int
    feedback_count: int
    bandit: int | None
    distribution: Distribution = None
    context: Mapping[str, Any] | None = None

    def __repr__(self) -> str:
        return f"Decision(arm={self.arm!r}, probability={self.probability!r}, serial={self.serial})"

    def __hash__(self) -> int:
        return hash((self.bandit, self.serial))

    def to_json(self) -> str:
        """Serialize the decision, to keep it outside the process until its feedback arrives.

        Returns:
            A JSON document.

        Examples:
            >>> import bothworlds as bw
            >>> bw.Bandit(["a"]).choose().to_json()
            '{"format":"bothworlds.decision","version":2,"arm":"a",...}'
        """
        fields = {"arm": self.arm, "probability": self.probability, "serial": self.serial}
        return write_document("decision", fields | _serialize_origin(self, self.context))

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
            >>> decision = bw.Bandit(2).choose()
            >>> bw.Decision.from_json(decision.to_json()) == decision
            True
        """
        with read_document("decision", text) as saved:
            probability = number_in("probability", saved["probability"], 0, 1, ends="(]")
            arm, serial = (
                validate_arm_name(saved["arm"]),
                whole_number("serial", saved["serial"], 0),
            )
            return cls(arm, probability, serial, *_read_origin(saved), saved.get("context"))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Batch:
    """Decisions that were made together, as arrays. With slates, each row is one slate.

    An integer index gives a `Decision`; a slice, mask or list of indices gives a `Batch`.

    Attributes:
        choices: The bandit's arms at the time.
        indices: Each decision's index into those arms.
        probabilities: Each decision's propensity.
        serials: Each decision's serial number.
        slate: The number of arms in a slate.
        feedback_count: As in `Decision`.
        bandit: As in `Decision`.
        distribution: As in `Decision`.
        contexts: Each decision's context, under a contextual policy.

    Examples:
        >>> import bothworlds as bw
        >>> batch = bw.Bandit(["a"]).choose_many(3)
        >>> batch.arms.tolist(), batch[2].serial
        (['a', 'a', 'a'], 2)
    """

    choices: Arms
    indices: np.ndarray
    probabilities: np.ndarray
    serials: np.ndarray
    slate: int
    feedback_count: int
    bandit: int
    distribution: Distribution = None
    contexts: ContextTable | None = None

    @functools.cached_property
    def arms(self) -> np.ndarray:
        """The names of the chosen arms."""
        return self.choices.array[self.indices]

    @property
    def inclusion_probabilities(self) -> np.ndarray:
        """The probability that each arm is anywhere in its slate."""
        return self.probabilities

    @property
    def position_probabilities(self) -> np.ndarray:
        """The probability that each arm is at its position in its slate."""
        return self.probabilities / self.slate

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, key: Any) -> Any:
        indices, probabilities, serials = (
            self.indices[key],
            self.probabilities[key],
            self.serials[key],
        )
        contexts = None if self.contexts is None else self.contexts[key]
        origin = self.feedback_count, self.bandit, self.distribution, contexts
        if indices.ndim == 0:
            arm = self.choices.names[indices]
            return Decision(arm, float(probabilities), int(serials), *origin)
        return Batch(self.choices, indices, probabilities, serials, self.slate, *origin)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"Batch(arms={self.arms}, probabilities={self.probabilities})"

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(migrate_document(attributes))

    def to_json(self) -> str:
        """Serialize the batch, to keep it outside the process until its feedback arrives.

        Returns:
            A JSON document.

        Examples:
            >>> import bothworlds as bw
            >>> bw.Bandit(["a"]).choose_many(2).to_json()
            '{"format":"bothworlds.batch","version":2,"arms":["a"],...}'
        """
        fields = {"arms": self.choices.names, "slate": self.slate}
        arrays = {name: getattr(self, name).tolist() for name in _ARRAY_DTYPES}
        contexts = self.contexts and [self.contexts[index] for index in range(len(self))]
        return write_document("batch", fields | arrays | _serialize_origin(self, contexts or None))

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Load the output of `to_json`.

        Args:
            text: The JSON document.

        Returns:
            The batch.

        Raises:
            ValueError: If the document is corrupt or of a later version.

        Examples:
            >>> import bothworlds as bw
            >>> len(bw.Batch.from_json(bw.Bandit(2).choose_many(5).to_json()))
            5
        """
        with read_document("batch", text) as saved:
            arms, slate = Arms(saved["arms"]), whole_number("slate", saved["slate"])
            indices, probabilities, serials = (
                np.array(saved[n], t) for n, t in _ARRAY_DTYPES.items()
            )
            contexts = saved.get("context") and read_contexts(saved["context"], len(indices))
            batch = cls(
                arms, indices, probabilities, serials, slate, *_read_origin(saved), contexts
            )
            check_batch(batch)
            return batch


class DecisionGroup(NamedTuple):
    """Consecutive decisions that share a feedback count and a distribution."""

    size: int
    feedback_count: int
    distribution: Distribution


class DecisionColumns(NamedTuple):
    """Validated decisions and their losses, as contiguous arrays in serial order."""

    arm_indices: np.ndarray  # -1 for a removed arm
    probabilities: np.ndarray
    serials: np.ndarray
    losses: np.ndarray
    groups: list[DecisionGroup]
    contexts: Any = None


def check_batch(batch: Batch) -> None:
    """Reject a modified batch whose arrays would make a kernel read out of bounds."""
    for name, dtype in _ARRAY_DTYPES.items():
        array = getattr(batch, name)
        if not isinstance(array, np.ndarray) or array.dtype != dtype:
            raise ValueError(f"a batch's {name} must be an array of {dtype.__name__}")
        if array.shape != batch.indices.shape:
            raise ValueError("the batch's arrays differ in length")
    # The unsigned view makes negative indices out of range too.
    if batch.indices.view(np.uint64).max(initial=0) >= len(batch.choices.names):
        raise ValueError("the batch's indices are out of range for its arms")
    if type(batch.feedback_count) is not int:
        raise ValueError(f"feedback_count must be an integer, not {batch.feedback_count!r:.60}")


def _serialize_origin(record: Decision | Batch, context: Any) -> dict[str, Any]:
    """The distribution becomes a list of pairs, since JSON would convert numeric keys to text."""
    pairs = record.distribution and list(record.distribution.items())
    fields = {"feedback_count": record.feedback_count, "bandit": record.bandit}
    return fields | {"distribution": pairs, "context": context}


def _read_origin(saved: dict[str, Any]) -> tuple[int, int, Distribution]:
    pairs = saved["distribution"]
    distribution = pairs and {arm: number_in("a probability", p, 0, 1) for arm, p in pairs}
    return whole_number("feedback_count", saved["feedback_count"], 0), saved["bandit"], distribution
