"""A sweep of a grid begins at the end where the last one stopped, which is still in the cache."""

import weakref

import numpy as np
from numpy.typing import NDArray

from canopy.lattice.domain import Domain

_STRETCHES = 16  # of a sweep that goes backwards; each is gone through forwards, as prefetches are
_FEWEST_BYTES = 1 << 17  # in a stretch


class Heading:
    """Which way the last large sweep of a grid went. It changes no result."""

    __slots__ = ("is_backwards",)

    def __init__(self) -> None:
        self.is_backwards = True


_headings: weakref.WeakKeyDictionary[Domain, Heading] = weakref.WeakKeyDictionary()


def heading_of(domain: Domain) -> Heading:
    return _headings.setdefault(domain, Heading())


def backwards(chunks: int, nbytes: int, workers: int) -> NDArray[np.int32]:
    """An order of the chunks, in which each worker keeps its share."""
    forwards = np.arange(chunks)
    stretch = max(1, chunks // _STRETCHES, chunks * _FEWEST_BYTES // nbytes)
    return np.lexsort((-(forwards // stretch), forwards * workers // chunks)).astype(np.int32)
