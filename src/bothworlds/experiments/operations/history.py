"""The record of changes to an experiment."""

from typing import Any

from pydantic_core import from_json

from bothworlds.experiments.configuration import SECOND
from bothworlds.experiments.storage.records import dump_json
from bothworlds.experiments.storage.transaction import Transaction

MAX_ENTRIES = 500


def read_history(transaction: Transaction) -> list[dict[str, Any]]:
    creation = {"time": transaction.row.created_at / SECOND, "action": "created", "details": {}}
    return [creation, *from_json(transaction.read_document("history", "[]"))]


def record_change(transaction: Transaction, action: str, **details: Any) -> None:
    time = transaction.convert_to_unix_time(transaction.now)
    entries = [*read_history(transaction)[1:], {"time": time, "action": action, "details": details}]
    transaction.write_document("history", dump_json(entries[-MAX_ENTRIES:]))
