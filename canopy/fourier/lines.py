"""The transform of lines that lie whole in one array: its values, its flops and its factors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from canopy.lattice.box import Ints

PRODUCT_FLOPS = 6
_LARGEST_RADIX = 11  # for which the library has a butterfly


def transformed(
    array: NDArray[Any], axes: Sequence[int] = (-1,), inverse: bool = False
) -> NDArray[Any]:
    """It may overwrite `array`. One worker, since others would group the lines differently."""
    if not (array.size and axes):
        return array
    transform = scipy.fft.ifftn if inverse else scipy.fft.fftn
    return np.asarray(transform(array, axes=axes, overwrite_x=True, workers=1))


def flops(length: int) -> float:
    """5 n log₂ n for one line. A large prime factor counts as Bluestein's convolution."""
    total = 0.0
    for prime in _prime_factors(length):
        each = 5 * prime * math.log2(prime)
        if prime > _LARGEST_RADIX:
            padded = quick_length(2 * prime - 1)
            each = 2 * flops(padded) + PRODUCT_FLOPS * (padded + 2 * prime)
        total += length // prime * each
    return float(round(total))


def quick_length(least: int) -> int:
    """The next that has no large prime factor."""
    return int(scipy.fft.next_fast_len(least))


def root_of_unity(order: int, power: Ints) -> NDArray[np.complex128]:
    """exp(−2πi power / order). A small angle keeps more digits."""
    nearest = (power + order // 2) % order - order // 2
    return np.asarray(np.exp(-2j * np.pi / order * nearest))


def chirp(length: int, x: Ints) -> NDArray[np.complex128]:
    """exp(−πi x² / length). The square may pass 64 bits, but what is left of it does not."""
    periods = (x / (2 * length) * x).astype(np.int64)
    return root_of_unity(2 * length, x * x - periods * (2 * length))


def _prime_factors(number: int) -> list[int]:
    factors, trial = [], 2
    while trial * trial <= number:
        if number % trial:
            trial += 1
        else:
            factors.append(trial)
            number //= trial
    return factors + [number] * (number > 1)
