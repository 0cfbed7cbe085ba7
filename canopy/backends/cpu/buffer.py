"""Fields in the host's own memory."""

import functools
import os
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from canopy.backends.llvm import native
from canopy.base.errors import CanopyError
from canopy.base.hardware import bare_jit, copy_slice, plain_if_short, prefetch
from canopy.lattice import memory
from canopy.lattice.arrangement import Arrangement
from canopy.lattice.buffer import ABREAST, LISTED, Buffer, Device, Places, Tiles

_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_PLACES_AHEAD = 32


class HostBuffer(Buffer):
    """A buffer that NumPy sees too, as the bytes `raw`."""

    __slots__ = ("raw",)

    def __init__(self, raw: NDArray[np.uint8]) -> None:
        self.raw, self.address, self.nbytes = raw, raw.ctypes.data, len(raw)

    def take(self, dtype: np.dtype[Any], places: Places, shift: int = 0) -> NDArray[Any]:
        return np.asarray(self.raw.view(dtype)[shift:].take(places))

    def put(self, dtype: np.dtype[Any], places: Places, values: Any, shift: int = 0) -> None:
        self.raw.view(dtype)[shift:][places] = values

    def fill(self, byte: int) -> None:
        self.raw.fill(byte)

    def copy_from(self, source: Self, nbytes: int) -> None:
        self.raw[:nbytes] = source.raw[:nbytes]

    def scatter(
        self, dtype: np.dtype[Any], places: Places, source: Self, of: Places, shift: int, add: bool
    ) -> None:
        _scatter(self.raw.view(dtype)[shift:], places, source.raw.view(dtype)[shift:], of, add)

    def copy_rows(self, order: Arrangement, slots: NDArray[Any], out: NDArray[Any]) -> None:
        word, steps = _UNSIGNED[out.itemsize], order.steps(np.arange(order.numbers))
        form = np.array([order.lanes.bit_length() - 1, order.groups.bit_length() - 1])
        form = np.append(form, [order.group_step, order.stretch_step])
        _copy_rows(
            self.raw.view(word),
            slots.astype(np.int32, copy=False),
            steps,
            form,
            out.view(word).reshape(-1),
        )

    def change(self, dtype: np.dtype[Any], action: Callable[[NDArray[Any]], None]) -> None:
        action(self.raw.view(dtype))

    def pack(
        self, width: int, tiles: Tiles, numbers: Places, message: NDArray[np.uint8], out: bool
    ) -> None:
        word = _UNSIGNED[width]
        _pack(self.raw.view(word), message.view(word), *tiles, numbers, out)


class Host(Device):
    """The host's memory, laid out for its vector unit."""

    def allocate(self, nbytes: int, room: int = 0) -> HostBuffer:
        return HostBuffer(memory.allocate(nbytes, room))

    def vector_bytes(self) -> int:
        """The host's vector width, unless the variable CANOPY_VECTOR_BYTES forces another."""
        forced = os.environ.get("CANOPY_VECTOR_BYTES")
        if not forced:
            return _host_vector_bytes()
        if forced not in ("16", "32", "64"):
            raise CanopyError(f"CANOPY_VECTOR_BYTES must be 16, 32 or 64, not {forced!r}.")
        return int(forced)

    def target(self) -> str:
        return native.toolchain()


@functools.cache
def _host_vector_bytes() -> int:
    import llvmlite.binding as llvm

    features = llvm.get_host_cpu_features()
    return 64 if features.get("avx512f") else 32 if features.get("avx2") else 16


@plain_if_short(lambda target, to, *_: 1 + len(to) / 2)
@bare_jit
def _scatter(target: NDArray[Any], to: Places, source: NDArray[Any], of: Places, add: bool) -> None:
    for n in range(len(to)):
        place, value = np.uint64(to[n]), source[np.uint64(of[n])]
        prefetch(target, to[min(n + _PLACES_AHEAD, len(to) - 1)])
        if add:
            target[place] += value
        else:
            target[place] = value


@plain_if_short(lambda field, slots, steps, *_: 1 + len(slots) * (1 + len(steps)) / 2)
@bare_jit
def _copy_rows(
    field: NDArray[Any], slots: NDArray[np.int32], steps: Places, form: Places, out: NDArray[Any]
) -> None:
    lane_bits, group_bits, group_step, stretch_step = form[0], form[1], form[2], form[3]
    if len(steps) == 1:
        for site in range(len(slots)):
            out[np.uint64(site)] = field[np.uint64(slots[site])]
        return
    for site in range(len(slots)):
        group = np.int64(slots[site]) >> lane_bits
        stretch = group >> group_bits
        start = stretch * stretch_step + (group - (stretch << group_bits)) * group_step
        start += slots[site] - (group << lane_bits)
        for n in range(len(steps)):
            out[np.uint64(site * len(steps) + n)] = field[np.uint64(start + steps[n])]


@bare_jit
def _pack(
    field: NDArray[Any],
    message: NDArray[Any],
    rows: Places,
    listed: Places,
    numbers: Places,
    out: bool,
) -> None:
    first = 0
    for row in range(len(rows)):
        start, count, place = rows[row, 0], rows[row, 1], rows[row, 2]
        for n in range(len(numbers)):
            at, step = start + n * count, numbers[n]
            if place != LISTED and out:
                copy_slice(message, at, field, place + step, ABREAST)
            elif place != LISTED:
                copy_slice(field, place + step, message, at, ABREAST)
            elif count == ABREAST:  # a known count, so that the loop is unrolled
                for lane in range(ABREAST):
                    _copy(field, listed[np.uint64(first + lane)] + step, message, at + lane, out)
            else:
                for lane in range(count):
                    _copy(field, listed[np.uint64(first + lane)] + step, message, at + lane, out)
        if place == LISTED:
            first += count


@bare_jit
def _copy(field: NDArray[Any], place: int, message: NDArray[Any], at: int, out: bool) -> None:
    """The indices are unsigned, so that numba tests for no negative one."""
    if out:
        message[np.uint64(at)] = field[np.uint64(place)]
    else:
        field[np.uint64(place)] = message[np.uint64(at)]
