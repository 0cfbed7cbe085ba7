"""Jacobi sweeps beside Devito and pystencils, in double precision, with zeros beyond the edges.

Each peer is built in several forms, and the fastest on this host takes part.
"""

import itertools

import devito
import numpy as np
import pystencils as ps

import canopy
from programs.multigrid import operators
from tests.benchmarks.measuring import Row, at_least, check_same, fastest, in_turns, settled, timer

STEPS = 32  # in one timing; even, so that the result is in the first of two buffers
H = 1 / 128


async def average(site, u, f):
    around = await site.gather(u, site.grid.neighbors)
    site.write(u, 0.25 * (around.sum() - await site.read(f)))


def jacobi(side=2048):
    def formula(old, around, f):
        return 0.25 * (around - f)

    yield from _beside_peers(f"Jacobi, {side}²", (side,) * 2, (1, 2), formula, average)


def damped_jacobi():
    def formula(old, around, f):
        return (1 - operators.DAMPING) * old + operators.DAMPING / 6 * (around - H**2 * f)

    yield from _beside_peers("Damped Jacobi, 128³", (128,) * 3, (1,), formula, operators.jacobi, H)


def _beside_peers(name, shape, targets, formula, task, *args):
    """`targets` has one for sweep after sweep, and then perhaps one for a wavefront."""
    start, source = np.random.default_rng(0).random((2, *shape))
    job = canopy.Job(machine="ideal", engine="compiled", workers=1)
    grid = job.grid(shape, "open")
    u, f = grid.from_numpy(start), grid.from_numpy(source)

    def separately():
        for _ in range(STEPS):
            job.sweep(task, u, f, *args)

    def as_a_wavefront():
        with job.wavefront():
            separately()

    ways = {"sweep after sweep": separately, "as a wavefront": as_a_wavefront}
    ways = dict(itertools.islice(ways.items(), len(targets)))
    own, results = [], []
    for steps in ways.values():
        own.append(settled(timer(steps)))
        u.assign(start)
        steps()
        results.append(u.to_numpy())
    check_same(results[-1], results[0], 0, "The wavefront's result")
    peers = [_fastest_form(x, formula, start, source, results[0]) for x in (_devito, _pystencils)]
    rates = [STEPS * start.size / best / 1e6 for best in in_turns(*peers, *own)]
    peer = "Devito {:.0f}, pystencils {:.0f}".format(*rates)
    for way, ours, target in zip(ways, rates[2:], targets, strict=True):
        what = f"{name}, {STEPS} iterations {way}, M sites/s ÷ the better peer's"
        ratio = ours / max(rates[:2])
        yield Row(what, f"{ratio:.2f} ({ours:.0f})", peer, *at_least(ratio, target))


def _fastest_form(forms, formula, start, source, expected):
    timers = []
    for timed, result in forms(formula, start, source):
        timed()
        check_same(result, expected, 1e-13, f"The result of {forms.__name__[1:]}")
        timers.append(timed)
    return fastest(timers)


def _devito(formula, start, source):
    """Each form's timer, and where its result will be. Its own clock leaves out its Python."""
    devito.configuration["log-level"] = "ERROR"
    grid = devito.Grid(start.shape, dtype=np.float64)
    u = devito.TimeFunction(name="u", grid=grid, space_order=1)
    f = devito.Function(name="f", grid=grid, space_order=0)
    f.data[:] = source
    around = sum(u.subs(x, x + step * x.spacing) for x in grid.dimensions for step in (1, -1))
    operator = devito.Operator(devito.Eq(u.forward, formula(u, around, f)), language="C")
    tiled = [x.name for x in operator.parameters if x.name.endswith("_blk0_size")]
    for tile in itertools.product((8, 32, len(start)), repeat=len(tiled)):
        sizes = dict(zip(tiled, tile, strict=True))

        def timed(sizes=sizes):
            sections = operator.apply(time_M=STEPS - 1, **sizes)
            return sum(section.time for section in sections.values())

        u.data[0] = start
        yield timed, np.asarray(u.data[0])


def _pystencils(formula, start, source):
    """Vectorised by the C++ compiler or by intrinsics, with streaming stores or tiles or not."""
    ndim, inside = start.ndim, (slice(1, -1),) * start.ndim
    shape = tuple(extent + 2 for extent in start.shape)
    a, b, c = (ps.alignedarray.aligned_zeros(shape, 64, byte_offset=8) for _ in range(3))
    c[inside] = source
    u, new, f = ps.fields("u, new, f", u=a, new=b, f=c)  # of fixed shape, which is the fastest
    around = sum(u.neighbor(axis, step) for axis in range(ndim) for step in (1, -1))
    update = ps.Assignment(new.center, formula(u.center, around, f.center))
    tiles = [None, (None, 32, None)] if ndim == 3 else [None]
    for tile, vectors in itertools.product(tiles, (None, "cached", "streaming")):
        config = ps.CreateKernelConfig(target=ps.Target.CurrentCPU)
        config.cpu.loop_blocking = tile
        config.cpu.vectorize.enable = vectors is not None
        config.cpu.vectorize.assume_inner_stride_one = True
        config.cpu.vectorize.assume_aligned = vectors == "streaming"
        config.cpu.vectorize.use_nontemporal_stores = vectors == "streaming"
        kernel = ps.create_kernel(update, config).compile()

        def steps(kernel=kernel):
            for _ in range(STEPS // 2):
                kernel(u=a, new=b, f=c)
                kernel(u=b, new=a, f=c)

        a[inside] = start
        yield timer(steps), a[inside]
