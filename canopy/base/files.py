"""The steps by which an output file appears whole or not at all: a draft, a sync and a rename."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from canopy.base.errors import CanopyError


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise `CanopyError` now if `atomic_write(path)` would fail after the work is done."""
    with draft_of(path):
        pass


@contextlib.contextmanager
def synced(draft: Path) -> Iterator[BinaryIO]:
    with draft.open("r+b") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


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
