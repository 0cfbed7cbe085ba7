"""The clover term of Sheikholeslami and Wohlert, for use inside tasks.

    (i/4) Σμν σμν Fμν        Fμν = (Qμν − Qμν†) / 8

Q is the clover leaf, and F keeps its trace. The term is Hermitian and commutes with γ5, so it is
two 6 × 6 blocks: one for spins 0 and 1, and one for spins 2 and 3.
"""

import itertools
from typing import Any

import numpy as np

import canopy
from programs.qcd import paths, su3
from programs.qcd.gammas import SIGMA

_I_SIGMA = (1j * SIGMA).astype(np.complex64)  # which is exact, and widens no links
_ABOVE = np.triu(np.ones((6, 6), bool), 1)


async def term(site: canopy.Site, links: canopy.Field) -> Any:
    """The two blocks, from links that have no boundary phases."""
    total = 0
    for mu, nu in itertools.combinations(range(4), 2):
        leaf, spin = await paths.clover_leaf(site, links, mu, nu), _I_SIGMA[mu, nu]
        colour = leaf - su3.dagger(leaf)
        total += np.stack([np.kron(spin[:2, :2], colour), np.kron(spin[2:, 2:], colour)])
    return total * (1 / 16)


def times(blocks: Any, psi: Any) -> Any:
    """The two blocks, applied to a spinor."""
    return (blocks @ psi.reshape(2, 6, 1)).reshape(4, 3)


def pack(blocks: Any) -> Any:
    """Hermitian blocks as real ones, with the imaginary parts above the diagonal."""
    return np.where(_ABOVE, blocks.imag, blocks.real)


def unpack(packed: Any) -> Any:
    imaginary = np.where(_ABOVE, packed, 0)
    return np.where(_ABOVE, packed.mT, packed) + 1j * (imaginary - imaginary.mT)
