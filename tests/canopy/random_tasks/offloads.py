"""Random arithmetic on remote vectors, which must give the same bits whoever works it out.

`mpiexec -n 3 python -m tests.canopy.random_tasks.offloads FIRST END` tries many seeds.
"""

import random
import sys

import numpy as np

import canopy
from tests.canopy.common import noise
from tests.canopy.random_tasks.trial import indented, loaded

PLACES = ["(1, 0)", "(-1, 0)", "(0, 1)", "(2, -1)", "where", "at=(site.coords[1], 3)"]
FORMS = [
    *("{} + {}", "{} - {}", "{} * {}", "{} * {} + {}", "np.sin({})", "np.exp(-abs({}))"),
    *("max({}, {})", "({} if {} > 0 else {})", "float({} > {})", "np.sqrt(abs({}))"),
    *("table[int({} > 0)]", "np.tanh({}) * scale", "np.hypot({}, {})", "int({} > 0) + 1"),
]
ENDS = [
    "site.write(out, {})",
    "site.write(out, {}); return own",
    "site.maximum(out, {}, (1, 1))",
    "return {}",
]


def expression(rng, leaves, depth):
    if not depth:
        return rng.choice(leaves)
    form = rng.choice(FORMS)
    parts = (f"({expression(rng, leaves, rng.randrange(depth))})" for _ in range(form.count("{}")))
    return form.format(*parts)


def source(rng):
    lines = ["own = total = await site.read(b)"]
    for _ in range(rng.randint(1, 3)):
        place, leaves = rng.choice(PLACES), ["x[0].real", "x[1].imag", "x[2].real", "x.sum().real"]
        step = [f"x = await site.read(a, {place})"]
        if rng.random() < 0.5:
            step, leaves = [*step, f"y = await site.read(b, {place})"], [*leaves, "y"]
        far, near = (expression(rng, leaves, 3) for _ in range(2))
        step.append(f"total = total * ({far}) + own * ({near})")
        lines += ["if own > 0:", *(f"    {x}" for x in step)] if rng.random() < 0.3 else step
    header = "async def task(site, a, b, out, where, table, scale):\n"
    return header + indented([*lines, rng.choice(ENDS).format("total")])


def outcome(seed, coalescing):
    rng = random.Random(seed)
    task, dtype = loaded(source(rng))["task"], rng.choice(["f8", "f8", "f4", "c16"])
    job = canopy.Job(coalescing=coalescing, engine="compiled", threads=rng.choice([3, 512]))
    shape = rng.choice([(9, 7), (24, 16), (6, 40)])
    owners = rng.choice([None, None, None, "cyclic"])
    grid = job.grid(shape, rng.choice(["open", "periodic"]), owners=owners)
    a = grid.from_numpy(noise((*shape, 3), dtype, seed))
    b, out = (grid.from_numpy(noise(shape, "f4" if dtype == "f4" else float, n)) for n in (1, 2))
    where, over = grid.map(grid, noise((*shape, 2), int, seed) % 6), rng.choice([grid, None])
    over = over or grid.subset(noise(shape, bool))
    sums = [
        job.sweep(task, a, b, out, where, np.array([2.0, 3.0]), x, over=over)
        for x in (0.5, 0.7, 2.0)
    ]
    return (repr(sums), out.to_numpy().tobytes()), job.report().bytes


def differing(seeds):
    """The seeds whose values differ, and how many moved fewer bytes."""
    found = {seed: [outcome(seed, x) for x in (None, "offload", "modern")] for seed in seeds}
    differ = [seed for seed, runs in found.items() if len({values for values, _ in runs}) > 1]
    return differ, sum(runs[1][1] < runs[0][1] for runs in found.values())


if __name__ == "__main__":
    result = differing(range(*map(int, sys.argv[1:])))
    if canopy.Job().rank == 0:
        print(*result)
