"""Lattice QCD, timed beside the triad. Plain NumPy checks the answers."""

import math
import time

import numpy as np

import canopy
from programs import heatbath
from programs import su3 as su3_program
from programs.common.stopping import Stop
from programs.qcd import even_odd, links, updates, wilson
from tests.benchmarks.measuring import (
    Row,
    at_least,
    at_most,
    beside_triad,
    best_of,
    check_same,
    timer,
)

HOPPING = {  # the targets, in Gflop/s ÷ triad
    (16, "double"): 0.45,
    (16, "single"): 0.95,
    (8, "double"): 0.60,
    (8, "single"): 1.35,
}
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


def hopping():
    for (extent, precision), target in HOPPING.items():
        job = one_core()
        u = links.hot(job, (extent,) * 4, precision)
        psi, out = u.grid.from_numpy(random_spinors(u)), u.grid.field((4, 3), u.dtype)
        hop = timer(job.sweep, wilson.hop, u, psi, out)
        first = hop()
        best, triad = beside_triad(best_of(8 if extent > 8 else 40, hop))
        expected = numpy_hopping(u.to_numpy(), psi.to_numpy())
        check_same(out.to_numpy(), expected, ROUNDING[precision], "The hopping term")
        what = f"Hopping term, {extent}⁴, {precision}, Gflop/s ÷ triad"
        yield _over_triad(what, 1320 * extent**4 / best / 1e9, triad, target)
        if (extent, precision) == (16, "double"):
            what = "Its first sweep, compiling included"
            yield Row(what, f"{first:.2f} s", "", *at_most(first, 2, " s"))


def cg(kappa=0.12, tolerance=1e-8):
    job = one_core()
    u = links.hot(job, (16,) * 4, "double")
    operator, source = wilson.Wilson(job, u, kappa), random_spinors(u)
    solve = even_odd.Solver(operator, Stop(tolerance, 1000))
    psi, eta = operator.spinor(), u.grid.from_numpy(source)

    def an_iteration():
        ends = []
        solve(psi, eta, lambda _: ends.append(time.perf_counter()))
        return np.diff(ends).min()

    best, triad = beside_triad(an_iteration, rounds=3)
    solution = psi.to_numpy()
    image = solution - kappa * numpy_hopping(u.to_numpy(), solution)
    check_same(image, source, 10 * tolerance, "CG's solution")
    measured = f"{best * triad:.2f} ({1e3 * best:.1f} ms × {triad:.1f} GB/s)"
    what = "A CG iteration, 16⁴, double, GB of triad"
    yield Row(what, measured, "", *at_most(best * triad, 0.60))


def su3():
    job, products = one_core(), su3_program.PRODUCTS
    grid = job.grid(products)
    a, b, c = (grid.field((3, 3), np.complex64) for _ in range(3))
    job.sweep(su3_program.draw, a)
    job.sweep(su3_program.draw, b)
    best, triad = beside_triad(best_of(8, timer(job.sweep, su3_program.multiply, c, a, b)))
    check_same(c.to_numpy(), a.to_numpy() @ b.to_numpy(), ROUNDING["single"], "The product")
    what = f"SU(3) product, {products:,}, single, Gflop/s ÷ triad"
    yield _over_triad(what, 198 * products / best / 1e9, triad, 0.90)


def heat_bath():
    job = one_core()
    u = links.cold(job, (8,) * 4, "double")
    update = timer(updates.update, job, updates.heat_bath, u, 6.0)
    best, triad = beside_triad(best_of(8, update))
    # One configuration of 8⁴ scatters by about 0.002.
    check_same(links.plaquette(job, u), PUBLISHED_PLAQUETTE[0], 0.02, "The plaquette")
    what = "Heat bath, 8⁴, double, M links/s ÷ triad"
    yield _over_triad(what, 4 * 8**4 / best / 1e6, triad, 0.12)


def plaquette():
    result = heatbath.main(canopy.Job(), lattice=(16,) * 4, warmup=200, sweeps=1000, overrelax=2)
    mean, error = result["plaquette"], result["plaquette_error"]
    published, its_error = PUBLISHED_PLAQUETTE
    apart = abs(mean - published) / math.hypot(error, its_error)
    measured = f"{mean:.6f}({1e6 * error:.0f}), {apart:.1f} σ off"
    peer = f"Boyd et al. {published}({1e6 * its_error:.0f})"
    yield Row("Plaquette, 16⁴, β = 6.0", measured, peer, *at_most(apart, 2, " σ"))


def _over_triad(what, rate, triad, target):
    measured = f"{rate / triad:.3g} ({rate:.1f} ÷ {triad:.1f})"
    return Row(what, measured, "", *at_least(rate / triad, target))
