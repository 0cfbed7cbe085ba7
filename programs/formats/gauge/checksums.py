"""The formats' checksums. Each is put together from those of parts of the links, in any order."""

import abc
import dataclasses
import functools
import operator
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from programs.formats.gauge.sites import Indices
from programs.formats.gauge.storage import Slab

WORD_MASK = 0xFFFFFFFF
ROTATION_PERIODS = (29, 31)


@dataclasses.dataclass(frozen=True)
class Method(abc.ABC):
    """A format's way to sum its links. By default a sum is two words, and parts combine by XOR."""

    byte_order: str = ">"

    @abc.abstractmethod
    def of(self, numbers: Indices, slab: Slab) -> int:
        """The part of the sites that have these `numbers` in the file."""

    def combined(self, parts: Iterable[int]) -> int:
        return functools.reduce(operator.xor, parts, 0)

    def text(self, checksum: int) -> str:
        return f"{checksum >> 32:08x} {checksum & WORD_MASK:08x}"


class Nersc(Method):
    """The sum of all 32-bit words."""

    def of(self, numbers: Indices, slab: Slab) -> int:
        return int(slab.view(f"{self.byte_order}u4").sum(dtype=np.uint32))

    def combined(self, parts: Iterable[int]) -> int:
        return sum(parts) & WORD_MASK

    def text(self, checksum: int) -> str:
        return f"{checksum:08x}"


class Milc(Method):
    """The rotated sums of all 32-bit words. The sites of a part must be consecutive."""

    def of(self, numbers: Indices, slab: Slab) -> int:
        words = slab.view(f"{self.byte_order}u4")
        # Words a whole cycle apart rotate alike, so they are combined first and rotated once.
        cycle = ROTATION_PERIODS[0] * ROTATION_PERIODS[1]
        phase = int(numbers[0]) * words.shape[1] % cycle
        aligned = np.pad(words.ravel(), (phase, -(phase + words.size) % cycle))
        return _rotated_sums(np.arange(cycle), np.bitwise_xor.reduce(aligned.reshape(-1, cycle)))


class Scidac(Method):
    """The rotated sums of each site's CRC-32."""

    def of(self, numbers: Indices, slab: Slab) -> int:
        return _rotated_sums(numbers, np.fromiter(map(zlib.crc32, slab), np.uint32, len(slab)))


def _rotated_sums(numbers: Indices, words: NDArray[Any]) -> int:
    """The XOR of all words, with word i rotated left by i mod 29; then likewise with 31."""
    sums = 0
    for period in ROTATION_PERIODS:
        shifted = words.astype(np.uint64) << (numbers % period).astype(np.uint64)
        total = int(np.bitwise_xor.reduce(shifted))
        sums = sums << 32 | (total ^ total >> 32) & WORD_MASK
    return sums
