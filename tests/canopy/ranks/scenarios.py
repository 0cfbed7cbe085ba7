"""Small programs that must give on real ranks what they give in the emulator.

As a script, it runs them all and leaves each rank's findings in the folder that it is given.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import trio

import canopy
from canopy import collectives
from canopy.job.job import runner_of
from tests.canopy.common import counts, noise, record_schedules
from tests.canopy.ranks.wiretap import wiretap

AHEAD = canopy.Machine.load("acpmaps").with_settings({"transfers.posting": "ahead"})
SETTINGS = {
    "compiled": {"engine": "compiled", "threads": 5},
    "compiled, one by one": {"engine": "compiled", "multithreading": False, "machine": AHEAD},
    "compiled, merged": {"engine": "compiled", "merge_rounds": True},
    "actors": {"engine": "actors", "threads": 5},
    "actors, one by one": {"engine": "actors", "multithreading": False, "machine": AHEAD},
}
# By the count of ranks. Each rank compiles for itself, so the larger launches try fewer.
TRIED = {
    2: list(SETTINGS),
    3: ["compiled", "actors, one by one"],
    4: ["compiled, merged", "actors"],
}


async def blend(site, u, tag):
    total = (await site.gather(u, site.grid.neighbors)).sum(axis=0)
    far, mark = await site.gather([u[1], tag], [(3, -2), (1, 1)])
    site.write(u, 0.25 * total + far * mark + site.random())
    site.write(tag, await site.read(tag, (-1, 0)))


def stencil(job):
    """Uneven splits, an open edge, views, and two types in one message."""
    grid = job.grid((9, 7), ("periodic", "open"))
    u = grid.from_numpy(noise((9, 7, 2), complex), outside=2)
    tag = grid.from_numpy(noise((9, 7), "int8"), outside=1)
    for over in (grid, grid.subset(lambda x, y: (x + 2 * y) % 3 == 0), grid):
        job.sweep(blend, u, tag, over=over)
    return u.to_numpy(), tag.to_numpy(), job.random_epoch


async def smooth(site, u):
    site.write(u, (await site.gather(u, site.grid.neighbors)).sum() / 7)


def red_black(job):
    """In place, and large enough for whole vectors of ghosts beside an interior."""
    shape = (12, 16, 16) if runner_of(job).engines.settings.engine == "compiled" else (6, 2, 4)
    grid = job.grid(shape)
    u = grid.from_numpy(noise(shape, "float32"))
    for over in (grid.even, grid.odd, grid.even):
        job.sweep(smooth, u, over=over)
    return u.to_numpy()


async def chase(site, table, link, out):
    first = await site.read(link, at=await site.read(link))
    site.write(out, await site.read(table, at=first))
    site.write(link, first + site.coords[0] % 2)


def chains(job):
    """Addresses that come from remote values, and that change with every sweep."""
    grid, other = job.grid(23), job.grid(11, "open")
    table = other.from_numpy(noise((11, 3)), outside=-1)
    link, out = grid.from_numpy(noise(23, int) % 23), grid.field(3)
    found = []
    for _ in range(3):
        job.sweep(chase, table, link, out, over=grid)
        found.append(out.to_numpy())
    return found


async def spray(site, value, bins, mirror):
    (x,) = site.coords
    own = await site.read(value)
    site.add(bins, own, at=x * x)
    site.write(mirror[0], own[0], at=-x)
    ahead = await site.read(value, (5,))
    site.add(bins[1], ahead[0], at=x * x)
    site.write(mirror[0], ahead[1], at=-x)
    if x % 3:
        site.add(mirror[1], 1.5)


def remote_changes(job):
    """Sums of floats show the order of the adds."""
    grid = job.grid(19)
    value, mirror = grid.from_numpy(1e6 ** noise((19, 2))), grid.field(2)
    bins = job.grid(5).field(2)
    for _ in range(2):
        job.sweep(spray, value, bins, mirror)
    return bins.to_numpy(), mirror.to_numpy()


async def either(site, a, b, out):
    if await site.read(a) > 0:
        site.write(out, await site.read(a, (1, 0)))
    else:
        site.write(out, await site.read(b, (1, 0)))


def branches(job):
    grid = job.grid((8, 3))
    a, b, out = grid.from_numpy(noise((8, 3))), grid.from_numpy(noise((8, 3), seed=1)), grid.field()
    job.sweep(either, a, b, out)
    return out.to_numpy()


async def fetch(site, source, where, target):
    site.write(target, await site.read(source, where))
    return np.array(site.coords), None, site.coords[0] == 0


def empty_ranks(job):
    fine, coarse, lone = job.grid((6, 4)), job.grid((1, 2)), job.grid((3, 2), nodes=1)
    u, v, w = fine.from_numpy(noise((6, 4))), coarse.field(), lone.field()
    totals = [
        job.sweep(fetch, u, lone.map(fine, lambda x, y: (2 * x, 2 * y + 1)), w, over=lone),
        job.sweep(
            fetch, w, coarse.map(lone, lambda x, y: (x + 2, y)), v, over=coarse, reduce="min"
        ),
        job.sweep(fetch, v, fine.map(coarse, lambda x, y: (x, y)), u, over=fine, reduce="max"),
        job.sweep(fetch, u, (1, 0), u, over=fine.subset(lambda x, y: x > 9)),
    ]
    return totals, u.to_numpy(), v.to_numpy(), w.to_numpy()


def assigning_with_empty_ranks(job):
    fields = [job.grid(shape).field() for shape in ((1, 1), (2, 2), 3)]
    for field in fields:
        field.assign(noise(field.grid.shape))
    return [field.to_numpy() for field in fields]


async def touchy(site, u):
    value = await site.read(u, (1,))
    if value == 7:
        raise ValueError("seven")
    site.write(u, value)


async def collide(site, u):
    site.write(u, site.index, at=site.coords[0] % 11)


async def late_and_early(site, u):
    if site.coords == (1, 0):
        raise IndexError("at once")
    await site.read(u, (0, 6))
    site.write(u, 1.0, at=(0, 0))
    if site.coords == (0, 11):
        raise ValueError("first, but on the last rank and later")


def failures(job):
    """Each rank gets the error, nothing changes, and the job goes on."""
    grid = job.grid(12)
    u, errors = grid.from_numpy(np.arange(12.0)), []
    actions = [
        lambda: job.sweep(touchy, u),
        lambda: job.sweep(collide, u),
        lambda: u.assign(lambda x: [1, 2][x.max() // 11 * 5]),
        lambda: job.sweep(late_and_early, job.grid((2, 12), nodes=(1, job.nodes)).field()),
    ]
    for action in actions:
        try:
            action()
        except (ValueError, IndexError, canopy.CanopyError) as error:
            errors.append((type(error).__name__, str(error), getattr(error, "__notes__", [])[:1]))
    errors[2] = errors[2][:2]
    unchanged = u.to_numpy()
    u.assign(lambda x: -x)
    job.sweep(touchy, u)
    return errors, unchanged, u.to_numpy()


def moved_blocks(job):
    array, n = noise((12, 12, 2), complex), job.nodes
    rows = job.grid((12, 12), nodes=(n, 1)).from_numpy(array)
    lone, columns = (job.grid((12, 12), nodes=x).field(2, complex) for x in (1, (1, n)))
    copies, total, stacked = (rows.grid.field(x, complex) for x in (2, 2, (n, 2)))
    collectives.gather(job, rows, lone)
    collectives.scatter(job, lone, columns)
    collectives.all_to_all(job, columns, rows)
    collectives.broadcast(job, rows, copies, root=n - 1)
    collectives.all_reduce(job, rows, total)
    collectives.all_gather(job, rows, stacked)
    collectives.barrier(job)
    return [field.to_numpy() for field in (lone, columns, rows, copies, total, stacked)]


def statements(job):
    """Halves, which add up exactly in any order."""
    found = []
    for owners in None, "cyclic":
        grid = job.grid((3, 7), ("open", "periodic"), owners=owners)
        x = grid.from_numpy(noise((3, 7, 2), int) / 2, outside=1)
        x[grid.subset(lambda m, n: m != n)] += 3 * x.shift((1, -2))
        found += x.to_numpy(), np.vdot(x, x), x.sum(axis=0), x.sum(axis=1)
    return found


async def marked(site, u, out):
    around = await site.gather(u, site.grid.neighbors)
    site.write(out, around @ np.arange(6) + site.index + 1000 * site.coords[1])


def long_in_time(job):
    """The ranks share the last axis, which they then lay out first."""
    grid = job.grid((4, 6, 24), ("periodic", "open", "periodic"), nodes=(1, 1, job.nodes))
    u, out = grid.from_numpy(noise(grid.shape, int)), grid.field(dtype=int)
    job.sweep(marked, u, out, over=grid.odd)
    return out.to_numpy(), out.sum(axis=(0, 1)), out.sum(axis=2)


SCENARIOS = [
    long_in_time,
    stencil,
    red_black,
    chains,
    remote_changes,
    branches,
    empty_ranks,
    assigning_with_empty_ranks,
    failures,
    moved_blocks,
    statements,
]


def findings(scenario, setting, nodes=None):
    job = canopy.Job(nodes=nodes, **SETTINGS[setting])
    schedules = record_schedules(job)
    values = scenario(job)
    return {
        "values": values,
        "counts": counts(job),
        "schedules": schedules,
        "emulated_seconds": job.report().emulated_seconds,
    }


def real_messages(setting):
    """Those of two repeated sweeps, beside the report's transfers and bytes."""
    job = canopy.Job(**SETTINGS[setting])
    grid, line = job.grid((40, 9), ("periodic", "open")), job.grid(19)
    u, tag = grid.field(2, complex), grid.field(dtype="int8")
    sweeps = [(blend, u, tag), (spray, line.field(2), job.grid(5).field(2), line.field(2))]
    for sweep in sweeps:
        job.sweep(*sweep)
    job.reset_report()
    with wiretap() as tap:
        for sweep in sweeps:
            job.sweep(*sweep)
    # A reply counts with its request.
    letters = [0 for x in tap.letters if type(pickle.loads(x)).__name__ != "_Reply"]
    return {"sent": tap.sent + letters, "report": job.report().to_dict()}


