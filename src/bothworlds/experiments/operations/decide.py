"""Answer decision requests: with a stored decision, a fixed arm, or a new draw."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from pydantic_core import from_json

from bothworlds.experiments.errors import NotRunning
from bothworlds.experiments.operations.allocation import (
    Draw,
    build_allocation,
    draw_decisions,
    find_eligible_indices,
    is_contextual,
)
from bothworlds.experiments.operations.time_series import count_traffic
from bothworlds.experiments.requests import (
    DecisionRequest,
    FallbackDecision,
    Mask,
    RolledOutDecision,
    StoredDecision,
    generate_ids,
    validate_path_segment,
)
from bothworlds.experiments.storage.distribution import MAX_REUSE_DISTANCE
from bothworlds.experiments.storage.transaction import Transaction

Batches = Sequence[Sequence[DecisionRequest]]
_new_tuple: Any = tuple.__new__  # three times as fast as calling a NamedTuple


def make_decisions(transaction: Transaction, batches: Batches) -> list[Any]:
    """Answer each batch completely, or reject it with a ValueError that affects no other."""
    writer = DecisionWriter(transaction, batches)
    errors = [writer.validate_batch(batch) for batch in batches]
    writer.prepare_draws([batch for batch, error in zip(batches, errors, strict=True) if not error])
    answers = [
        error or list(map(writer.answer_request, batch))
        for batch, error in zip(batches, errors, strict=True)
    ]
    writer.save()
    return answers


def read_decisions(transaction: Transaction, batches: Batches) -> list[Any] | None:
    """Answer like `make_decisions` if that requires no write, and else return None."""
    reader = DecisionReader(transaction, batches)
    answers = [list(takewhile(bool, map(reader.find_answer, batch))) for batch in batches]
    return answers if sum(map(len, answers)) == sum(map(len, batches)) else None


def find_assigned_decision(transaction: Transaction, key: str) -> StoredDecision | None:
    """Return the key's stored decision or the rolled-out arm, but not the fallback."""
    request = DecisionRequest(key=key)
    decision = DecisionReader(transaction, [[request]]).find_answer(request)
    return None if decision is None or decision.reason == "fallback" else decision


class DecisionReader:
    """The stored decisions that some requests refer to, by "id:ID" and "key:KEY"."""

    def __init__(self, transaction: Transaction, batches: Batches) -> None:
        self.transaction, self.configuration = transaction, transaction.configuration
        self.is_running = transaction.row.status == "running"
        ids = {request.id for batch in batches for request in batch} - {None}
        keys = {request.key for batch in batches for request in batch} - {None}
        slate, all_arms = self.configuration.settings.slate, self.configuration.all_arms
        self.stored: dict[str, tuple[int, StoredDecision]] = {}
        for name, row in transaction.find_decisions(ids, keys).items():  # type: ignore[arg-type]
            arms = tuple([all_arms[index] for index in row.drawn[:slate]])
            self.stored[name] = row.number, StoredDecision(row.id, arms, tuple(row.drawn[slate:]))

    def find_assignment(self, key: str | None, among: Mask) -> tuple[int, StoredDecision] | None:
        """Return the key's decision, unless an arm is ineligible or another is rolled out."""
        if key is None or self.transaction.row.rolled_out_arm is not None:
            return None
        found, is_eligible = self.stored.get("key:" + key), self.configuration.is_eligible
        return found if found and all(is_eligible(arm, among) for arm in found[1].arms) else None

    def find_answer(self, request: DecisionRequest) -> StoredDecision | None:
        """Return the answer if it requires no write."""
        id, key, among, _ = request
        if id is not None and (found := self.stored.get("id:" + id)):
            return found[1]._replace(id=id)
        if found := self.find_assignment(key, among):
            return found[1] if id is None else None
        if self.is_running:
            return None
        fixed_arms: Any = {
            RolledOutDecision: self.transaction.row.rolled_out_arm,
            FallbackDecision: self.configuration.settings.fallback,
        }
        for decision_type, name in fixed_arms.items():
            if name is not None and self.configuration.is_eligible(name, among):
                arm = self.configuration.active_arms[str(name)]
                return decision_type(id or generate_ids(1)[0], (arm,), (1.0,))
        return None


