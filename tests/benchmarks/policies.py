"""What the settings of coalescing, and a search among them, cost the host."""

import numpy as np

import canopy
from programs.qcd import wilson
from tests.benchmarks.measuring import Row, at_most, command, in_turns, milliseconds, seconds

STAR = [(n * x, n * y) for n in (1, 2, 3, 4) for x, y in [(1, 0), (-1, 0), (0, 1), (0, -1)]]
SETTINGS = [
    *("distinct", "keep", "combine", "offload", "overlap", "modern", "hops=2", "hops=3"),
    *("buffer_bytes=1024", "modern,hops=2,buffer_bytes=1024", "modern,hops=3,buffer_bytes=1024"),
]
CG = "cg", "--lattice", "16x16x16x32", "--nodes", "512"


async def wide(site, u, out):
    site.write(out, (await site.gather(u, STAR)).sum())


def halves(blocks):
    return (np.arange(len(blocks.batch)) - np.searchsorted(blocks.batch, blocks.batch)) % 2


def by_parity(blocks):
    return blocks.site % 2


def _a_hop(job):
    grid = job.grid((16, 16, 16, 32))
    return wilson.hop, *(grid.field(x, complex) for x in [(4, 3, 3), (4, 3), (4, 3)])


def _a_star(job):
    grid = job.grid((4096, 4096))
    return wide, grid.field(), grid.field()


def _timer(stencil, machine, nodes, coalescing):
    """Three predicted sweeps on a new job, and its report. The trace comes from the disk."""

    def timed():
        job = canopy.Job(machine=machine, nodes=nodes, coalescing=coalescing, predict=True)
        sweep = stencil(job)
        return seconds(lambda: ([job.sweep(*sweep) for _ in range(3)], job.report()))

    return timed


def policies():
    for name, *case in [
        ("the hopping term, 16³×32, on 512 nodes", _a_hop, "acpmaps", 512),
        ("a star of 16 points, 4096², on 4,096 nodes", _a_star, "qpace", 4096),
    ]:
        tried = [None, *SETTINGS, halves, by_parity]
        default, *others, blind, seeing = in_turns(*(_timer(*case, x) for x in tried), rounds=4)
        ratios = {x: time / default for x, time in zip(SETTINGS, others, strict=True)}
        listed, peer = ", ".join(f"`{x}` {y:.1f}" for x, y in ratios.items()), milliseconds(default)
        what = f"Timing {name}, time ÷ the default's"
        yield Row(what, listed, f"default {peer}", *at_most(max(ratios.values()), 3))
        for how, ratio in ("", blind / default), (" that looks at the sites", seeing / default):
            yield Row(
                f"The same under a user's policy{how}", f"{ratio:.1f}", "", *at_most(ratio, 3)
            )


def tune():
    timers = (lambda x=x: command(x, *CG)[0] for x in ("tune", "compare"))
    tuning, comparing = in_turns(*timers, rounds=3)
    what, ratio = (
        "`canopy tune` on CG at 16³×32 and 512 nodes, time ÷ `compare`'s",
        tuning / comparing,
    )
    yield Row(
        what, f"{ratio:.1f} ({tuning:.1f} s)", f"`compare` {comparing:.1f} s", *at_most(ratio, 10)
    )
