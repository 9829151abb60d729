"""When attribution windows close, given outages and rewards that the store refused."""

import os
import secrets
import threading
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from pydantic_core import from_json

from bothworlds.experiments.storage.catalog import MAX_GRACE_PERIOD, MAX_HEARTBEAT_GAP
from bothworlds.experiments.storage.records import dump_json
from bothworlds.experiments.storage.transaction import Transaction

MAX_TRACKED_REPORTS = 1_000_000


def detect_outage(transaction: Transaction) -> None:
    """Start a grace period if a server's heartbeats stopped, since it may have refused rewards."""
    row, now = transaction.row, transaction.now
    if row.served_at is not None and now - row.served_at > MAX_HEARTBEAT_GAP:
        if (row.grace_until or 0) <= row.served_at:
            row.outage_at = row.served_at
        row.grace_until = now + row.grace_period


def compute_cutoff(transaction: Transaction, delay: int = 0) -> int:
    """Return the time of the last decision whose window had closed `delay` microseconds ago."""
    row, now = transaction.row, transaction.now
    holds = [(row.outage_at or 0, row.grace_until or 0), *from_json(row.holds or "{}").values()]
    hold_times = (time for time, expiry in holds if now < expiry)
    return min([now - delay, *hold_times]) - transaction.configuration.window


@dataclass
class _Refusal:
    time: int  # local time of the first attempt
    report_hashes: set[int] = field(default_factory=set)
    expiry: int | None = None  # set when the store works again


class RefusalLog:
    """The rewards and events that this process failed to commit for one experiment.

    Windows that were open at the first attempt stay open until the retry is committed, or for
    `MAX_GRACE_PERIOD` after the store works again. `write_hold` tells other processes.
    """

    def __init__(self) -> None:
        self.refusals: list[_Refusal] = []
        self._token, self._lock = secrets.token_hex(4), threading.Lock()

    def add_reports(self, reports: Iterable[Hashable], time: int) -> None:
        hashes = set(map(hash, reports))
        with self._lock:
            for refusal in self.refusals:
                if not refusal.report_hashes.isdisjoint(hashes):
                    hashes -= refusal.report_hashes
                    refusal.expiry = None
            if not hashes:
                return
            if not self.refusals or self.refusals[-1].expiry is not None:
                self.refusals.append(_Refusal(time))
            latest = self.refusals[-1]
            latest.time = min(latest.time, time)
            # No hash equals -1, so past the limit only the expiry ends the hold.
            is_full = len(latest.report_hashes) > MAX_TRACKED_REPORTS
            latest.report_hashes |= {-1} if is_full else hashes

    def get_oldest_time(self, default: int) -> int:
        with self._lock:
            return min([default, *(refusal.time for refusal in self.refusals)])

    def remove_expired(self, local_time: int) -> None:
        with self._lock:
            self.refusals = [
                one for one in self.refusals if (one.expiry or local_time) >= local_time
            ]

    def write_hold(self, transaction: Transaction, answered: set[int]) -> None:
        """Store the hold that remains once the reports with the hashes `answered` commit."""
        row, now = transaction.row, transaction.now
        holds = {
            token: hold
            for token, hold in from_json(row.holds or "{}").items()
            if token != self._token and now < hold[1]
        }
        with self._lock:
            remaining = [one for one in self.refusals if not one.report_hashes <= answered]
        if remaining:
            local_time = transaction.database.get_local_time()
            start = min(one.time for one in remaining)
            expiry = max(one.expiry or local_time + MAX_GRACE_PERIOD for one in remaining)
            holds[self._token] = [time - local_time + now for time in (start, expiry)]
        row.holds = dump_json(holds) if holds else None

    def record_commit(self, answered: set[int], recovery_time: int | None) -> None:
        """Forget the answered reports. `recovery_time` is None while the store is out of space."""
        with self._lock:
            for refusal in self.refusals:
                refusal.report_hashes -= answered
                if refusal.expiry is None and recovery_time is not None:
                    refusal.expiry = recovery_time + MAX_GRACE_PERIOD
            self.refusals = [refusal for refusal in self.refusals if refusal.report_hashes]


# By store identity and experiment name, so that a refusal outlives a closed handle.
refusal_logs: dict[tuple[str, str], RefusalLog] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=refusal_logs.clear)
