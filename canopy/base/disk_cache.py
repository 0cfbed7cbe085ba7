"""What took long to make, kept on disk under a digest of all that it was made from.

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
    data = load(source)
    if data is None:
        store(source, data := build())
    return data


def load(source: str) -> bytes | None:
    """What was last stored for `source`, if it is still whole."""
    folder, key = _folder(), _key(source)
    if folder is not None:
        with contextlib.suppress(OSError):
            stored = (folder / f"{key.hex()}.o").read_bytes()
            data = stored[_DIGEST_BYTES:]
            if stored[:_DIGEST_BYTES] == _seal(key, data):
                return data
    return None


def store(source: str, data: bytes) -> None:
    folder, key = _folder(), _key(source)
    if folder is not None:
        with contextlib.suppress(OSError):
            _write(folder / f"{key.hex()}.o", _seal(key, data) + data)
            if key[0] % _CHECK_EVERY == 0:
                _drop_the_oldest(folder)


def _key(source: str) -> bytes:
    return hashlib.sha256(source.encode()).digest()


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


def _seal(key: bytes, data: bytes) -> bytes:
    return hashlib.sha256(key + data).digest()


def _write(path: Path, data: bytes) -> None:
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
