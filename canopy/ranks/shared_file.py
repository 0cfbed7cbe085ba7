"""One file from the parts of all ranks, in a way that needs no locks.

An NFS client widens a write to whole pages, so two hosts that write into one page undo each other's
work. Here the ranks send their bytes to the one rank that owns each stripe of whole pages, as in
two-phase collective I/O. A rank holds only a few stripes at a time.
"""

import contextlib
import errno
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from canopy.base import files
from canopy.ranks.own_part import OwnPart, does_not_read_back
from canopy.ranks.world import World

STRIPE_BYTES = 2 << 20  # a huge page, which is the most that a kernel caches as one

_MOST_WRITERS = 64
_LINE_WORDS = 8  # of 64 bits; a line that is all zero does not travel
_CALL = "atomic_write()"


class _Lines(NamedTuple):
    """What one rank has of one stripe."""

    places: NDArray[np.intp]
    words: NDArray[np.uint64]


@contextlib.contextmanager
def shared(world: World, path: str | os.PathLike[str], draft: Path) -> Iterator[BinaryIO]:
    """As `files.synced` on all ranks: the block ends well only if the whole draft reads back."""

    @contextlib.contextmanager
    def together() -> Iterator[None]:
        with world.together(_CALL), files.explained(path):
            yield

    stack = contextlib.ExitStack()
    try:
        with together():
            if not draft.exists():
                raise OSError(errno.ENOENT, "the ranks do not all see its folder")
        with together():
            part = OwnPart(draft, STRIPE_BYTES, stack)
            yield cast(BinaryIO, part)
            own_size = part.checked_size()
        size = max(world.meet(_CALL, own_size)[0])
        crcs: dict[int, int] = {}  # by where each of this rank's stripes starts
        with together():
            file = stack.enter_context(files.synced(draft))
        for stripes in _rounds(size, world.size):
            with together():
                given = [None if x is None else _lines(part.stripe(x)) for x in stripes]
            got = world.deal(_CALL, given)
            with together():
                if (stripe := stripes[world.rank]) is not None:
                    start = stripe * STRIPE_BYTES
                    data = _merged(got, start)[: size - start].data
                    file.seek(start)
                    file.write(data)
                    crcs[start] = zlib.crc32(data)
        with together():
            stack.close()
        with together():
            _verify(draft, size, crcs)
    finally:
        with contextlib.suppress(OSError):  # an error that all ranks have is on its way
            stack.close()


def _rounds(size: int, ranks: int) -> Iterator[list[int | None]]:
    """For each round, the stripe that each rank writes. A writer's stripes follow each other."""
    count, writers = -(-size // STRIPE_BYTES), min(ranks, _MOST_WRITERS)
    each = -(-count // writers)
    for turn in range(each):
        stripes: list[int | None] = [None] * ranks
        for writer, stripe in enumerate(range(turn, count, each)):
            stripes[writer * ranks // writers] = stripe
        yield stripes


def _lines(image: NDArray[np.uint8] | None) -> _Lines | None:
    if image is None:
        return None
    words = image.view(np.uint64).reshape(-1, _LINE_WORDS)
    places = np.flatnonzero(words.any(axis=1))
    return _Lines(places, words[places])


def _merged(parts: list[_Lines | None], start: int) -> NDArray[np.uint8]:
    """A stripe from all ranks' parts, each of which is zero where another has written."""
    image = np.zeros(STRIPE_BYTES, np.uint8)
    lines = image.reshape(-1, 8 * _LINE_WORDS)
    for rank, part in enumerate(parts):
        if part is None:
            continue
        old, new = lines[part.places], part.words.view(np.uint8)
        clashes = (old != new) & (old != 0) & (new != 0)
        if clashes.any():
            line, byte = np.argwhere(clashes)[0]
            place = start + part.places[line] * lines.shape[1] + byte
            cause = f"rank {rank} and another write different values to byte {place}"
            raise OSError(errno.EINVAL, f"{cause}.\nEach rank must seek to a part of its own")
        lines[part.places] = old | new
    return image


def _verify(draft: Path, size: int, crcs: dict[int, int]) -> None:
    """All ranks have closed the draft, so what is read now is what will be published."""
    with draft.open("rb") as file:
        if hasattr(os, "posix_fadvise"):  # read the disk or the server, and not this host's cache
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        if crcs and os.fstat(file.fileno()).st_size != size:
            raise does_not_read_back()
        for start, crc in crcs.items():
            file.seek(start)
            if zlib.crc32(file.read(STRIPE_BYTES)) != crc:
                raise does_not_read_back()
