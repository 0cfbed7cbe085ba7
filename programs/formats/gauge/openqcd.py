"""openQCD's exported fields: the lattice and plaquette, then the eight links of each odd site."""

import struct
from typing import BinaryIO

import numpy as np

from programs.formats.errors import Refusal
from programs.formats.gauge.header import Header, StatedAverage
from programs.formats.gauge.sites import Coordinates, Indices, Lattice, spelled, step
from programs.formats.gauge.storage import Storage, read_exactly

HEADER = struct.Struct("<4id")  # t, x, y, z, and the mean of Re Tr over the plaquettes
MAX_EXTENT = 1 << 14


def recognises(start: bytes) -> bool:
    """The format has no magic number, so look for four likely extents."""
    if len(start) < HEADER.size:
        return False
    return all(0 < extent <= MAX_EXTENT for extent in HEADER.unpack_from(start)[:4])


def read_header(file: BinaryIO, size: int) -> Header:
    t, x, y, z, plaquette_trace = HEADER.unpack(read_exactly(file, 0, HEADER.size))
    lattice = (x, y, z, t)
    if any(extent % 2 for extent in lattice):
        raise Refusal(f"it starts like an openQCD file, but {spelled(lattice)} has an odd extent.")
    if not abs(plaquette_trace) < 3.001:
        raise Refusal(f"it starts like an openQCD file, but {plaquette_trace} is no plaquette.")
    storage = Storage(lattice, HEADER.size, 64, "<", places=_around_odd_sites)
    storage.require_size(size - HEADER.size)
    return Header(
        "openqcd",
        storage,
        plaquette=StatedAverage(plaquette_trace / 3),
        mismatch_hint="It may be from DDalphaAMG, which puts openQCD's header on another layout.",
    )


def _around_odd_sites(lattice: Lattice, sites: Coordinates) -> Indices:
    """Odd sites run z fastest, then y, x, t. Each has U(s, μ), U(s−μ, μ) for μ = t, x, y, z."""
    is_even = np.sum(sites, axis=0) % 2 == 0
    places = []
    for mu in range(4):
        x, y, z, t = np.where(is_even, step(lattice, sites, mu), sites)
        odd_site = np.ravel_multi_index((t, x, y, z), (lattice[3], *lattice[:3])) // 2
        places.append(8 * odd_site + 2 * ((mu + 1) % 4) + is_even)
    return np.stack(places, axis=1)
