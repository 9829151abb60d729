"""Duplicate detection: one bit for each decision, from the oldest that has had no feedback."""

import base64
import contextlib
import operator
import secrets
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from bothworlds.core.compilation import kernel
from bothworlds.core.state import Count, Integers, State, compile_for_python

# Feedback is accepted until this many later decisions have had theirs; their bits take 32 MB.
MAX_FEEDBACK_LAG = 2**28

ACCEPTED, DUPLICATE, BEYOND_CAPACITY, NOT_ISSUED = range(4)


class RefusedDecision(ValueError):
    """Feedback for a decision that has already had feedback, or that this learner did not make."""


class FeedbackBitmap(State):
    owner_id: Count
    first_serial: Count  # of bit 0; a multiple of 64
    words: Integers

    def __init__(self) -> None:
        super().__init__(1)
        self.owner_id = secrets.randbits(52)  # exact in any language's JSON parser
        self.words = np.zeros(64, np.int64)

    def check_owner(self, owner_id: Any) -> None:
        if owner_id != self.owner_id:
            raise RefusedDecision("this decision was made by another bandit")

    def check_pending(self, serials: np.ndarray, next_serial: int) -> None:
        """Require that the ascending `serials` await feedback, and allocate their bits."""
        check = compile_for_python(check_serials)
        status, serial = check(self.address, serials, next_serial)
        if status == BEYOND_CAPACITY:
            self.reserve_bit(int(serials[serials < next_serial].max()), next_serial)
            status, serial = check(self.address, serials, next_serial)
        if status == NOT_ISSUED:
            raise RefusedDecision(
                f"decision {serial} was made after the save that this bandit was loaded from"
            )
        if status != ACCEPTED:
            expired = ", or has expired" if next_serial - serial > MAX_FEEDBACK_LAG else ""
            raise RefusedDecision(f"decision {serial} has already had feedback{expired}")

    def set_bits(self, serials: np.ndarray, value: bool) -> None:
        """Mark or unmark `serials`, which must have passed `check_pending`."""
        compile_for_python(write_bits)(self.address, serials, value)

    def _trim_words(self) -> tuple[int, np.ndarray]:
        """Return the first serial and the words, without leading full and trailing empty words."""
        full_count = int(np.append(self.words != -1, True).argmax())
        return self.first_serial + 64 * full_count, np.trim_zeros(self.words[full_count:], "b")

    def reserve_bit(self, serial: int, next_serial: int) -> bool:
        """Grow the bitmap if it does not reach an issued `serial`, and return whether it grew."""
        if not self.first_serial + 64 * len(self.words) <= operator.index(serial) < next_serial:
            return False
        first_serial, words = self._trim_words()
        expired_count = max(0, serial - MAX_FEEDBACK_LAG - first_serial) // 64
        first_serial, words = first_serial + 64 * expired_count, words[expired_count:]
        capacity = max((serial - first_serial) // 64, len(words)) * 5 // 4 + 64
        self.first_serial, self.words = first_serial, np.pad(words, (0, capacity - len(words)))
        return True

    def serialize(self) -> dict[str, Any]:
        first_serial, words = self._trim_words()
        text = base64.b64encode(zlib.compress(words.astype("<i8").tobytes())).decode()
        return {"owner_id": self.owner_id, "first_serial": first_serial, "words": text}

    def restore(self, saved: Mapping[str, Any]) -> None:
        super().restore(saved)
        decompressor = zlib.decompressobj()
        with contextlib.suppress(zlib.error):
            data = decompressor.decompress(base64.b64decode(saved["words"]), MAX_FEEDBACK_LAG)
        if not decompressor.eof or self.first_serial < 0 or self.first_serial % 64:
            raise ValueError("its feedback bitmap is corrupt")
        self.words = np.frombuffer(data, "<i8").copy()


@kernel
def check_serial(bitmap: FeedbackBitmap, serial: int, next_serial: int) -> int:
    word = (serial - bitmap.first_serial) >> 6
    if not 0 <= serial < next_serial:
        return NOT_ISSUED
    if word >= len(bitmap.words):
        return BEYOND_CAPACITY
    return DUPLICATE if word < 0 or bitmap.words[word] & (1 << (serial & 63)) else ACCEPTED


@kernel
def write_bit(bitmap: FeedbackBitmap, serial: int, value: bool) -> None:
    word, mask = (serial - bitmap.first_serial) >> 6, 1 << (serial & 63)
    bitmap.words[word] = bitmap.words[word] | mask if value else bitmap.words[word] & ~mask


@kernel
def check_serials(bitmap: FeedbackBitmap, serials: Integers, next_serial: int) -> tuple[int, int]:
    for index in range(len(serials)):
        status = check_serial(bitmap, serials[index], next_serial)
        if index > 0 and serials[index] == serials[index - 1]:
            status = DUPLICATE
        if status != ACCEPTED:
            return status, serials[index]
    return ACCEPTED, 0


@kernel
def write_bits(bitmap: FeedbackBitmap, serials: Integers, value: bool) -> None:
    for index in range(len(serials)):
        write_bit(bitmap, serials[index], value)
