"""Tasks, fields and strategies that several test files use."""

import contextlib
import resource
import types

import attrs
import numpy as np
from hypothesis import strategies as st

from canopy.job.job import runner_of

DTYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float32", "float64", "complex64", "complex128"),
]


async def copy(site, source, target, where=None):
    site.write(target, await site.read(source, where))


async def value(site, field, where=None):
    return await site.read(field, where)


def numbered(grid, shape=(), dtype=float, outside=0):
    """A field whose numbers are all different, and its array."""
    whole = grid.shape + shape
    array = np.arange(1, np.prod(whole) + 1).reshape(whole).astype(dtype)
    return grid.from_numpy(array, outside), array


def noise(shape, dtype=float, seed=0):
    rng, kind = np.random.default_rng(seed), np.dtype(dtype).kind
    if kind in "biu":
        return rng.integers(0, 2 if kind == "b" else 100, shape).astype(dtype)
    return (rng.normal(size=shape) + (1j * rng.normal(size=shape) if kind == "c" else 0)).astype(
        dtype
    )


def shifted(array, offset, boundary=None, outside=0):
    """What each site reads at `offset`, by NumPy alone."""
    for axis, step in enumerate(offset):
        array = np.roll(array, -step, axis)
        if boundary is not None and boundary[axis] == "open":
            reached = np.arange(array.shape[axis]) + step
            beyond = (reached < 0) | (reached >= array.shape[axis])
            array[(slice(None),) * axis + (beyond,)] = outside
    return array


def counts(job):
    report = job.report()
    return report.remote_reads, report.remote_writes, report.transfers, report.bytes


def model_figures(job):
    """All of a report that the two engines must agree on."""
    figures = job.report().to_dict()
    others = {"wall_seconds", "measured_seconds", "tasks", "notes"}
    return {name: figures[name] for name in figures.keys() - others}


def record_schedules(job):
    """A list that gains each later sweep's schedule, as a dict of lists."""
    seen = []

    def note(task, schedule, bill, summed_bytes):
        columns = attrs.asdict(schedule, recurse=False).items()
        seen.append({name: x.tolist() for name, x in columns if isinstance(x, np.ndarray)})

    runner_of(job).ledger.observer = types.SimpleNamespace(note=note, reset=lambda: None)
    return seen


@st.composite
def lattices(draw):
    """A small shape of 1 to 5 axes, and a node layout that may leave nodes empty."""
    ndim = draw(st.integers(1, 5))
    longest, most_nodes = [(23, 9), (7, 4), (5, 3), (3, 2), (3, 2)][ndim - 1]
    shape = draw(st.tuples(*[st.integers(1, longest)] * ndim))
    return shape, draw(st.tuples(*[st.integers(1, most_nodes)] * ndim))


def offsets(ndim):
    return st.tuples(*[st.sampled_from([0, 1, -1, 0, 2, -3, 8])] * ndim)


def boundaries(ndim):
    return st.tuples(*[st.sampled_from(["periodic", "open"])] * ndim)


THREADS = st.sampled_from([None, 1, 2, 3, 7, 512])


def threading(threads):
    """The options of a job with this limit, where None turns multithreading off."""
    return {"multithreading": False} if threads is None else {"threads": threads}


@contextlib.contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def regular_positions(rng, shape, far_shape):
    """The coordinates of a random map in which each of the target's follows one axis."""
    x, positions = np.indices(shape), []
    keeps_axes = len(shape) == len(far_shape) and rng.random() < 0.7
    for nu, extent in enumerate(far_shape):
        axis = nu if keeps_axes else rng.integers(len(shape))
        y, shuffled = x[axis], rng.integers(-1, extent + 1, shape[axis])
        scaled = y * extent // shape[axis]
        moves = [y, y, scaled, y ^ 1 << rng.integers(4), y // 2, 2 * y + 1, extent - 1 - y, 0 * y]
        positions.append([*moves, shuffled[y]][rng.integers(len(moves) + 1)])
    return np.stack(positions, axis=-1)
