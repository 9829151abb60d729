"""The distribution that decisions were drawn from, and its compact encoding."""

from compression import zstd
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic_core import from_json

from bothworlds.experiments.storage.records import dump_json

# In a log, 0 means that an arm was not eligible. An eligible arm with probability 0 gets this.
MIN_ELIGIBLE_PROBABILITY = 1e-30
MAX_UNCOMPRESSED_ARMS = 32
# A decision's number exceeds its distribution's by less than this, so old ones can be deleted.
MAX_REUSE_DISTANCE = 10_000


@dataclass(eq=False, slots=True)
class Distribution:
    """Inclusion probabilities by arm index, and the state that its decisions share."""

    probabilities: np.ndarray
    feedback_count: int  # the outcomes that the bandit had learned
    is_masked: bool
    holdout: float  # the probability that a decision is in the holdout
    clock_offset: int

    def encode(self, is_exact: bool) -> tuple[str, str]:
        """Return the `attributes` column, and the `probabilities` column in hexadecimal.

        Long vectors are rounded to single precision unless `is_exact`, and compressed with the
        bytes grouped by significance. Decisions store their own arms' probabilities exactly.
        """
        length = len(self.probabilities)
        if length <= MAX_UNCOMPRESSED_ARMS:
            content = self.probabilities.astype("<f8").tobytes()
        else:
            values = self.probabilities.astype("<f8" if is_exact else "<f4")
            content = zstd.compress(values.view(np.uint8).reshape(length, -1).T.tobytes(), 1)
        attributes = self.feedback_count, int(self.is_masked), self.holdout, self.clock_offset
        return dump_json((length, *attributes)), content.hex()

    @classmethod
    def decode(cls, attributes: str, hexadecimal: str) -> Self:
        length, *fields = from_json(attributes)
        content = bytes.fromhex(hexadecimal)
        if length > MAX_UNCOMPRESSED_ARMS:
            grouped = np.frombuffer(zstd.decompress(content), np.uint8)
            content = grouped.reshape(-1, length).T.tobytes()
        return cls(np.frombuffer(content, f"<f{len(content) // length}"), *fields)
