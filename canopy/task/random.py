"""Counter-based random numbers: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, SC11).

Each number that a site draws is one Philox block. The key is the seed, and the counter is made of
the site's count of draws, its C-order index and the epoch. This stream must never change.
"""

import math
import operator
from typing import Any

import numpy as np

from canopy.base.errors import CanopyError

MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
ROUNDS = 10
WORD = 0xFFFFFFFF
MAX_SEED = (1 << 64) - 1
MAX_EPOCH = (1 << 48) - 1
NO_SITE = (1 << 48) - 1  # the index of a job's own draws

Key = tuple[Any, Any]


def philox(counter: tuple[Any, ...], key: Key) -> tuple[Any, ...]:
    """Four 32-bit words. The inputs are ints, or anything that computes like uint64."""
    return rounds(counter, round_keys(key))


def rounds(counter: tuple[Any, ...], keys: list[Key]) -> tuple[Any, ...]:
    a, b, c, d = counter
    for key0, key1 in keys:
        first, second = a * MULTIPLIERS[0], c * MULTIPLIERS[1]
        a, b, c, d = (
            (second >> 32) ^ (b ^ key0),
            second & WORD,
            (first >> 32) ^ (d ^ key1),
            first & WORD,
        )
    return a, b, c, d


def round_keys(key: Key) -> list[Key]:
    keys = [key]
    while len(keys) < ROUNDS:
        key0, key1 = keys[-1]
        keys.append(((key0 + KEY_STEPS[0]) & WORD, (key1 + KEY_STEPS[1]) & WORD))
    return keys


def key_of(seed: Any) -> Key:
    return seed & WORD, seed >> 32


def counter_of(epoch: Any, site: Any, draw: Any) -> tuple[Any, ...]:
    return draw & WORD, site & WORD, epoch & WORD, (site >> 32) | ((epoch >> 32) << 16)


def block(seed: Any, epoch: Any, site: Any, draw: Any) -> tuple[Any, ...]:
    return philox(counter_of(epoch, site, draw), key_of(seed))


def fraction_bits(high: Any, low: Any, dtype: np.dtype[Any]) -> tuple[Any, float]:
    """An integer `k` and a scale such that `(k + 0.5) * scale` is exact, and inside (0, 1)."""
    if dtype == np.float32:
        return high >> 9, 2.0**-23
    return (high << 20) | (low >> 12), 2.0**-52


def uniform(words: tuple[Any, ...], half: int, dtype: np.dtype[Any]) -> Any:
    """A number in (0, 1) from the first or the second half of each block."""
    high, low = (np.asarray(word, np.uint64) for word in words[2 * half : 2 * half + 2])
    bits, scale = fraction_bits(high, low, dtype)
    return (bits.astype(dtype) + 0.5) * scale


def draw_shape(shape: Any) -> tuple[int, ...]:
    try:
        extents = tuple(map(operator.index, shape if isinstance(shape, tuple | list) else [shape]))
    except TypeError:
        extents = (-1,)
    if any(extent < 0 for extent in extents):
        raise CanopyError(f"The shape of a draw must be whole numbers, not {shape!r}.")
    return extents


def draw(
    normal: bool, seed: int, epoch: int, site: int, first: int, count: int, dtype: np.dtype[Any]
) -> Any:
    """The numbers `first` to `first + count` of one site, as a flat array."""
    if count > 8:
        words = block(seed, epoch, site, np.arange(first, first + count, dtype=np.uint64))
    else:  # plain ints beat NumPy's overhead
        keys = round_keys(key_of(seed))
        blocks = [rounds(counter_of(epoch, site, n), keys) for n in range(first, first + count)]
        words = tuple(np.array(blocks, np.uint64).reshape(count, 4).T)
    if normal:
        return box_muller(uniform(words, 0, dtype), uniform(words, 1, dtype))
    return uniform(words, 0, dtype)


def box_muller(first: Any, second: Any) -> Any:
    return np.sqrt(-2 * np.log(first)) * np.cos(2 * math.pi * second)
