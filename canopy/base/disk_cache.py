"""What took long to make, kept on disk under a digest of all that it was made from.

Any fault is a miss: a cache must never be the reason that a run fails.
"""

import contextlib
import functools
import hashlib
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from _canopy import ROOT

MOST_FILES = 2048

_DIGEST_BYTES = hashlib.sha256().digest_size
_CHECK_EVERY = 64  # files written, on average; counting them takes a while
_IMPORTED = time.time()


@functools.cache
def software() -> str | None:
    """A digest of Canopy's source, of Python and NumPy, and of the processor as NumPy uses it.

    None if the source has been edited under this process, which may be running either version.
    """
    build = np.show_config(mode="dicts").get("SIMD Extensions")
    digest = hashlib.sha256(repr((sys.version, os.uname().machine, np.__version__, build)).encode())
    walks = (os.walk(ROOT / package) for package in ("canopy", "machine"))
    files = (
        f"{at}/{x}" for walk in walks for at, _, names in walk for x in names if x[-3:] == ".py"
    )
    try:
        for path in sorted(files):
            with open(path, "rb", buffering=0) as file:
                text = file.read()
                if _IMPORTED < os.fstat(file.fileno()).st_ctime <= time.time():
                    return None
            digest.update(f"{path.removeprefix(str(ROOT))} {len(text)}".encode() + text)
    except OSError:
        return None
    return digest.hexdigest()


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
