"""The JSON documents that live objects are saved as. Each states its format and version."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from bothworlds.bandit.migrations import migrate_document

VERSION = 2


def write_document(format_name: str, content: Mapping[str, Any]) -> str:
    document = {"format": f"bothworlds.{format_name}", "version": VERSION, **content}
    return json.dumps(document, separators=(",", ":"), allow_nan=False)


@contextlib.contextmanager
def read_document(format_name: str, text: str | bytes) -> Iterator[dict[str, Any]]:
    """Yield the parsed document, and convert errors in the caller's block to ValueError."""
    try:
        document, expected = json.loads(text), f"bothworlds.{format_name}"
        if not isinstance(document, dict) or document.get("format") != expected:
            raise ValueError(f"its format is not {expected!r}")
        if document["version"] not in range(1, VERSION + 1):
            raise ValueError(
                f"it has version {document['version']!r}, and this release reads versions 1 to "
                f"{VERSION}; upgrade bothworlds"
            )
        yield migrate_document(document) if document["version"] == 1 else document
    except KeyError as error:
        raise ValueError(f"cannot load the saved {format_name}: it lacks {error}") from None
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError(f"cannot load the saved {format_name}: {error}") from None