class DecisionWriter(DecisionReader):
    def __init__(self, transaction: Transaction, batches: Batches) -> None:
        super().__init__(transaction, batches)
        self._next_number = transaction.first_number + transaction.row.decisions
        self._valid_masks: set[Mask] = set()
        self._draws: dict[Mask, Iterator[Draw]] = {}
        self._new_ids: Iterator[str] = iter(())
        self._distribution_numbers: dict[tuple[str, str], int] = {}
        self._rows: list[tuple[Any, ...]] = []
        self._arm_indices: list[int] = []
        self._aliases: dict[str, int] = {}

    def validate_batch(self, batch: Sequence[DecisionRequest]) -> ValueError | None:
        """Return the error that any answer would raise. Retries always succeed."""
        try:
            for request in batch:
                if request.id in (".", "..") or request.among not in self._valid_masks:
                    self._validate_request(request)
            if self.is_running and self.transaction.bandit.policy.contextual:
                contexts = [from_json(request.context) for request in batch if request.context]
                if self.transaction.bandit.register_features(contexts):
                    self.transaction.mark_bandit_changed()
        except ValueError as error:
            return error
        return None

    def _validate_request(self, request: DecisionRequest) -> None:
        id, key, among, _ = request
        # While running, a returning key's mask is validated too: an earlier request can move it.
        is_retry = id is not None and "id:" + id in self.stored
        if is_retry or (not self.is_running and self.find_answer(request)):
            return
        validate_path_segment(id, "id")
        if self.find_assignment(key, among) is None:
            if (arm := self.transaction.row.rolled_out_arm) is not None:
                raise NotRunning(f"{arm!r} is rolled out, but among does not contain it")
            self.transaction.require_status("running")
        if self.is_running:
            if is_contextual(self.transaction):
                find_eligible_indices(self.configuration, among)
            else:
                build_allocation(self.transaction, among)
            self._valid_masks.add(among)

    def prepare_draws(self, batches: Batches) -> None:
        """Draw for each request with a valid mask, since earlier ones can move its key."""
        contexts_by_mask: dict[Mask, list[str | None]] = defaultdict(list)
        for batch in batches:
            for _, _, among, context in batch:
                contexts_by_mask[among].append(context)
        for among in self._valid_masks.intersection(contexts_by_mask):
            texts, contexts = contexts_by_mask[among], None
            if is_contextual(self.transaction):
                contexts = [from_json(text or "{}") for text in texts]
            allocation = build_allocation(self.transaction, among, contexts)
            self._draws[among] = draw_decisions(self.configuration, allocation, len(texts))
        count = sum([request.id is None for batch in batches for request in batch])
        self._new_ids = iter(generate_ids(count))

    def answer_request(self, request: DecisionRequest) -> StoredDecision:
        id, key, among, context = request
        draw = next(self._draws[among]) if among in self._draws else None
        if (
            draw is None
            or (id and "id:" + id in self.stored)
            or (key and "key:" + key in self.stored)
        ):
            if answer := self.find_answer(request):
                return answer
            if found := self.find_assignment(key, among):
                self._add_alias(f"id:{id}", found)
                return found[1]._replace(id=id)  # type: ignore[arg-type]
        assert draw is not None
        encoding, drawn, arm_indices, arms, probabilities, is_holdout = draw
        number = self._next_number
        self._next_number += 1
        distribution = self._distribution_numbers.get(encoding)
        if distribution is None or number - distribution >= MAX_REUSE_DISTANCE:
            distribution = self.transaction.add_distribution(encoding, number)
            self._distribution_numbers[encoding] = distribution
        decision_id = id or next(self._new_ids)
        decision = _new_tuple(StoredDecision, (decision_id, arms, probabilities))
        row: tuple[Any, ...] = number, decision_id, distribution, drawn
        self._rows.append(
            (*row, key, context, 1 if is_holdout else None) if key or context or is_holdout else row
        )
        self._arm_indices += arm_indices
        if id is not None:
            self.stored["id:" + id] = number, decision
        if key is not None:
            self.transaction.row.reassigned += "key:" + key in self.stored
            self._add_alias("key:" + key, (number, decision))
        return decision

    def _add_alias(self, name: str, found: tuple[int, StoredDecision]) -> None:
        self.transaction.row.aliases += name not in self.stored
        self.stored[name], self._aliases[name] = found, found[0]

    def save(self) -> None:
        transaction, row = self.transaction, self.transaction.row
        transaction.write_aliases(self._aliases)
        if self._rows:
            transaction.insert_decisions(self._rows)
            row.decisions += len(self._rows)
            row.solved |= None in self._draws
            row.due_at = row.due_at or transaction.now + self.configuration.window
            count_traffic(transaction, Counter(self._arm_indices))
