"""Output files that appear whole or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Protocol

from canopy.base.errors import CanopyError

if TYPE_CHECKING:
    from canopy.ranks.world import World


class _Job(Protocol):
    @property
    def _world(self) -> "World": ...


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str], job: _Job | None = None) -> Iterator[BinaryIO]:
    """Open a binary file that replaces `path` only when the `with` block ends without an error.

    With a `job`, all of its ranks open the one file, and each seeks to its own part.
    """
    if job is not None and job._world.size > 1:
        yield from _shared_write(path, job._world)
        return
    with _draft_of(path) as (draft, target):
        with _synced(draft, "x+b") as file:
            yield file
        _publish(draft, target)


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise `CanopyError` now if `atomic_write(path)` would fail after the work is done."""
    with _draft_of(path) as (draft, _):
        draft.touch(exist_ok=False)


def _shared_write(path: str | os.PathLike[str], world: "World") -> Iterator[BinaryIO]:
    call, draft, target = "atomic_write()", Path(), Path()
    with contextlib.ExitStack() as stack:
        with world.together(call):
            if world.rank == 0:
                draft, target = stack.enter_context(_draft_of(path))
                with _explained(path):
                    draft.touch(exist_ok=False)
        draft = world.gather(call, draft)[0]
        with world.together(call), _explained(path), _synced(draft, "r+b") as file:
            yield file
        with world.together(call), _explained(path):
            if world.rank == 0:
                _publish(draft, target)


@contextlib.contextmanager
def _synced(draft: Path, mode: str) -> Iterator[BinaryIO]:
    with draft.open(mode) as file:
        yield file  # type: ignore[misc]
        file.flush()
        os.fsync(file.fileno())


def _publish(draft: Path, target: Path) -> None:
    if target.exists():
        shutil.copymode(target, draft)
    draft.replace(target)


@contextlib.contextmanager
def _explained(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CanopyError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextlib.contextmanager
def _draft_of(path: str | os.PathLike[str]) -> Iterator[tuple[Path, Path]]:
    with _explained(path):
        target = Path(os.path.realpath(path))
        if target.exists() and not target.is_file():
            raise CanopyError(f"Cannot write {path}: it is a directory or a device, not a file.")
        # A name has at most 255 bytes, and a character up to four.
        draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")
        try:
            yield draft, target
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()
