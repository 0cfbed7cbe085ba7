"""numba's cache on disk, made safe for a full disk, a damaged file and racing processes."""

# ruff: noqa: SLF001  numba has no public way to reach its cache

import contextlib
import functools
import hashlib
import pickle
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

_SEAL_BYTES = hashlib.sha256().digest_size


def enable_cache(dispatcher: Any, sources: Collection[str]) -> None:
    """Keep what `dispatcher` compiles for later processes, until one of `sources` changes."""
    # There may be no directory to write to; and with NUMBA_DISABLE_JIT, no dispatcher.
    with contextlib.suppress(RuntimeError, AttributeError, OSError):
        stamp = [zlib.crc32(Path(source).read_bytes()) for source in sorted(sources)]
        dispatcher.enable_caching()
        cache = dispatcher._cache
        cache._cache_file = _CheckedFiles(cache._cache_file, stamp)
        cache.load_overload = functools.partial(_load_only, cache._load_overload)


def _load_only(load: Any, signature: Any, context: Any) -> Any:
    """numba would first import all that it needs to compile, SciPy too. Cached code needs none."""
    try:
        from numba.core.runtime import rtsys

        rtsys.initialize(context)
        return load(signature, context)
    except Exception:  # it is compiled again
        return None


class _CheckedFiles:
    """numba's index and data files, each sealed with a digest. Any fault is a miss.

    Nothing is unpickled before its seal has been checked: damaged code would crash the process.

    Each key is stored with its code, since numba numbers a function's files with no lock. When two
    processes compile it at once, for other types or processors, the index of one may lead to the
    code of the other.
    """

    def __init__(self, files: Any, stamp: object) -> None:
        self._files = files
        self._stamp = repr((stamp, files._version)).encode()

    def load(self, key: object) -> Any:
        with contextlib.suppress(Exception):
            stored_key, code = self._read(self._files._data_path(self._index()[key]))
            if stored_key == key:
                return code
        return None

    def save(self, key: object, code: object) -> None:
        with contextlib.suppress(Exception):
            index = self._index()
            name = index.setdefault(key, self._files._data_name(len(index) + 1))
            self._write(self._files._data_path(name), (key, code))
            self._write(self._files._index_path, index)

    def flush(self) -> None:
        with contextlib.suppress(OSError):
            self._write(self._files._index_path, {})

    def _index(self) -> dict[object, str]:
        try:
            return dict(self._read(self._files._index_path))
        except Exception:
            return {}

    def _read(self, path: str) -> Any:
        stored = Path(path).read_bytes()
        data, seal = stored[:-_SEAL_BYTES], stored[-_SEAL_BYTES:]
        if seal != self._seal(data):
            raise ValueError(f"{path} is damaged, or was made from other sources.")
        return pickle.loads(data)

    def _write(self, path: str, value: object) -> None:
        data = self._files._dump(value)
        with self._files._open_for_write(path) as file:
            file.write(data + self._seal(data))

    def _seal(self, data: bytes) -> bytes:
        return hashlib.sha256(self._stamp + data).digest()
