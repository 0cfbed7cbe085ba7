"""Zeroed, aligned memory for fields, on huge pages where the system has them."""

import contextlib
import functools
import gc
import itertools
import mmap
import os
import resource
import weakref

import numpy as np
from numpy.typing import NDArray

from canopy.base import control_groups
from canopy.base.errors import CanopyError
from canopy.ranks import joining

CACHE_LINE = 64
_HUGE_PAGE = 2 << 20
_PREDICT = "Use a smaller lattice. A stencil can also be timed without its values: --predict."
_turn = itertools.count()
_held: weakref.WeakKeyDictionary[mmap.mmap, int] = weakref.WeakKeyDictionary()


def allocate(nbytes: int, room: int = 0) -> NDArray[np.uint8]:
    """`room` is more memory at the end, which may well stay untouched and so cost nothing."""
    size = nbytes + room
    if nbytes < _HUGE_PAGE:
        raw = np.zeros(size + CACHE_LINE, np.uint8)
        return raw[-raw.ctypes.data % CACHE_LINE :][:size]
    check_room(nbytes, "The fields and their spare copies")
    try:
        pages = mmap.mmap(-1, size + 2 * _HUGE_PAGE, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    except OSError as error:
        message = f"No memory is left for a field of {_size(nbytes)}.\n{_PREDICT}"
        raise CanopyError(message) from error
    _held[pages] = nbytes
    with contextlib.suppress(AttributeError, OSError):
        pages.madvise(mmap.MADV_HUGEPAGE)
    raw = np.frombuffer(pages, np.uint8)
    # Fields that all began on a page boundary would fight for the same cache sets.
    stagger = next(_turn) % 16 * 67 * CACHE_LINE
    return raw[-raw.ctypes.data % _HUGE_PAGE + stagger :][:size]


def check_room(nbytes: int, what: str) -> None:
    """As `check_fits`, beside all the fields that this process holds."""
    if nbytes + sum(_held.values()) > limit()[0]:
        gc.collect()  # the fields of a dropped job wait in cycles
        check_fits(nbytes + sum(_held.values()), what, _PREDICT)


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


def _share(nbytes: int, ranks: int, preposition: str, place: str) -> tuple[int, str]:
    whose = place if ranks == 1 else f"each of the {ranks} ranks {preposition} {place}"
    return nbytes // ranks, f"{whose} has"


def _size(nbytes: int) -> str:
    if nbytes < 1 << 30:
        return f"{nbytes / 2**20:,.0f} MiB"
    return f"{nbytes / 2**30:,.1f} GiB" if nbytes < 1 << 70 else "over a trillion GiB"