async def scaled(site, u, factor):
    site.write(u, factor * await site.read(u, (1,)))
    return factor


async def two_minds(site, a, b, first):
    site.write(a, await site.read(a if first else b, (3,)))


def unlike_arguments():
    """Ranks may pass different ordinary values, and then have different traces."""
    job = canopy.Job()
    grid = job.grid(12)
    u, a, b = (grid.from_numpy(np.arange(12.0) * sign) for sign in (1, 1, -1))
    total = [job.sweep(scaled, u, 1 + job.rank * turn) for turn in (0, 1, 0)]
    job.sweep(two_minds, a, b, job.rank == 0)
    held = [(where, values.tolist()) for where, values in a.local_pieces()]
    ranks = collectives.gather_objects(job, job.rank)
    return {"u": u.to_numpy(), "a": a.to_numpy(), "total": total, "held": held, "ranks": ranks}


def transforms(nodes=None):
    """Ranks and the emulator agree on the values only to rounding, so this is no scenario."""
    job, values = canopy.Job(nodes=nodes), []
    schedules = record_schedules(job)
    for grid, shape, dtype, axes in [
        (job.grid((6, 5, 7)), (2,), complex, None),
        (job.grid((9, 4), nodes=(job.nodes, 1)), (), "float32", 0),
        (job.grid((5, 2), nodes=(1, job.nodes)), (3,), int, None),
        (job.grid(360), (), complex, None),
        (job.grid(101, nodes=2), (), "complex64", None),
        (job.grid(12, nodes=1), (), float, None),
        (job.grid((5, 7), owners="cyclic"), (2,), complex, None),
        (job.grid((5, 7), owners=lambda x, y: x % job.nodes), (), complex, 1),
    ]:
        x = grid.from_numpy(noise(grid.shape + shape, dtype))
        values += [canopy.fft(x, axes, inverse).to_numpy() for inverse in (False, True)]
    return {"values": values, "schedules": schedules, "seconds": job.report().emulated_seconds}


def transforms_of_unlike_fields():
    job = canopy.Job()
    x = job.grid(12).field(2)
    try:
        canopy.fft(x[min(job.rank, 1)])
    except canopy.CanopyError as error:
        return str(error)


def overlapping_sweeps():
    job, refused = canopy.Job(), []
    u = job.grid(12).field()

    async def sweep():
        try:
            await job.sweep_async(scaled, u, 1)
        except canopy.CanopyError as error:
            refused.append(str(error))

    async def both():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(sweep)
            nursery.start_soon(sweep)

    trio.run(both)
    return refused


if __name__ == "__main__":
    tried = TRIED[canopy.Job().ranks]
    found = {(f.__name__, name): findings(f, name) for f in SCENARIOS for name in tried}
    found |= {("real_messages", name): real_messages(name) for name in SETTINGS}
    found["overlapping_sweeps"] = overlapping_sweeps()
    found["transforms"] = transforms()
    found["transforms_of_unlike_fields"] = transforms_of_unlike_fields()
    found["unlike_arguments"] = unlike_arguments()
    Path(sys.argv[1], f"{canopy.Job().rank}.pickle").write_bytes(pickle.dumps(found))
