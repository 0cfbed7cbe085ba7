"""Writes links as a NERSC or an ILDG file."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

import canopy
from programs.common import ranks
from programs.formats.errors import Refusal, naming
from programs.formats.gauge import checksums, ildg, nersc, su3
from programs.formats.gauge.sites import Coordinates, Lattice, numbered, slabs
from programs.formats.gauge.storage import Storage

FORMATS = {"nersc": (nersc.frame, checksums.Nersc()), "ildg": (ildg.frame, checksums.Scidac())}

# Some sites in the file's order, and their links.
Piece = tuple[Coordinates, NDArray[Any]]


def write_gauge(
    path: str | os.PathLike[str],
    lattice: Sequence[int],
    links: canopy.Field | ArrayLike,
    *,
    format: Literal["nersc", "ildg"],
    plaquette: float,
    link_trace: float,
    precision: int = 64,
    job: canopy.Job | None = None,
) -> None:
    """Write SU(3) `links`, a field or an array of shape `lattice + (4, 3, 3)`.

    `plaquette` and `link_trace` are the means of Re Tr / 3, for the header, and `precision` is the
    bits of a real number. With a `job`, all of its ranks call this, and each writes its own sites.
    The same arguments give the same bytes. Any failure is a `CanopyError`, and leaves `path` as
    it was.
    """
    source = links if isinstance(links, canopy.Field) else np.asarray(links)
    with naming(path, "write"):
        storage = _storage_for(lattice, source, precision)
        if format not in FORMATS:
            raise Refusal(f'format should be "nersc" or "ildg", but is {format!r}.')
        if not (math.isfinite(plaquette) and math.isfinite(link_trace)):
            raise Refusal(f"the plaquette {plaquette} and link trace {link_trace} must be finite.")
        frame, method = FORMATS[format]
        volume = math.prod(storage.lattice)
        pieces = (
            _of_field(source)
            if isinstance(source, canopy.Field)
            else _of_array(source, storage.lattice, ranks.share(job, volume))
        )
        # The header's length does not depend on the checksum.
        offset = ranks.once(
            job, lambda: len(frame(storage, plaquette, link_trace, method.text(0))[0])
        )
        with canopy.atomic_write(path, job) as file:
            parts = ranks.on_each(job, lambda: _write(file, offset, storage, method, pieces))
            counts, sums = zip(*parts, strict=True)
            if sum(counts) != volume:
                raise Refusal("the field is spread over MPI ranks. Pass its job as job=.")
            head, tail = frame(storage, plaquette, link_trace, method.text(method.combined(sums)))
            ranks.once(job, lambda: _write_frame(file, head, storage.size, tail))


def _storage_for(
    lattice: Sequence[int], links: canopy.Field | NDArray[Any], precision: int
) -> Storage:
    if precision not in (32, 64):
        raise Refusal(f"precision should be 32 or 64, but is {precision!r}.")
    if len(lattice) != 4 or min(lattice) < 1:
        raise Refusal(f"the lattice should be four positive extents, but is {tuple(lattice)}.")
    shape = links.grid.shape + links.shape if isinstance(links, canopy.Field) else links.shape
    if shape != (*lattice, 4, 3, 3) or links.dtype.kind not in "iufc":
        raise Refusal(
            f"links should be numbers of shape {(*lattice, 4, 3, 3)}, "
            f"but are {links.dtype} of shape {shape}."
        )
    if isinstance(links, canopy.Field) and links.grid.ndim != 4:
        raise Refusal(f"links should lie on a grid of four axes, but lie on {links.grid!r}.")
    x, y, z, t = shape[:4]
    return Storage((x, y, z, t), offset=0, precision=int(precision))


def _of_array(links: NDArray[Any], lattice: Lattice, share: range) -> Iterator[Piece]:
    return ((sites, links[sites]) for sites in slabs(lattice, share))


def _of_field(links: canopy.Field) -> Iterator[Piece]:
    for where, values in links.local_pieces(order="F"):
        x, y, z, t = values.shape[:4]
        for inner in slabs((x, y, z, t), range(x * y * z * t)):
            sites = tuple(axis.start + x for axis, x in zip(where, inner, strict=True))
            yield sites, values[inner]


def _write(
    file: BinaryIO, offset: int, storage: Storage, method: checksums.Method, pieces: Iterable[Piece]
) -> tuple[int, int]:
    """The number of sites that were written, and their part of the checksum."""
    count, parts = 0, []
    for sites, values in pieces:
        links = np.ascontiguousarray(values, np.complex128)
        su3.require_su3(links, sites, storage.lattice)
        numbers = numbered(storage.lattice, sites)
        slab = links.astype(storage.dtype).reshape(len(links), -1).view(np.uint8)
        canopy.write_records(file, offset, numbers, slab)
        count += len(slab)
        parts.append(method.of(numbers, slab))
    return count, method.combined(parts)


def _write_frame(file: BinaryIO, head: bytes, gap: int, tail: bytes) -> None:
    file.seek(0)
    file.write(head)
    file.seek(len(head) + gap)
    file.write(tail)
