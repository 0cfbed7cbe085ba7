"""Works out the precision and the lattice of ILDG links that come without a header."""

import itertools
import math
from typing import BinaryIO

import numpy as np

from programs.formats.errors import Refusal
from programs.formats.gauge.sites import step
from programs.formats.gauge.storage import Storage, starts_unitary

SAMPLE_SITES = 512
# Re Tr / 3 of unrelated links averages 0 ± 0.01 over the sample; a plaquette is 0.4 or more.
CLEARLY_ORDERED = 0.2


def precision(file: BinaryIO, offset: int) -> int:
    """The precision in which the first links are unitary."""
    for colours, bits in itertools.product((3, 2, 4), (64, 32)):
        if starts_unitary(file, offset, np.dtype(f">c{bits // 4}"), (colours, colours)):
            if colours != 3:
                raise Refusal(f"its links are SU({colours}). Only SU(3) gauge fields are read.")
            return bits
    raise Refusal("it states no precision, and its first links are not SU(3) in 32 or 64 bits.")


def storage(file: BinaryIO, offset: int, size: int, precision: int) -> Storage:
    """The links on the only L³×T lattice whose plaquettes close."""
    volume, spare_bytes = divmod(size, Storage((1, 1, 1, 1), offset, precision).size)
    if spare_bytes or not volume:
        raise Refusal(f"it states no lattice, and its {size:,} bytes are not whole SU(3) sites.")
    extents = [n for n in range(2, round(math.cbrt(volume)) + 1) if volume % n**3 == 0]
    candidates = [Storage((n, n, n, volume // n**3), offset, precision) for n in extents]
    fitting = [candidate for candidate in candidates if _plaquettes_close(file, candidate)]
    if len(fitting) != 1:
        raise Refusal(
            f"it states no lattice, and the links of its {volume:,} sites do not single one out. "
            "Save it with an ildg-format record, or as NERSC."
        )
    return fitting[0]


def _plaquettes_close(file: BinaryIO, candidate: Storage) -> bool:
    """A wrong lattice joins unrelated links in some plane, and that plane averages to zero."""
    lattice = candidate.lattice
    volume = math.prod(lattice)
    sample = np.random.default_rng(0).choice(volume, min(volume, SAMPLE_SITES), replace=False)
    sites = np.unravel_index(sample, lattice)
    here = candidate.links(file, sites)
    # In a fixed gauge, unrelated links are alike too, and plaquettes prove nothing.
    if (abs(np.einsum("smii->m", here)) > 3 * len(sample) * CLEARLY_ORDERED).any():
        return False
    ahead = [candidate.links(file, step(lattice, sites, mu)) for mu in range(4)]
    return all(
        np.vdot(here[:, nu] @ ahead[nu][:, mu], here[:, mu] @ ahead[mu][:, nu]).real
        > 3 * len(sample) * CLEARLY_ORDERED
        for mu, nu in itertools.combinations(range(4), 2)
    )
