"""`canopy.fft` beside `numpy.fft`, from a field to a new field and from an array to a new array."""

import numpy as np

import canopy
from tests.benchmarks.measuring import (
    Row,
    at_most,
    check_same,
    in_turns,
    milliseconds,
    seconds,
    timer,
)

SHAPES = (32, 32, 32, 32), (24, 24, 24, 48), (1_000_003,), (31, 31, 31, 31)


def field_fft(*extents):
    for shape in [extents] if extents else SHAPES:
        yield _beside_numpy(shape)


def _beside_numpy(shape, nodes=16):
    data = np.random.default_rng(0).standard_normal((*shape, 2)).view(complex)[..., 0]
    x = canopy.Job(machine="infiniband-hdr", nodes=nodes).grid(shape).from_numpy(data)
    first = seconds(canopy.fft, x)
    check_same(canopy.fft(x).to_numpy(), np.fft.fftn(data), 1e-13, "The transform")
    ours, theirs = in_turns(timer(canopy.fft, x), timer(np.fft.fftn, data))
    size = "×".join(f"{extent:,}" for extent in shape)
    what = f"`canopy.fft`, {size}, on {nodes} nodes, time ÷ `numpy.fft`'s"
    measured = f"{ours / theirs:.2f} ({milliseconds(ours)}; the first call {first:.2f} s)"
    return Row(what, measured, f"NumPy {milliseconds(theirs)}", *at_most(ours / theirs, 3))
