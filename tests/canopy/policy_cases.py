"""Random programs of a few sweeps, which a job can run and the oracle of policies can count."""

from typing import NamedTuple

import numpy as np

import canopy
from tests.canopy import oracle
from tests.canopy.policy_oracle import Access, Oracle

COUNTS = "remote_reads", "remote_writes", "transfers", "bytes", "blocks", "rounds", "suspensions"
# An owner can add up a "summed" vector. A "dotted" one meets the reader's own.
NBYTES = {"scalar": 8, "other": 8, "summed": 24, "dotted": 16, "count": 8, "peak": 8, "flag": 8}
VERBS = {"count": "add", "peak": "maximum", "flag": "write"}
SWITCHES = "distinct", "keep", "combine", "offload", "overlap"


class Sweep(NamedTuple):
    steps: tuple  # each has (field, where) for the reads of one gather, or for one change
    output: str
    parity: int | None
    trips: bool  # whether each site goes through the steps as often as a field says
    assigned: str | None  # before it


async def task(site, fields, maps, steps, output, trips):
    own = await site.read(fields["own"])
    total, size = own, int(np.prod(site.grid.shape))
    for _ in range(await site.read(fields["trips"]) if trips else 1):
        for step in steps:
            (name, where), names = step[0], [fields[x] for x, _ in step]
            if where == "field":
                places = {"at": [await site.read(fields["where"])] * len(step)}
            elif where == "index":
                index = (site.index * 7 + 3) % size // 2
                places = {"at": [np.unravel_index(index, site.grid.shape)] * len(step)}
            else:
                places = {"wheres": [maps[x] if type(x) is int else x for _, x in step]}
            if name in VERBS:
                ((key, (place,)),) = places.items()
                value = {"count": site.index, "peak": total, "flag": 1.0}[name]
                getattr(site, VERBS[name])(names[0], value, **{key.rstrip("s"): place})
                continue
            for (name, _), value in zip(step, await site.gather(names, **places), strict=True):
                value = value.sum() if name == "summed" else value
                total = total * own + ((value * own).sum() if name == "dotted" else value)
    site.write(fields[output], total)
    return total


class Case:
    """All follows from the seed and the count of nodes."""

    def __init__(self, seed, nodes=None):
        rng = self._rng = np.random.default_rng(seed)
        ndim = int(rng.integers(1, 4))
        self.shape = tuple(2 * int(x) for x in rng.integers(1, [0, 24, 6, 4][ndim], ndim))
        self.boundary = tuple(str(x) for x in rng.choice(["periodic", "periodic", "open"], ndim))
        self.nodes = int(rng.choice([2, 3, 4, 6, 7, 12, 16])) if nodes is None else nodes
        self.threads = int(rng.choice([1, 2, 5, 512]))
        self.owners = rng.integers(0, self.nodes, self.shape) if rng.random() < 0.2 else None
        self.settings = {name: True for name in SWITCHES if rng.random() < 0.45}
        self.settings["hops"] = int(rng.choice([1, 1, 2, 3]))
        self.settings["buffer_bytes"] = [None, None, None, 5, 16, 60][rng.integers(6)]
        self.is_regular = rng.random() < 0.5  # and so can be predicted
        coords, extents = np.moveaxis(np.indices(self.shape), 0, -1), np.array(self.shape)
        self.maps = [coords // 2, rng.integers(0, extents, coords.shape)]
        self.where = rng.integers(0, extents // 2, coords.shape)
        self.trips = rng.integers(0, 3, self.shape)
        first, second = self._sweep(), self._sweep()
        self.sweeps = [first, second, first._replace(assigned=None), first, second]

    def job(self, **options):
        coalescing = canopy.Coalescing(**self.settings)
        return canopy.Job(
            nodes=self.nodes, threads=self.threads, **{"coalescing": coalescing} | options
        )

    def run(self, job):
        """The values, and each sweep's counts."""
        grid, rng = (
            job.grid(self.shape, self.boundary, owners=self.owners),
            np.random.default_rng(0),
        )
        shapes = {"summed": (3,), "dotted": (2,)}
        names = "own", "output", "scalar", "other", "summed", "dotted", "peak", "flag"
        fields = {
            x: grid.from_numpy(rng.uniform(0, 1, self.shape + shapes.get(x, ()))) for x in names
        }
        fields |= {"where": grid.from_numpy(self.where), "trips": grid.from_numpy(self.trips)}
        fields["count"], maps = grid.field(dtype=int), [grid.map(grid, x) for x in self.maps]
        sums, counts = [], []
        for steps, output, parity, trips, assigned in self.sweeps:
            if assigned:
                fields[assigned].assign(0.25)
            over = grid if parity is None else (grid.even, grid.odd)[parity]
            sums.append(job.sweep(task, fields, maps, steps, output, trips, over=over))
            counts.append({name: getattr(job.report(), name) for name in COUNTS})
        values = (
            None if job.predict else (sums, {x: y.to_numpy().tolist() for x, y in fields.items()})
        )
        return values, counts

    def expected(self):
        layout = self.job().grid(self.shape, self.boundary).nodes
        model, counts = Oracle(self.nodes, self.threads, **self.settings), []
        for sweep in self.sweeps:
            model.written(sweep.assigned)
            scripts = [[] for _ in range(self.nodes)]
            for site in np.ndindex(self.shape):
                if sweep.parity in (None, sum(site) % 2):
                    steps = [self._accesses(site, x, layout, sweep.trips) for x in sweep.steps]
                    scripts[self._owner(site, layout)].append(
                        steps * (self.trips[site] if sweep.trips else 1)
                    )
            model.sweep(scripts, [sweep.output])
            counts.append({name: model.counts[name] for name in COUNTS})
        return counts

    def _sweep(self):
        rng, steps = self._rng, []
        for _ in range(rng.integers(1, 5)):
            computed = [None, None, None, "index", "index" if self.is_regular else "field"][
                rng.integers(5)
            ]
            names = (
                rng.choice([*VERBS], 1)
                if rng.random() < 0.3
                else rng.choice([*NBYTES][:4], rng.integers(1, 4))
            )
            steps.append(tuple((str(x), computed or self._where()) for x in names))
        output, assigned = (
            str(rng.choice(["output", "output", "scalar", "other"])) for _ in range(2)
        )
        trips = not self.is_regular and rng.random() < 0.3
        return Sweep(tuple(steps), output, [None, None, 0, 1][rng.integers(4)], trips, assigned)

    def _where(self):
        if self._rng.random() < 0.2:
            return int(self._rng.integers(2))
        return tuple(int(x) for x in self._rng.choice([0, 1, -1, 2, -3], len(self.shape)))

    def _owner(self, site, layout):
        owner = oracle.owner(site, self.shape, layout, self.boundary)
        return (
            owner
            if owner is None or self.owners is None
            else self.owners[tuple(np.mod(site, self.shape))]
        )

    def _accesses(self, site, step, layout, in_loop):
        found, index = [], np.ravel_multi_index(site, self.shape)
        for name, where in step:
            if where == "index":
                target = np.unravel_index((index * 7 + 3) % np.prod(self.shape) // 2, self.shape)
            elif type(where) is tuple:
                target = np.add(site, where)
            else:
                target = (self.where if where == "field" else self.maps[where])[site]
            if (owner := self._owner(target, layout)) is not None:
                place = int(np.ravel_multi_index(target, self.shape, "wrap"))
                route = where if name == "summed" and not in_loop else None
                found.append(
                    Access(int(owner), name, place, NBYTES[name], route, VERBS.get(name, "read"))
                )
        return found
