"""The on-disk cache of machine code: one checksummed file for each compiled function.

A file that is missing, damaged or unreadable is a cache miss, and one that cannot be written is
skipped. File names depend on content alone, so several installations can share a directory.
"""

import contextlib
import hashlib
import pickle
import sys
import uuid
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

CHECKSUM_BYTES = hashlib.sha256().digest_size


def compute_digest(value: Any) -> str:
    """Return a short hash of `repr(value)`."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def list_cache_directories() -> list[Path]:
    """Return the directories to try, in order. `NUMBA_CACHE_DIR` replaces the defaults."""
    if configured := numba.config.CACHE_DIR:
        return [Path(configured, "bothworlds")]
    return [Path(__file__).with_name("__pycache__"), Path(user_cache_dir("bothworlds", False))]


class DiskCache(NullCache):
    """Numba's cache interface, for one function whose `name` determines its code and signature."""

    def __init__(self, name: str) -> None:
        self.name = name

    def load_overload(self, signature: Any, context: Any) -> Any:
        for path in self._list_paths(context):
            with contextlib.suppress(OSError):
                content = path.read_bytes()
                checksum, payload = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # the code holds addresses of this process
            return
        payload = dumps(result._reduce())
        for path in self._list_paths(result.target_context):
            temporary = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                temporary.write_bytes(hashlib.sha256(payload).digest() + payload)
                temporary.replace(path)
                return
            except OSError:
                with contextlib.suppress(OSError):
                    temporary.unlink()

    def _list_paths(self, context: Any) -> list[Path]:
        platform = context.codegen().magic_tuple(), numba.__version__, sys.version
        file_name = f"{self.name}-{compute_digest(platform)}.nbc"
        return [directory / file_name for directory in list_cache_directories()]
