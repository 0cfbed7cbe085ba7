"""Shorten a long array before it is hashed: `hashlib` alone would take as long as a simulation."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .jit import bare_jit

_LANES = 16
_SHORT_BYTES = 2**17
_ODD = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


def folded(array: NDArray[Any]) -> NDArray[Any]:
    """Unequal contiguous arrays of one size give unequal results, but for a chance of 2⁻⁶⁴."""
    if array.nbytes < _SHORT_BYTES:
        return array
    data = array.view(np.uint8)
    rows, rest = np.split(data, [len(data) - len(data) % (8 * _LANES)])
    lanes = np.zeros(_LANES, np.uint64)
    _fold(rows.view(np.uint64), lanes)
    return np.append(lanes.view(np.uint8), rest)


@bare_jit
def _fold(words: NDArray[np.uint64], lanes: NDArray[np.uint64]) -> None:
    """No step loses a bit. Each multiplies twice, or the next word could undo a change of sign."""
    for row in range(len(words) // _LANES):
        for lane in range(_LANES):
            mixed = (lanes[lane] ^ words[row * _LANES + lane]) * _ODD
            mixed = (mixed ^ mixed >> _HALF) * _ODD
            lanes[lane] = mixed ^ mixed >> _HALF
