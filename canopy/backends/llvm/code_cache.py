"""Machine code on disk, named by a digest of all that it was made from.

Any fault is a miss: a cache must never be the reason that a run fails.
"""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

MOST_FILES = 2048

_DIGEST_BYTES = hashlib.sha256().digest_size
_CHECK_EVERY = 64  # files written, on average; counting them takes a while


def cached(source: str, build: Callable[[], bytes]) -> bytes:
    """What `build` gives, or gave for the same `source` before."""
    folder, key = _folder(), hashlib.sha256(source.encode()).digest()
    if folder is None:
        return build()
    path = folder / f"{key.hex()}.o"
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        code = stored[_DIGEST_BYTES:]
        if stored[:_DIGEST_BYTES] == _seal(key, code):
            return code
    code = build()
    with contextlib.suppress(OSError):
        _store(path, _seal(key, code) + code)
        if key[0] % _CHECK_EVERY == 0:
            _drop_the_oldest(folder)
    return code


def _folder() -> Path | None:
    try:
        home = os.environ.get("XDG_CACHE_HOME", "")
        folder = (Path(home) if os.path.isabs(home) else Path.home() / ".cache") / "canopy"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError):
        return None
    # What lies here gets run, so nobody else may be able to write to it.
    return folder if status.st_uid == os.geteuid() and not status.st_mode & 0o022 else None


def _seal(key: bytes, code: bytes) -> bytes:
    return hashlib.sha256(key + code).digest()


def _store(path: Path, data: bytes) -> None:
    """Whole, but with no wait for the disk: the seal shows any damage."""
    descriptor, draft = tempfile.mkstemp(".o", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _drop_the_oldest(folder: Path) -> None:
    for path in sorted(folder.glob("*.o"), key=lambda path: path.stat().st_mtime)[:-MOST_FILES]:
        path.unlink(missing_ok=True)
