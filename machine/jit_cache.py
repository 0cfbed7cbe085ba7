"""numba's cache on disk, made safe for a full disk, a damaged file and racing processes."""

# ruff: noqa: SLF001  numba has no public way to reach its cache

import contextlib
import functools
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any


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
    """Stores each key with its code, and takes any fault for a miss.

    numba numbers a function's files with no lock. So when two processes compile it at once, for
    other types or processors, the index of one may lead to the code of the other.
    """

    def __init__(self, files: Any, stamp: object) -> None:
        self._files, self._stamp = files, stamp

    def load(self, key: object) -> Any:
        try:
            stored = self._files.load(key)
            return stored[1] if stored and stored[0] == (key, self._stamp) else None
        except Exception:  # a damaged file fails in many ways
            self.flush()
            return None

    def save(self, key: object, code: object) -> None:
        with contextlib.suppress(Exception):
            self._files.save(key, ((key, self._stamp), code))

    def flush(self) -> None:
        with contextlib.suppress(OSError):
            self._files.flush()
