"""Copy what a kernel has written to a field's spare back to the field."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.backends.cpu.buffer import HostBuffer
from canopy.backends.cpu.tables import Tables
from canopy.base.hardware import bare_jit, copy_slice, plain_if_short
from canopy.lattice.arrangement import Arrangement
from canopy.lattice.box import Ints
from canopy.lattice.storage import Storage


def copy_back(storage: Storage, numbers: Ints, tables: Tables, lanes: int) -> None:
    """These numbers of the tables' vectors, each of which has so many `lanes`."""
    assert isinstance(storage.spare, HostBuffer) and isinstance(storage.buffer, HostBuffer)
    size = storage.part_dtype.itemsize
    word, spans, counts, strides = _in_words(storage.arrangement, size, lanes, numbers.tobytes())
    source, target = storage.spare.raw.view(word), storage.buffer.raw.view(word)
    _copy(tables.runs, spans, counts, strides, source, target)


@functools.lru_cache(maxsize=256)
def _in_words(order: Arrangement, size: int, lanes: int, numbers: bytes) -> tuple[Any, ...]:
    """The widest type that a vector is made of; and in it, `_copy`'s spans, counts and strides.

    A span is a step from a vector's first number, and the words that follow each other from there.
    """
    word = min(8, lanes * size)
    steps = np.sort(order.steps(np.frombuffer(numbers, np.int64))) * size // word
    strides = np.array([order.stretch_step, order.group_step, lanes]) * size // word
    starts = np.flatnonzero(np.diff(steps, prepend=steps[:1]) != strides[2])
    spans = np.column_stack([steps[starts], np.diff(starts, append=len(steps)) * strides[2]])
    return np.dtype(f"u{word}"), spans, np.array([order.groups, order.lanes // lanes]), strides


@plain_if_short(lambda runs, spans, *_: runs[:, 1].sum() * (3 + len(spans)))
@bare_jit
def _copy(
    runs: NDArray[np.int32],
    spans: Ints,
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
            for span in range(len(spans)):
                at = start + spans[span, 0]
                copy_slice(target, at, source, at, spans[span, 1])
