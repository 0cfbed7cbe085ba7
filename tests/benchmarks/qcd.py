"""Lattice QCD beside Grid, MILC and the C baseline. Plain NumPy checks everyone's answers."""

import math
import time

import numpy as np

import canopy
from programs import heatbath
from programs import su3 as su3_program
from programs.common.stopping import Stop
from programs.qcd import even_odd, links, two_rows, updates, wilson
from tests.benchmarks import grid_driver, milc
from tests.benchmarks.hop_baseline import Baseline
from tests.benchmarks.measuring import (
    Row,
    at_most,
    beside_triad,
    best_of,
    check_same,
    in_turns,
    milliseconds,
    not_given,
    settled,
    speed_ratio,
    timer,
)

KAPPA, TOLERANCE, BETA = 0.12, 1e-10, 6.0
ITERATIONS = 6  # of CG in one timing
SITES_TIMED = 1 << 18  # at least, in one timing of the hopping term
ROUNDING = {"double": 1e-13, "single": 1e-5}
PUBLISHED_PLAQUETTE = 0.593678, 0.000024  # Boyd et al., hep-lat/9602007: 16⁴ at β = 6.0


def one_core():
    return canopy.Job(machine="ideal", engine="compiled", workers=1)


def random_spinors(u):
    parts = np.random.default_rng(0).standard_normal((*u.grid.shape, 4, 3, 2))
    return parts.view(complex)[..., 0].astype(u.dtype)


def numpy_hopping(u, psi):
    total = np.zeros(psi.shape, complex)
    for mu, gamma in enumerate(wilson.GAMMA):
        link = u[..., mu, :, :]
        total += (np.eye(4) - gamma) @ (np.roll(psi, -1, mu) @ link.mT)
        total += (np.eye(4) + gamma) @ np.roll(psi @ link.conj(), 1, mu)
    return total


def hopping(*extents):
    for extent in extents or (8, 16, 24):
        for precision in ROUNDING:
            yield from _hopping(extent, precision)


def _hopping(extent, precision):
    job, calls = one_core(), _hops_timed(extent)
    u = links.hot(job, (extent,) * 4, precision)
    array, source = u.to_numpy(), random_spinors(u)
    psi, out = u.grid.from_numpy(source), u.grid.field((4, 3), u.dtype)
    is_even = (np.indices(u.grid.shape).sum(0) % 2 == 0)[..., None, None]
    expected = numpy_hopping(array, source) * is_even
    own = settled(timer(lambda: job.sweep(wilson.hop, u, psi, out, over=u.grid.even), calls=calls))
    timers = [own, Baseline(array, source).timer(expected, ROUNDING[precision], calls)]
    with grid_driver.started(array, source, KAPPA) as grid:
        ours, baseline, *theirs = in_turns(*timers, *([grid.timer("hop", calls)] if grid else []))
        if grid:
            check_same(grid.result(), expected, ROUNDING[precision], "Grid's hopping term")
    check_same(out.to_numpy(), expected, ROUNDING[precision], "The hopping term")

    def rate(time):
        return f"{1320 * extent**4 / 2 / time / 1e9:.1f} Gflop/s"

    what = f"Hopping term on one parity, {extent}⁴, {precision}, speed ÷ Grid's"
    if grid:
        yield speed_ratio(what, ours, "Grid", *theirs, 1, rate)
    else:
        yield not_given(what, "GRID", rate(ours), 1)
    yield speed_ratio("The same ÷ the baseline's", ours, "C", baseline, 0.95, rate)


