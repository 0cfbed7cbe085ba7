"""A value for each vertex of a graph, beside its id, in the format that the file's name gives."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import canopy

LINES_AT_ONCE = 1 << 16


def write(path: Path, ids: NDArray[Any], name: str, values: NDArray[Any]) -> None:
    """Records for `.npy`, commas for `.csv`, and else tabs. The columns are `vertex` and `name`."""
    suffix = Path(path).suffix.lower()
    with canopy.atomic_write(path) as file:
        if suffix == ".npy":
            # Ids beyond 64 bits become text, as objects would be pickled.
            columns = [x.astype(str) if x.dtype == object else x for x in (ids, values)]
            np.save(file, np.rec.fromarrays(columns, names=["vertex", name]))  # type: ignore[call-overload]
            return
        mark, between = ("", ",") if suffix == ".csv" else ("# ", "\t")
        file.write(f"{mark}vertex{between}{name}\n".encode())
        for start in range(0, len(ids), LINES_AT_ONCE):
            part = slice(start, start + LINES_AT_ONCE)
            pairs = zip(ids[part].tolist(), values[part].tolist(), strict=True)
            file.write("".join(f"{vertex}{between}{value}\n" for vertex, value in pairs).encode())
