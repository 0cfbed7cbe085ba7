"""A kernel's arguments, as an array of 8-byte words."""

import functools
import struct
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.ir.analysis import Analysis
from canopy.ir.inputs import Inputs
from canopy.ir.operations import F64, Append, Fetch, Lookup, Parameter
from canopy.lattice.buffer import Buffer
from canopy.lattice.geometry import MAX_AXES

_TERMS = "index", "position", *(f"axis{axis}" for axis in range(MAX_AXES))
_COORDINATES = [f"{term}.{kind}" for term in _TERMS for kind in ("blocks", "lanes")]
_ARRAYS = "runs", "shuffles", "chunks", "totals", "order", "feed", "backed_up", *_COORDINATES


class Signature:
    """Which word is which: first those that change with each sweep, and then a launch's arrays."""

    def __init__(self, analysis: Analysis) -> None:
        fields = range(len(analysis.program.fields))
        types = {op.slot: op.dtype for op in analysis.ops if type(op) is Parameter}
        tables = {op.slot for op in analysis.ops if type(op) is Lookup}
        tables |= {x for op in analysis.ops if isinstance(op, Fetch | Append) for x in op.tables}
        halt = analysis.program.halt
        self.tables = sorted(tables if halt is None else {*tables, halt})
        self.scalars = 1 + max(types, default=-1)
        self.words = [
            *((name, 0) for name in ("seed", "epoch")),
            *((name, slot) for name in ("source", "target") for slot in fields),
            *(("table", slot) for slot in self.tables),
            *(("scalar", slot) for slot in range(self.scalars)),
        ]
        codes = ("d" if types.get(slot, F64) == F64 else "q" for slot in range(self.scalars))
        self.changing = struct.Struct(
            "Q" + "q" * (len(self.words) - self.scalars - 1) + "".join(codes)
        )
        self.words += [(name, 0) for name in _ARRAYS]
        self.positions = {word: position for position, word in enumerate(self.words)}


class Frame:
    """The arguments of one launch, at `address`. It keeps the `arrays` among them alive."""

    def __init__(self, signature: Signature, arrays: dict[str, NDArray[Any]]) -> None:
        self._arrays, self._tables, self._scalars = arrays, signature.tables, signature.scalars
        words = np.array([arrays[x].ctypes.data if x in arrays else 0 for x, _ in signature.words])
        self.address, self._words = words.ctypes.data, words.data
        self._positions = signature.positions
        self._pack = functools.partial(signature.changing.pack_into, words.data, 0)

    def point(self, name: str, address: int) -> None:
        """Give the kernel another array by this name, which the caller keeps alive."""
        self._words[self._positions[name, 0]] = address

    def fill(self, inputs: Inputs, seed: int, epoch: int, spared: Collection[int]) -> None:
        words, storages = [], inputs.storages
        for storage in storages:  # quicker than `map` or a comprehension, for so few
            words.append(storage.buffer.address)
        words *= 2  # the sources, and the targets
        for slot in spared:
            words[len(storages) + slot] = storages[slot].spare.address  # type: ignore[union-attr]
        self._fill(words, inputs, seed, epoch)

    def fill_with(self, buffers: Iterable[Buffer], inputs: Inputs, seed: int, epoch: int) -> None:
        """`buffers` are the sources and then the targets, in place of the fields' own."""
        self._fill([buffer.address for buffer in buffers], inputs, seed, epoch)

    def _fill(self, words: list[int], inputs: Inputs, seed: int, epoch: int) -> None:
        for slot in self._tables:
            words.append(inputs.tables[slot].ctypes.data)
        if self._scalars:
            words += inputs.scalars[: self._scalars]
        self._pack(seed, epoch, *words)
