"""The memory through which a rank's messages pass. One exchange is under way at a time."""

import numpy as np
from numpy.typing import NDArray

from canopy.lattice import memory

_MANY_PAGES = 1 << 16  # bytes


class MessageRoom:
    """One buffer for what is sent and what is received, which grows to the largest exchange.

    Long messages get huge pages, as MPI pins each page that it copies from another process.
    """

    def __init__(self) -> None:
        self._raw = memory.allocate(0)

    def split(self, sent: int, received: int) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """Room for so many bytes of each."""
        middle = sent + -sent % memory.CACHE_LINE
        if (end := middle + received) > len(self._raw):
            self._raw = memory.allocate(end if end < _MANY_PAGES else max(end, memory.HUGE_PAGE))
        return self._raw[:sent], self._raw[middle:end]
