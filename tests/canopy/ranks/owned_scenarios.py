"""The scenarios on grids with `owners`, and what else must work on those.

As a script, it runs them all and leaves each rank's findings in the folder that it is given.
"""

import itertools
import math
import os
import pickle
import sys
from pathlib import Path

import numpy as np

import canopy
from canopy import collectives
from canopy.lattice.handles import view_of
from programs import gauge_files
from programs.formats import npy_files
from tests.canopy.common import counts, noise, record_schedules
from tests.canopy.ranks import scenarios
from tests.canopy.ranks.trials import refusal

CASES = [
    ("compiled", "random"),
    ("compiled, one by one", "patches"),
    ("compiled, merged", "cyclic"),
    ("actors", "patches"),
]
SHAPE = 5, 4, 6


class OwningJob(canopy.Job):
    """Gives each of its grids other owners, in one `style`."""

    def __init__(self, style, **options):
        super().__init__(**options)
        self.style, self.rng = style, np.random.default_rng(5)

    def grid(self, shape, boundary="periodic", nodes=None, owners=None):
        count, size = math.prod(np.atleast_1d(nodes or self.nodes)), np.prod(shape)
        owners = self.style
        if owners == "random":
            owners = self.rng.integers(count, size=shape)
        elif owners == "patches":  # small boxes that overlap, with holes or none; or no sites
            cuts = np.sort(self.rng.integers(size + 1, size=count - 1))
            blurred = np.arange(size) + self.rng.integers(self.rng.choice([1, 5]), size=size)
            owners = self.rng.permutation(count)[np.searchsorted(cuts, blurred)].reshape(shape)
        return super().grid(shape, boundary, nodes, owners=owners)


async def wander(site, link, trips, weight, seen):
    here, total = site.index, 0.0
    for _ in range(await site.read(trips)):
        here = await site.read(link, at=here)
        total += await site.read(weight, at=here)
        site.add(seen, 1, at=here)
    site.write(weight, total + await site.read(weight, (1,)))
    return here


def loops(job):
    """Direct sweeps, between grids with different owners."""
    grid, link = job.grid(41), job.grid(41).from_numpy(noise(41, int) % 41)
    trips, weight = grid.from_numpy(noise(41, int, 1) % 4), grid.from_numpy(noise(41))
    seen, sets = job.grid(41).field(dtype=int), (grid, grid.subset(lambda x: x % 3 > 0))
    totals = [job.sweep(wander, link, trips, weight, seen, over=over) for over in sets]
    return totals, len(sets[1]), weight.to_numpy(), seen.to_numpy()


async def hopeless(site, u):
    raise ValueError("everywhere")


def failures(job):
    u, errors = job.grid(12).from_numpy(np.arange(12.0) % 5 + 3), []
    sweeps = [(scenarios.touchy, None), (scenarios.collide, None)]
    sweeps += [(hopeless, x) for x in (None, u.grid.odd, u.grid.subset(lambda x: x > 4))]
    for task, over in sweeps:
        try:
            job.sweep(task, u, over=over)
        except (ValueError, canopy.CanopyError) as error:
            errors.append((str(error), getattr(error, "__notes__", [])[:1]))
    u.assign(lambda x: -x)
    job.sweep(scenarios.touchy, u)
    return errors, u.to_numpy()


def moved_sites(job):
    fields = [job.grid((7, 5), nodes=x).field(2, complex) for x in (None, 1, None, None)]
    fields.append(canopy.Job.grid(job, (7, 5)).field(2, complex))
    fields[0].assign(noise((7, 5, 2), complex))
    moves = collectives.gather, collectives.scatter, *[collectives.all_to_all] * 2
    for move, pair in zip(moves, itertools.pairwise(fields), strict=True):
        move(job, *pair)
    return [field.to_numpy() for field in fields]


SCENARIOS = [
    *(scenarios.stencil, scenarios.red_black, scenarios.chains, scenarios.remote_changes),
    *(scenarios.branches, scenarios.empty_ranks, loops, failures, moved_sites),
]


def findings(scenario, setting, style, nodes=None):
    job = OwningJob(style, nodes=nodes, **scenarios.SETTINGS[setting])
    schedules = record_schedules(job)
    values, seconds = scenario(job), job.report().emulated_seconds
    return {"values": values, "counts": counts(job), "schedules": schedules, "seconds": seconds}


def files(style, nodes=None):
    """Writes files named by the style, and loads the checkpoint on other owners."""
    job = OwningJob(style, nodes=nodes)
    u = job.grid(SHAPE).from_numpy(noise((*SHAPE, 2), "float32"))
    canopy.save_checkpoint(f"{style}.npz", job, u=u)
    npy_files.save_field(job, Path(f"{style}.npy"), u)
    phases = np.exp(1j * noise((2, 3, 2, 4, 4, 1)) * [1, 2, -3])
    links = job.grid((2, 3, 2, 4)).from_numpy(phases[..., None] * np.eye(3))
    header = {"format": "ildg", "plaquette": 0.5, "link_trace": 0.0}
    gauge_files.write_gauge(f"{style}.ildg", links.grid.shape, links, **header, job=job)
    job.style = "random"
    loaded = [job.grid(SHAPE, nodes=x).field(2, "float32") for x in (None, 1)]
    stamps = [view_of(x).storage.stamp for x in loaded]
    for field in loaded:
        canopy.load_checkpoint(f"{style}.npz", job, u=field)
    return {
        "loaded": [x.to_numpy() for x in loaded],
        "changed": [view_of(x).storage.stamp not in stamps for x in loaded],
        "pieces": {order: list(u.local_pieces(order)) for order in "CF"},
    }


def refusals():
    job = canopy.Job()
    unlike = (np.arange(9) + job.rank) % job.nodes, np.arange(9) % job.nodes - (job.rank == 1)
    return [refusal(lambda x=x: job.grid(9, owners=x)) for x in unlike]


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    found = {(f.__name__, *case): findings(f, *case) for f in SCENARIOS for case in CASES}
    found |= {"refusals": refusals()} | {style: files(style) for style in ("cyclic", "patches")}
    Path(f"{canopy.Job().rank}.pickle").write_bytes(pickle.dumps(found))
