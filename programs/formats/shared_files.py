"""Files of which each rank writes its own part."""

import io
import itertools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

import canopy
from programs.common import ranks

# Ascending places in a file, and the record that goes to each.
Records = tuple[NDArray[np.intp], NDArray[Any]]


def write_records(file: BinaryIO, offset: int, places: NDArray[np.intp], rows: Any) -> None:
    """Store `rows[i]` as record `places[i]` from `offset` on, with one write for each run."""
    if not len(places):
        return
    data = np.ascontiguousarray(rows).reshape(-1).view(np.uint8).data
    size = len(data) // len(places)
    firsts = np.flatnonzero(np.diff(places, prepend=-2) != 1)
    runs = itertools.pairwise([*(size * firsts).tolist(), len(data)])
    for place, (start, stop) in zip(places[firsts].tolist(), runs, strict=True):
        file.seek(offset + size * place)
        file.write(data[start:stop])


def write_npy(
    job: canopy.Job,
    path: Path,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    records: Iterable[Records],
) -> None:
    """Write one array as `numpy.save` would, from the `records` that each rank has of it."""
    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    with canopy.atomic_write(path, job) as file:
        ranks.once(job, lambda: file.write(header.getvalue()))
        for places, rows in records:
            write_records(file, header.tell(), places, rows.astype(dtype, copy=False))


def save_field(
    job: canopy.Job,
    path: Path,
    field: canopy.Field,
    convert: Callable[[NDArray[Any]], NDArray[Any]] = lambda values: values,
) -> None:
    """Write a field as an `.npy` file. `convert` acts site by site, and keeps the type."""
    extents = field.grid.shape
    records = (
        (np.ravel(np.ravel_multi_index(coordinates(where), extents)), convert(values))
        for where, values in field.local_pieces()
    )
    write_npy(job, path, extents + field.shape, field.dtype, records)


def coordinates(where: tuple[slice, ...]) -> tuple[NDArray[np.intp], ...]:
    """Those of a field's piece, as arrays that broadcast against each other."""
    return np.ix_(*(np.arange(axis.start, axis.stop) for axis in where))
