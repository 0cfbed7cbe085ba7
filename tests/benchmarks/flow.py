"""The gradient flow beside MILC's, on the same links, by the same scheme of third order.

Measurements are included on both sides, since MILC's clock cannot leave them out: one before the
first step, and one after each. Beside the clover's energies and charge, MILC measures plaquettes
and rectangles. `canopy run flow` does not, so here a further sweep does, in our time.
Neither side's time has the reading of the links.
"""

import itertools
import tempfile
from pathlib import Path

import numpy as np

from programs.qcd import gradient_flow, links, paths, updates
from tests.benchmarks import milc
from tests.benchmarks.measuring import (
    check_same,
    in_turns,
    milliseconds,
    not_given,
    seconds,
    settled,
    speed_ratio,
)
from tests.benchmarks.qcd import BETA, one_core

STEP = 0.0625
AGREEMENT = 1e-10


async def small_loops(site, u):
    """Re Tr of the plaquettes and of the rectangles, each as means in space and in time."""

    async def loop(a, b):
        halves = [await paths.product(site, u, path) for path in ([b, a], [a, b])]
        return np.vdot(*halves).real

    means = np.zeros((2, 2))
    for (_, x), (nu, y) in itertools.combinations(enumerate(site.grid.axes), 2):
        means[0, int(nu == 3)] += await loop(x, y) / 3
        means[1, int(nu == 3)] += (await loop(2 * x, y) + await loop(x, 2 * y)) / 6
    return means.ravel()


def flow(extent=16, steps=4):
    job = one_core()
    u = links.cold(job, (extent,) * 4, "double")
    for _ in range(5):
        updates.update(job, updates.heat_bath, u, BETA)
    with tempfile.TemporaryDirectory() as folder:
        links.save(job, u, file := Path(folder, "links"), "nersc", "double")
        start = u.to_numpy()
        for action in gradient_flow.FORCES:
            yield _beside_milc(job, u, start, file, action, steps)


def _beside_milc(job, u, start, file, action, steps):
    extent, integrator, found = len(start), gradient_flow.Flow(job, u, action), []

    def measure():
        temporal, spatial, charge = gradient_flow.measure(job, u)
        return [temporal, spatial, *job.sweep(small_loops, u) / extent**4, charge]

    def run():
        found[:] = [measure()]
        for _ in range(steps):
            integrator.step(STEP)
            found.append(measure())

    def own():
        u.assign(start)
        return seconds(run) / steps

    def peer():
        time, expected = milc.flow(extent, file, action, STEP, steps)
        check_same(np.array(found), np.array(expected), AGREEMENT, f"The {action} flow")
        return time / steps

    peers = [peer] if milc.command("MILC_FLOW") else []
    ours, *theirs = in_turns(settled(own), *peers, rounds=3)
    what = f"A {action.title()} flow step with its measurements, {extent}⁴, double, speed ÷ MILC's"
    if theirs:
        return speed_ratio(what, ours, "MILC", *theirs, 2, milliseconds)
    return not_given(what, "MILC_FLOW", milliseconds(ours), 2)
