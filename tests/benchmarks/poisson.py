"""The periodic Poisson problem beside PyAMG and SciPy's CG. No one's set-up is timed."""

import functools
import itertools

import numpy as np
import pyamg
from scipy import sparse
from scipy.sparse import linalg

import canopy
from programs.multigrid.cycle import VCycle
from programs.multigrid.solver import Solver
from tests.benchmarks.measuring import Row, at_least, best_of, check_same, in_turns, settled, timer

SIDE, TOLERANCE = 64, 1e-8


def poisson():
    source = np.random.default_rng(0).standard_normal((SIDE,) * 3)
    source -= source.mean()
    a, b = _minus_laplacian(), -source.ravel()
    job = canopy.Job(machine="ideal", engine="compiled", workers=1)
    f = job.grid(source.shape).from_numpy(source)
    u, solver = f.grid.field(), Solver(VCycle(job, f.grid, smoother="red-black"))

    def multigrid():
        next(x for x in itertools.islice(solver.start(u, f), 100) if x <= TOLERANCE)
        solver.finish(u)

    def checked(name, x):
        residual = np.linalg.norm(b - a @ x) / np.linalg.norm(b)
        if not residual <= TOLERANCE:
            raise AssertionError(f"{name} leaves a residual of {residual:.3g}")
        return x - x.mean()

    multigrid()
    ours, timers = checked("Multigrid", u.to_numpy().ravel()), {}
    for name, solve in _peers(a, b):
        check_same(checked(name, solve()), ours, 1e-6, f"The solution of {name}")
        timers.setdefault(name, []).append(timer(solve))
    peers = [x[np.argmin(in_turns(*x, rounds=1))] for x in timers.values()]
    own, *theirs = in_turns(best_of(3, settled(timer(multigrid))), *peers, rounds=3)
    ratio = min(theirs) / own
    what = f"Poisson, {SIDE}³, to 1e-8, speed ÷ the better peer's"
    peer = ", ".join(f"{name} {best:.2f} s" for name, best in zip(timers, theirs, strict=True))
    yield Row(what, f"{ratio:.1f} ({1e3 * own:.0f} ms)", peer, *at_least(ratio, 10))


def _minus_laplacian():
    shift = np.roll(np.eye(SIDE), 1, axis=0)
    ring = sparse.csr_array(SIDE**2 * (2 * np.eye(SIDE) - shift - shift.T))
    a = sparse.csr_array(sparse.kronsum(sparse.kronsum(ring, ring), ring))
    a.eliminate_zeros()
    a.indices, a.indptr = a.indices.astype(np.int32), a.indptr.astype(np.int32)
    return a


def _peers(a, b):
    """PyAMG gets both of its hierarchies, each as the preconditioner of CG, and the better counts.

    Its sweeps go forward before the coarse grid and backward after, half the work of its default.
    """
    yield "SciPy CG", lambda: linalg.cg(a, b, rtol=TOLERANCE)[0]
    for hierarchy in (pyamg.ruge_stuben_solver, pyamg.smoothed_aggregation_solver):
        levels = hierarchy(
            a,
            presmoother=("gauss_seidel", {"sweep": "forward"}),
            postsmoother=("gauss_seidel", {"sweep": "backward"}),
            max_coarse=100,
        )
        yield "PyAMG", functools.partial(levels.solve, b, tol=TOLERANCE, accel="cg")
