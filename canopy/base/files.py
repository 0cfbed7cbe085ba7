"""The steps by which an output file appears whole or not at all: a draft, a sync and a rename."""

import contextlib
import errno
import io
import os
import resource
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from canopy.base.errors import CanopyError

_PROBE_BYTES = 4096


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise `CanopyError` now if `atomic_write(path)` would fail after the work is done."""
    with draft_of(path):
        pass


@contextlib.contextmanager
def synced(draft: Path) -> Iterator[BinaryIO]:
    """The draft, open. The block ends well only if all that was written is on the disk."""
    with draft.open("r+b", buffering=0) as own:  # a writer may close the file that it is given
        raw = _Watched(draft, "r+")
        file = io.BufferedRandom(raw)
        try:
            yield file
            file.close()
        finally:
            with contextlib.suppress(OSError):
                file.close()
        if raw.failure is not None:
            raise raw.failure
        os.fsync(own.fileno())
        size = os.fstat(own.fileno()).st_size
    if raw.is_lent or size > raw.written:
        _check_could_grow(draft, size)


class _Watched(io.FileIO):
    """A file that writes all or raises, and remembers a failure that the writer may ignore."""

    failure: OSError | None = None
    is_lent = False  # whether a writer has the descriptor, and so can go past `write`
    written = 0

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = self.failure or error
            raise
        self.written += len(whole)
        return len(whole)

    def fileno(self) -> int:
        self.is_lent = True
        return super().fileno()


def _check_could_grow(draft: Path, size: int) -> None:
    """Pillow and NumPy can lose the end of a short write unawares. What cut it short remains."""
    most = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    most = size + _PROBE_BYTES if most == resource.RLIM_INFINITY else most
    if size >= most:
        raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
    with tempfile.TemporaryFile(dir=draft.parent) as probe:
        probe.write(os.urandom(min(_PROBE_BYTES, most)))  # zeros might be stored as a hole
        probe.flush()
        os.fsync(probe.fileno())


def publish(draft: Path, target: Path) -> None:
    if target.exists():
        shutil.copymode(target, draft)
    draft.replace(target)


@contextlib.contextmanager
def explained(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CanopyError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextlib.contextmanager
def draft_of(path: str | os.PathLike[str]) -> Iterator[tuple[Path, Path]]:
    """A new empty file, which goes unless it is published; and the file that it is to replace."""
    with explained(path):
        target = Path(os.path.realpath(path))
        if target.exists() and not target.is_file():
            raise CanopyError(f"Cannot write {path}: it is a directory or a device, not a file.")
        # A name has at most 255 bytes, and a character up to four.
        draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")
        try:
            draft.touch(exist_ok=False)
            yield draft, target
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()