def _hops_timed(extent):
    return max(4, SITES_TIMED // extent**4)


def _baseline_hop(u):
    array, source = u.to_numpy(), random_spinors(u)
    expected = numpy_hopping(array, source)
    return Baseline(array, source).timer(expected, ROUNDING["double"], _hops_timed(len(array)))


def cg(*extents):
    for extent in extents or (16, 24):
        job = one_core()
        u = links.hot(job, (extent,) * 4, "double")
        array, source = u.to_numpy(), random_spinors(u)
        own, iterate = _our_iterations(job, u, source)
        timers = [settled(own), _baseline_hop(u)]
        with grid_driver.started(array, source, KAPPA) as grid:
            if grid:
                timers.append(grid.timer("iterate", ITERATIONS))
            ours, hop, *theirs = in_turns(*timers, rounds=5)
            _check_iterate(array, source, iterate(), grid)
        what = f"A CG iteration, {extent}⁴, double: speed ÷ Grid's; time ÷ the baseline's hop"
        ratio = theirs[0] / ours if grid else math.nan
        measured = f"{ratio:.2f}; " if grid else ""
        measured += f"{ours / hop:.2f} hops ({milliseconds(ours)})"
        peer = f"Grid {milliseconds(*theirs)}" if grid else "`GRID` was not given"
        met = ratio >= 1.5 or ours / hop <= 4.3
        yield Row(what, measured, f"{peer}; C {milliseconds(hop)}", "≥ 1.5, or ≤ 4.3 hops", met)


def _our_iterations(job, u, source):
    """A timer for one iteration with `cg`'s default options, and a function that gives ψ."""
    operator = wilson.Wilson(job, u, KAPPA)
    solve = even_odd.Solver(operator, Stop(None, ITERATIONS + 1))
    psi, eta = operator.spinor(), u.grid.from_numpy(source)

    def timed():
        ends = []
        solve(psi, eta, lambda _: ends.append(time.perf_counter()))
        return (ends[ITERATIONS] - ends[0]) / ITERATIONS

    return timed, psi.to_numpy


def _check_iterate(array, source, psi, grid):
    """Both run CG on the same normal equations, so they agree after any number of iterations."""
    _check_residual(array, source, psi, 0.1, "CG's iterate")
    if grid:
        check_same(grid.result(), psi, 1e-10, "Grid's iterate")


def _residual(array, source, psi):
    return np.linalg.norm(source - psi + KAPPA * numpy_hopping(array, psi)) / np.linalg.norm(source)


def _check_residual(array, source, psi, tolerance, what):
    if not (found := _residual(array, source, psi)) <= tolerance:
        raise AssertionError(f"{what} leaves a residual of {found:.3g}, above {tolerance:g}")


def solves(extent=16, at_once=4):
    """Point sources at the origin. Grid solves for the first, and we for it or for all twelve."""
    job = one_core()
    u = links.hot(job, (extent,) * 4, "double")
    array, sources = u.to_numpy(), np.zeros((12, *u.grid.shape, 4, 3), complex)
    sources[:, 0, 0, 0, 0] = np.eye(12).reshape(12, 4, 3)
    with grid_driver.started(array, sources[0], KAPPA) as grid:
        peer, name = _grid_solve(grid, array, sources[0]) if grid else (_baseline_hop(u), "C")
        works = [
            ("A mixed solve on two rows", 1, True),
            (f"One of twelve such, {at_once} at once", 12, True),
            (f"One of twelve in double on whole links, {at_once} at once", 12, False),
        ]
        for work, count, is_mixed in works:
            own, solutions = _our_solves(job, u, sources[:count], at_once, is_mixed)
            all_ours, theirs = in_turns(settled(own), peer, rounds=4)
            for source, psi in zip(sources[:count], solutions(), strict=True):
                _check_residual(array, source, psi, TOLERANCE, work)
            what = f"{work}, {extent}⁴, to {TOLERANCE:g}, speed ÷ Grid's double CG's"
            ours = all_ours / count
            if grid:
                yield speed_ratio(what, ours, name, theirs, 2.5, milliseconds)
            else:
                figure = f"{milliseconds(ours)}, or {ours / theirs:.0f} of the baseline's hops"
                yield not_given(what, "GRID", figure, 2.5)


def _grid_solve(grid, array, source):
    """A timer, and its name. Grid stops on the residual of the normal equations, so it gets the
    loosest tolerance that still brings the true residual down to ours."""
    grid.ask("solve", TOLERANCE)
    loosest = TOLERANCE**2 / _residual(array, source, grid.result())
    for tolerance in (loosest * 0.75**n for n in range(8)):
        _, iterations = grid.ask("solve", tolerance)
        if _residual(array, source, grid.result()) <= TOLERANCE:
            return lambda t=tolerance: grid.ask("solve", t)[0], f"Grid, {iterations} iterations,"
    raise AssertionError(f"Grid does not reach a residual of {TOLERANCE:g}")


def _our_solves(job, u, sources, at_once, is_mixed):
    """A timer for solving for all of `sources`, and a function that gives the solutions.

    It is `cg --sources N`, perhaps with `--precision mixed --two-rows`. As for Grid, copying
    links is not timed.
    """
    operator = wilson.Wilson(job, u, KAPPA)
    quick = two_rows.TwoRowWilson(job, u, KAPPA, 1.0, np.complex64)
    quick.update_links()
    stop = Stop(TOLERANCE, 1000)
    solver = even_odd.Solver(operator, stop, quick if is_mixed else None, at_once)
    pairs = [(operator.spinor(), u.grid.from_numpy(source)) for source in sources]

    def solve_all():
        for first in range(0, len(pairs), at_once):
            solver.abreast(pairs[first : first + at_once], lambda _: None)

    return timer(solve_all), lambda: (psi.to_numpy() for psi, _ in pairs)


def su3():
    job, products = one_core(), su3_program.PRODUCTS
    grid = job.grid(products)
    a, b, c = (grid.field((3, 3), np.complex64) for _ in range(3))
    job.sweep(su3_program.draw, a)
    job.sweep(su3_program.draw, b)
    best, triad = beside_triad(best_of(8, settled(timer(job.sweep, su3_program.multiply, c, a, b))))
    check_same(c.to_numpy(), a.to_numpy() @ b.to_numpy(), ROUNDING["single"], "The product")
    rate = products / best / 1e9
    measured = f"{198 * rate:.1f} Gflop/s, {3 * 72 * rate:.1f} GB/s"
    yield Row(f"SU(3) product, {products:,}, single", measured, f"triad {triad:.1f} GB/s")


def heat_bath(extent=8, sweeps=20):
    job = one_core()
    u = links.cold(job, (extent,) * 4, "double")
    own = settled(timer(updates.update, job, updates.heat_bath, u, BETA, calls=sweeps))

    def check(plaquette, whose):  # one configuration of 8⁴ scatters by about 0.002
        check_same(plaquette, PUBLISHED_PLAQUETTE[0], 0.02, f"{whose} plaquette")

    def peer():
        a_sweep, plaquette = milc.heat_bath(extent, BETA, sweeps)
        check(plaquette, "MILC's")
        return a_sweep

    ours, *theirs = in_turns(own, *([peer] if milc.command() else []))
    check(links.plaquette(job, u), "Our")
    what = f"A heat-bath sweep, {extent}⁴, double, speed ÷ MILC's"
    if theirs:
        yield speed_ratio(what, ours, "MILC", *theirs, 4, milliseconds)
    else:
        yield not_given(what, "MILC", milliseconds(ours), 4)


def plaquette():
    result = heatbath.main(canopy.Job(), lattice=(16,) * 4, warmup=200, sweeps=1000, overrelax=2)
    mean, error = result["plaquette"], result["plaquette_error"]
    published, its_error = PUBLISHED_PLAQUETTE
    apart = abs(mean - published) / math.hypot(error, its_error)
    measured = f"{mean:.6f}({1e6 * error:.0f}), {apart:.1f} σ off"
    peer = f"Boyd et al. {published}({1e6 * its_error:.0f})"
    yield Row("Plaquette, 16⁴, β = 6.0", measured, peer, *at_most(apart, 2, " σ"))
