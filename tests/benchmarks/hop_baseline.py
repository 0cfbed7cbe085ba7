"""The project's own yardstick: `hop_baseline.c`, the hopping term onto the even sites.

It is built with gcc, or with `CC`, at the vector width that Canopy uses.
"""

import ctypes
import functools
import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from canopy.backends.cpu.buffer import Host
from tests.benchmarks.measuring import check_same, fastest, timer

HUGE_PAGE = 2 << 20
FLAGS = "-O3", "-march=native", "-fno-strict-aliasing", "-shared", "-fPIC"


class Variant(NamedTuple):
    ahead: int  # the blocks by which it prefetches
    hint: int  # 3 fills the first cache, and 2 the second
    stream: int  # whether stores go past the cache


VARIANTS = [Variant(*x) for x in [(0, 3, 0), (1, 3, 0), (1, 3, 1), (2, 2, 0), (2, 2, 1)]]


class Baseline:
    """Links `[x, y, z, t, mu, 3, 3]` and spinors `[x, y, z, t, 4, 3]`, laid out for the kernel.

    The last axes are halved into lanes, so the extents must be multiples of 4.
    """

    def __init__(self, links, psi):
        if any(extent % 4 for extent in psi.shape[:4]):
            raise ValueError(f"The baseline needs multiples of 4 as extents, not {psi.shape[:4]}.")
        self._real_bytes = links.real.itemsize
        self._lanes = Host().vector_bytes() // self._real_bytes
        cuts = self._lanes.bit_length() - 1
        self._split = np.array([1] * (4 - cuts) + [2] * cuts)
        self._box = np.array(psi.shape[:4]) // self._split
        places = np.indices(self._box).reshape(4, -1)
        self._blocks = [places[:, places.sum(0) % 2 == parity] for parity in (0, 1)]
        even, odd = ([self._pack(links[..., mu, :, :], x) for mu in range(4)] for x in (0, 1))
        source = self._pack(psi, 1)
        arrays = self._steps(), np.stack(even), np.stack(odd), source, np.zeros_like(source)
        self._arrays = [_on_huge_pages(array, n) for n, array in enumerate(arrays)]

    def timer(self, expected, tolerance, calls):
        """That of the fastest variant. Each must give `expected` on the even sites."""
        expected, out, timers = self._pack(expected, 0), self._arrays[-1], []
        pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in self._arrays]
        for variant in VARIANTS:
            kernel = _build(self._real_bytes, self._lanes, variant)
            hop = functools.partial(kernel, ctypes.c_int64(len(out)), *pointers)
            out[...] = 0
            hop()
            check_same(out, expected, tolerance, f"The baseline's {variant}")
            timers.append(timer(hop, calls=calls))
        return fastest(timers)

    def _pack(self, field, parity):
        """`[block, number, lane]`, with real and imaginary parts apart."""
        origins = np.indices(self._split).reshape(4, -1) * self._box[:, None]
        sites = field[tuple(self._blocks[parity][:, :, None] + origins[:, None, :])]
        numbers = sites.reshape(*sites.shape[:2], -1).view(sites.real.dtype)
        return np.ascontiguousarray(numbers.swapaxes(1, 2))

    def _steps(self):
        """The C code's `step` for each even block."""
        even, split, reached, flips = self._blocks[0], self._split, [], []
        for mu in range(4):
            for sign in (1, -1):
                there = even + sign * np.eye(4, dtype=int)[:, [mu]]
                reached.append(np.ravel_multi_index(there, self._box, mode="wrap") // 2)
                wraps = (there[mu] < 0) | (there[mu] == self._box[mu])
                flips.append(wraps * (split[mu] - 1) * split[mu + 1 :].prod())
        return np.column_stack([np.arange(even.shape[1]), *reached, *flips]).astype(np.int32)


@functools.cache
def _build(real_bytes, lanes, variant):
    real = {4: "float", 8: "double"}[real_bytes]
    names = {"real": real, "int": f"int{8 * real_bytes}_t", "lanes": lanes, **variant._asdict()}
    defines = [f"-D{name.upper()}={value}" for name, value in names.items()]
    compiler, source = shlex.split(os.environ.get("CC", "gcc")), Path(__file__).with_suffix(".c")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.check_call([*compiler, *FLAGS, *defines, "-o", f"{folder}/hop.so", source])
        return ctypes.CDLL(f"{folder}/hop.so").hop


def _on_huge_pages(array, stagger):
    """NumPy asks for them from 4 MiB. The stagger keeps arrays off each other's cache sets."""
    raw = np.empty(array.nbytes + 2 * HUGE_PAGE, np.uint8)
    start = -raw.ctypes.data % HUGE_PAGE + stagger * 67 * 64
    copy = raw[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
