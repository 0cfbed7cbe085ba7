"""The CRC-32 of a whole from those of its parts, which Python's `zlib` does not offer.

crc(A + B) = shift(crc(A), len(B)) ^ crc(B), where a shift is linear in the bits of the CRC.
"""

import functools
import zlib

import numpy as np
from numpy.typing import ArrayLike, NDArray

Words = NDArray[np.uint32]


def combined(crcs: ArrayLike, bytes_after: ArrayLike) -> int:
    """What parts add to the whole's CRC, given the bytes after each. Such sums combine by XOR."""
    words, distances = np.array(crcs, np.uint32), np.asarray(bytes_after, np.int64)
    for bit in range(int(distances.max(initial=0)).bit_length()):
        chosen = distances >> bit & 1 == 1
        words[chosen] = _apply(_shift(bit), words[chosen])
    return int(np.bitwise_xor.reduce(words))


@functools.cache
def _shift(bit: int) -> Words:
    """The shift past 2**bit bytes, as a table for each of a word's four bytes."""
    if bit:
        return _apply(_shift(bit - 1), _shift(bit - 1))
    shifted = [[zlib.crc32(b"\0", x << 8 * byte) for x in range(256)] for byte in range(4)]
    return np.array(shifted, np.uint32) ^ np.uint32(zlib.crc32(b"\0"))


def _apply(tables: Words, words: Words) -> Words:
    parts = (table[words >> 8 * byte & 255] for byte, table in enumerate(tables))
    return np.asarray(functools.reduce(np.bitwise_xor, parts))
