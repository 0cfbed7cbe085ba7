"""Copy what a kernel has written to a field's spare back to the field."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.backends.cpu.buffer import HostBuffer
from canopy.backends.cpu.tables import Tables
from canopy.base.hardware import bare_jit, copy_slice, plain_if_short
from canopy.lattice.box import Ints
from canopy.lattice.storage import Storage


def copy_back(storage: Storage, numbers: Ints, tables: Tables, lanes: int) -> None:
    """These numbers of the tables' vectors, each of which has so many `lanes`."""
    assert isinstance(storage.spare, HostBuffer) and isinstance(storage.buffer, HostBuffer)
    order, size = storage.arrangement, storage.part_dtype.itemsize
    word = min(8, lanes * size)
    source, target = (x.raw.view(f"u{word}") for x in (storage.spare, storage.buffer))
    counts = np.array([order.groups, order.lanes // lanes])
    strides = np.array([order.stretch_step, order.group_step, lanes]) * size // word
    _copy(tables.runs, order.steps(numbers) * size // word, counts, strides, source, target)


@plain_if_short(lambda runs, steps, *_: runs[:, 1].sum() * (3 + len(steps)))
@bare_jit
def _copy(
    runs: NDArray[np.int32],
    steps: Ints,
    counts: Ints,
    strides: Ints,
    source: NDArray[Any],
    target: NDArray[Any],
) -> None:
    for run in range(len(runs)):
        for vector in range(runs[run, 0], runs[run, 0] + runs[run, 1]):
            group, half = divmod(vector, counts[1])
            stretch, group = divmod(group, counts[0])
            start = stretch * strides[0] + group * strides[1] + half * strides[2]
            for step in steps:
                copy_slice(target, source, start + step, strides[2])
