"""Zeroed, aligned memory for fields, on huge pages where the system has them."""

import contextlib
import functools
import gc
import itertools
import math
import mmap
import os
import resource
import sys
import weakref
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from canopy.base import control_groups
from canopy.base.errors import CanopyError
from canopy.ranks import joining

CACHE_LINE = 64
HUGE_PAGE = 2 << 20
OR_PREDICT = " A stencil can also be timed without its values: --predict."
_PREDICT = f"Use a smaller lattice.{OR_PREDICT}"
# What the first sweep maps as it loads each, with its threads and temporaries.
_LIBRARY_BYTES = {"llvmlite.binding": 150 << 20, "numba": 138 << 20}
_STATUS = Path("/proc/self/statm")
_turn = itertools.count()
_held: weakref.WeakKeyDictionary[mmap.mmap, int] = weakref.WeakKeyDictionary()


def allocate(nbytes: int, room: int = 0) -> NDArray[np.uint8]:
    """`room` is more memory at the end, which may well stay untouched and so cost nothing.

    The cache line before the start may be read too.
    """
    raw = _untouched(nbytes, room)
    if joining.world().size > 1:  # or the page faults would count as a sweep's measured time
        raw[: nbytes : mmap.PAGESIZE] = 0
    return raw


def _untouched(nbytes: int, room: int) -> NDArray[np.uint8]:
    size = nbytes + room
    if nbytes < HUGE_PAGE:
        raw = np.zeros(size + 2 * CACHE_LINE, np.uint8)
        return raw[CACHE_LINE + -raw.ctypes.data % CACHE_LINE :][:size]
    check_room(nbytes, "The fields and their spare copies")
    try:
        pages = mmap.mmap(-1, size + 2 * HUGE_PAGE, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    except OSError as error:
        message = f"No memory is left for a field of {_size(nbytes)}.\n{_PREDICT}"
        raise CanopyError(message) from error
    _held[pages] = nbytes
    with contextlib.suppress(AttributeError, OSError):
        pages.madvise(mmap.MADV_HUGEPAGE)
    raw = np.frombuffer(pages, np.uint8)
    # Fields that all began on a page boundary would fight for the same cache sets.
    stagger = (1 + next(_turn) % 16) * 67 * CACHE_LINE
    return raw[-raw.ctypes.data % HUGE_PAGE + stagger :][:size]


def check_memory(nbytes: int, what: str, remedy: str = "Use a smaller problem.") -> None:
    """Raise `CanopyError` now unless `nbytes` more fit beside the fields that this process holds.

    `what` begins the message, and `remedy` ends it.
    """
    if nbytes + _held_bytes() <= limit()[0] and nbytes <= _left_by_ulimit():
        return
    gc.collect()  # the fields of a dropped job wait in cycles
    check_fits(nbytes + _held_bytes(), what, remedy)
    if nbytes > (left := _left_by_ulimit()):
        raise CanopyError(
            f"{what} would need {_size(nbytes + _held_bytes())}, but ulimit leaves "
            f"{_size(int(left) + _held_bytes())} beside Python and its libraries.\n{remedy}"
        )


def check_room(nbytes: int, what: str) -> None:
    """`check_memory` for values, which a prediction would not hold."""
    check_memory(nbytes, what, _PREDICT)


def check_fits(nbytes: int, what: str, remedy: str = "Use a smaller lattice.") -> None:
    """Refuse at once what would only fill the host's memory and then be killed."""
    most, whose = limit()
    if nbytes > most:
        raise CanopyError(
            f"{what} would need {_size(nbytes)}, but {whose} {_size(most)} of memory.\n{remedy}"
        )


@functools.cache
def limit() -> tuple[int, str]:
    """The most bytes that this process may hold, and who says so."""
    ulimits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    world = joining.world()
    host = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(
        [
            _share(host, world.sharing_memory, "on", "this host"),
            *(
                _share(most, world.sharing_group(group), "in", "this container or batch job")
                for group, most in control_groups.memory_limits().items()
            ),
            *((most, "ulimit allows") for most in ulimits if most != resource.RLIM_INFINITY),
        ]
    )


def _held_bytes() -> int:
    return sum(_held.get(pages, 0) for ref in _held.keyrefs() if (pages := ref()) is not None)


def _left_by_ulimit() -> float:
    """`ulimit -v` counts all that is mapped, and a library that finds no room aborts."""
    most = resource.getrlimit(resource.RLIMIT_AS)[0]
    if most == resource.RLIM_INFINITY or not _STATUS.exists():
        return math.inf
    mapped = int(_STATUS.read_text().split()[0]) * mmap.PAGESIZE
    reserved = sum(nbytes for name, nbytes in _LIBRARY_BYTES.items() if name not in sys.modules)
    return max(HUGE_PAGE, most - mapped - reserved)  # what is smaller may as well be tried


def _share(nbytes: int, ranks: int, preposition: str, place: str) -> tuple[int, str]:
    whose = place if ranks == 1 else f"each of the {ranks} ranks {preposition} {place}"
    return nbytes // ranks, f"{whose} has"


def _size(nbytes: int) -> str:
    if nbytes < 1 << 30:
        return f"{nbytes / 2**20:,.0f} MiB"
    return f"{nbytes / 2**30:,.1f} GiB" if nbytes < 1 << 70 else "over a trillion GiB"
