"""Tasks with nested loops and arms, and reads, changes and draws anywhere in them.

The numbers are small and whole, or halves, so the engines must agree bit for bit.
`python -m tests.canopy.random_tasks.loops FIRST END` under a launcher saves each rank's findings.
"""

import pickle
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

import canopy
from tests.canopy.common import record_schedules, threading
from tests.canopy.random_tasks.grammar import Grammar, listed
from tests.canopy.random_tasks.trial import indented, loaded

SHAPE = 3, 7  # which leaves lanes with no site
RULES = {
    "int": listed("""
        ({int} + {int}) % 23; ({int} * 3 - {int}) % 19 - 4; min({int}, {int}); ({int}) // 2
        await site.read(n, at=({int}, {int})); await site.read(n, {step}); await site.read(n)
        await site.read(far, at={int}); await site.read(far, at={int}); await site.read(far, link)
        await site.read(n, at=site.coords)
        (await site.gather(far, at=[{int}, {int}])).sum() % 17; int(site.random() * 5)
        await site.read(n, ({int} % 40 - 20, 1)); row[({int}) % 20]; TABLE[({int}) % 30]
        ({int} if {test} else {int}); await climb(site, far, {int}); site.retry(trial)
        big[({int}) % 70]; big[3]; int(wide[({int}) % 9, ({int}) % 8].imag); seen[({int}) % 64] * 1
    """),
    "real": listed("""
        ({real} + {real}) % 16; {int} * 0.5; await site.read(x, {step}); v[({int}) % 3]
        await site.read(x, at=({int}, site.coords[1]))
        (await site.read(z, at=({int}, {int}))).imag.sum()
    """),
    "test": listed(
        "{int} < {int}; {int} % 2; {real} > 3; not {test}; ({test} and {test}); ({test} or {test})"
    ),
}
ATOMS = {
    "int": listed("a; b; c; a; b; 1; 3; site.index; site.coords[0]; pair[0]; held[1]"),
    "real": listed("t; t; v[1]; 0.5"),
    "test": listed("a < b; c % 3 == 0; t > 2"),
    "step": listed("(1, 0); (0, -1); (-2, 1); step"),
    "name": listed("a; b; c"),
}
STATEMENTS = listed("""
    {name} = {int}; {name} = {int}; {name} = ({name} + {int}) % 29; t = {real}
    t = (t + {real}) % 32
    a, b = b, a; pair = pair[1], {int}; held[1] = {int}; v[({int}) % 3] = {real}; v += 0.5
    w = (w + v[::-1]) % 8; site.write(own, {int}); site.add(own, {int}); site.add(kept, {real})
    site.add(sums, {real}, at=({int}, {int})); site.add(sums, {real}, {step})
    site.minimum(ends[0], {int}, at={int}); site.maximum(ends[1], {int}, at={int})
    site.add(ends[0], 1, link); site.write(marks, True, at={int}); site.work(abs({int}))
    site.add(z, {real} * 1j, at=({int}, {int})); site.write(z[0], {real})
    big[({int}) * 7 % 70] = {int}; big[({int}) % 70] = big[c] % 9 + 1; big[5] = {int}
    big[c] = {int}; old[:] = big; old[a % 70], big[b % 70] = big[c], old[c]; seen[c * 3] = {test}
    big[:], old[:] = old.copy(), big.copy(); wide[({int}) % 9, c % 8] += {int} % 3 * 1j
    wide.T.reshape(2, 4, 9)[1, c % 4, ({int}) % 9] = 2; big[2:][({int}) % 68] = {int}
""")
LOOPS = listed("""
    for {k} in range({int} % 4):; for {k} in range({int} % 5, {int} % 7):
    for {k} in range({int} % 6, 0, -2):; for {k} in range(-1, {int} % 6, {int} % 2 + 1):
    for {k} in row[{int} % 4 : {int} % 6]:; for {k} in TABLE[-({int} % 3) - 1 :]:
    for {k}, c in enumerate(row[: {int} % 4]):; for {k} in reversed(range({int} % 3)):
    for {k}, b in zip(range({int} % 5), TABLE[{int} % 40 :]):; for {k} in range(2):
    {k} = 0↵while ({k} := {k} + 1) < 4 and {test}:; {k} = {int} % 9↵while {k} > 0:↵    {k} //= 2
    {k} = 0↵while True:↵    {k} += 1↵    if {k} > {int} % 3: break
""")
LONG_LOOP = "for {k} in range(30):"
HEAD = """
TABLE = np.arange(30) ** 2 % 11

async def climb(site, far, k):
    for _ in range(k % 3):
        if (k := await site.read(far, at=k)) > 8:
            return k
    return 2

async def task(site, n, x, rows, far, z, own, kept, sums, ends, marks, link, step):
    def trial():
        drawn = site.random()
        return drawn < 0.6, int(10 * drawn)
    a, b, c, t = await site.read(n), site.coords[1], 0, 0
    row, v, w, pair, held = await site.read(rows), np.zeros(3), np.ones(3), (1, b), [0, 2]
    big, old = np.arange(70) % 6, np.ones(70, int)
    wide, seen = np.zeros((9, 8), complex), np.zeros(64, bool)
"""
RESULT = "a + 2 * b + 3 * c + t + v.sum() + w[0] + pair[1] + held[1]"
IN_ARRAYS = "big @ np.arange(70) + old[c] + wide.imag.sum() + wide[2, 5].real + seen.sum()"


