"""Arrays in a file of which each process writes its own parts."""

import io
import itertools
from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray


def npy_header(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    """What comes before the numbers of an `.npy` file in C order."""
    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return header.getvalue()


def write_records(file: BinaryIO, offset: int, places: NDArray[np.intp], rows: Any) -> None:
    """Store `rows[i]` as record number `places[i]` of those that begin at byte `offset`.

    `places` ascend. Records that follow each other go in one write.
    """
    if not len(places):
        return
    data = np.ascontiguousarray(rows).reshape(-1).view(np.uint8).data
    size = len(data) // len(places)
    firsts = np.flatnonzero(np.diff(places, prepend=-2) != 1)
    limits = itertools.pairwise([*(size * firsts).tolist(), len(data)])
    write_runs(file, offset + size * places[firsts], (data[start:stop] for start, stop in limits))


def write_runs(file: BinaryIO, offsets: NDArray[Any], runs: Iterable[Any]) -> None:
    """Put each run of bytes at its offset. Every write of a rank's own part comes through here."""
    for offset, run in zip(offsets.tolist(), runs, strict=True):
        file.seek(offset)
        file.write(run)
