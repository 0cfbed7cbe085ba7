"""NumPy's `.npy` files: read without pickles or trust in the header, and written from fields."""

import io
import math
import stat
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

import canopy

_LONGEST_HEADER = 1 << 16


def read(path: Path) -> NDArray[Any]:
    """The file's numbers, mapped into memory."""
    try:
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):
            raise canopy.CanopyError(f"Cannot read {path}: it is a directory, a pipe or a device.")
        with Path(path).open("rb") as file:
            head = io.BytesIO(file.read(_LONGEST_HEADER))
            shape, is_fortran, dtype = _header(head, path)
            needed, found = math.prod(shape) * dtype.itemsize, status.st_size - head.tell()
            if found != needed:
                cause = "is cut short" if found < needed else "holds several arrays"
                raise canopy.CanopyError(
                    f"{path} {cause}, or its header is wrong: {dtype} of shape {shape} takes "
                    f"{needed:,} bytes, but {found:,} follow."
                )
            return np.memmap(file, dtype, "r", head.tell(), shape, "F" if is_fortran else "C")
    except OSError as error:
        raise canopy.CanopyError(f"Cannot read {path}: {error.strerror}.") from error


def save_field(
    job: canopy.Job,
    path: Path,
    field: canopy.Field,
    convert: Callable[[NDArray[Any]], NDArray[Any]] = lambda values: values,
) -> None:
    """Write a field as an `.npy` file. `convert` acts site by site, and keeps the type."""
    extents = field.grid.shape
    pieces = (
        (np.ravel(np.ravel_multi_index(_coordinates(where), extents)), convert(values))
        for where, values in field.local_pieces()
    )
    canopy.write_npy(path, job, extents + field.shape, field.dtype, pieces)


def _coordinates(where: tuple[slice, ...]) -> tuple[NDArray[np.intp], ...]:
    """Those of a field's piece, as arrays that broadcast against each other."""
    return np.ix_(*(np.arange(axis.start, axis.stop) for axis in where))


def _header(head: io.BytesIO, path: Path) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    if not (start := head.getvalue()).startswith(npy.MAGIC_PREFIX):
        found = "an .npz archive" if start.startswith(b"PK") else "not an .npy file"
        raise canopy.CanopyError(f"{path} is {found}. Save one array with numpy.save.")
    try:
        with warnings.catch_warnings(action="ignore"):
            is_first = npy.read_magic(head) == (1, 0)
            parse = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
            shape, is_fortran, dtype = parse(head)
        np.broadcast_to(0, shape)  # refuses a shape that no array can have
    except Exception as error:  # NumPy parses the header as Python, and can fail in many ways
        raise canopy.CanopyError(f"{path} is cut short or damaged in its header.") from error
    if dtype.kind not in "biufc":
        held = "Python objects" if dtype.hasobject else dtype
        raise canopy.CanopyError(f"{path} holds {held}, not numbers.")
    if 0 in shape:
        raise canopy.CanopyError(f"{path} holds no numbers: its shape is {shape}.")
    return shape, is_fortran, dtype