class Case(NamedTuple):
    source: str
    seed: int


def write(seed):
    grammar = Grammar(seed, RULES, ATOMS)
    rng, names = grammar.rng, (f"k{n}" for n in range(1000))

    def block(depth, in_a_loop):
        return [line for _ in range(rng.randint(1, 3)) for line in statement(depth, in_a_loop)]

    def below(head, *args):
        return [*grammar.fill(head, 1).splitlines(), *indented(block(*args)).splitlines()]

    def statement(depth, in_a_loop):
        chance = rng.random()
        if depth and chance < 0.35:
            k, is_long = next(names), depth == 1 and rng.random() < 0.2
            head = (LONG_LOOP if is_long else rng.choice(LOOPS)).replace("{k}", k)
            lines = below(f"{head}\n    c = (c + {k}) % 13", depth - 1, True)
            return lines + (below("else:", 0, in_a_loop) if rng.random() < 0.1 else [])
        if depth and chance < 0.55:
            lines = below("if {test}:", depth - 1, in_a_loop)
            return lines + (below("else:", depth - 1, in_a_loop) if rng.random() < 0.5 else [])
        if chance > 0.87:
            leave = rng.choice([f"return {RESULT}", *["break", "continue"] * 2 * in_a_loop])
            return [grammar.fill(f"if {{test}}: {leave}", 1)]
        if chance > 0.865:
            return [grammar.fill("if {int} == 7: raise ValueError(int(a))", 1)]
        return [grammar.fill(rng.choice(STATEMENTS), 2)]

    body = [*block(3, False), f"return {RESULT} + {IN_ARRAYS}"]
    return Case(HEAD + indented(body), seed)


def outcome(case, engine, with_source=True, **options):
    """All that two sweeps give, and how they ran. The second has other addresses."""
    rng, task = np.random.default_rng(case.seed), loaded(case.source, with_source)["task"]
    setting = {"nodes": int(rng.choice([1, 2, 4, 6])), **threading(rng.choice([None, 2, 5, 512]))}
    setting["machine"] = str(rng.choice(["acpmaps", "fugaku"]))
    job = canopy.Job(engine=engine, workers=1, seed=3, **setting | options)
    edges = [str(x) for x in rng.choice(["periodic", "open"], 3)]
    grid, other = job.grid(SHAPE, boundary=edges[:2]), job.grid(13, boundary=edges[2])
    n, x, rows = (grid.from_numpy(rng.integers(-2, 14, (*SHAPE, *s))) for s in ((), (), (20,)))
    x, z = grid.from_numpy(x.to_numpy() / 2), grid.from_numpy(rng.integers(0, 5, (*SHAPE, 2)) * 1j)
    far = other.from_numpy(rng.integers(0, 13, 13).astype(np.int32), outside=5)
    changed = z, grid.field(dtype=int), grid.field(), grid.field()
    changed += other.field(2, int), other.field(dtype=bool)
    link = grid.map(other, rng.integers(-1, 14, (*SHAPE, 1)))
    over = [grid, grid, grid.subset(rng.random(SHAPE) < 0.6)][rng.integers(3)]
    schedules, results = record_schedules(job), []
    for step in (1, 1), (0, 2):
        try:
            with warnings.catch_warnings(action="ignore"):
                results.append(job.sweep(task, n, x, rows, far, *changed, link, step, over=over))
        except (ValueError, IndexError) as error:  # `c` may outgrow `seen`
            results.append((str(error), error.__notes__[0]))
        far.assign(np.roll(far.to_numpy(), 1))
    report = job.report()
    seen = results, [field.to_numpy() for field in changed], job.random_epoch
    how = {x.engine for x in report.tasks.values()}
    return (*seen, schedules, report.emulated_seconds), "compiled" if how == {
        "compiled"
    } else "other"


def run(case, with_source=True):
    (ours, how), (theirs, _) = (outcome(case, x) for x in ("auto", "actors"))
    np.testing.assert_equal(ours[:-1], theirs[:-1], case.source)
    if how == "compiled":
        np.testing.assert_allclose(ours[-1], theirs[-1], rtol=1e-9, err_msg=case.source)
    return how


if __name__ == "__main__":
    from mpi4py import MPI

    world, seeds = MPI.COMM_WORLD, range(*map(int, sys.argv[1:]))
    found = [outcome(write(seed), "auto", nodes=world.size) for seed in seeds]
    Path(f"{world.rank}.pickle").write_bytes(pickle.dumps(found))
