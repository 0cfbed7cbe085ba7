"""McCalpin's STREAM benchmark: the memory bandwidth of four vector kernels."""

import math
from functools import partial
from typing import Any

import canopy
from programs.common import checks, ranks, rates

MACHINE = "qcdoc"

Q = math.sqrt(2) - 1  # 2q + q² = 1, so a pass leaves `a` as it was and nothing overflows
WORDS_MOVED = {"copy": 2, "scale": 2, "add": 3, "triad": 3}


async def copy(site: canopy.Site, c: canopy.Field, a: canopy.Field) -> None:
    site.write(c, await site.read(a))


async def scale(site: canopy.Site, b: canopy.Field, c: canopy.Field, q: float) -> None:
    site.write(b, q * await site.read(c))


async def add(site: canopy.Site, c: canopy.Field, a: canopy.Field, b: canopy.Field) -> None:
    site.write(c, await site.read(a) + await site.read(b))


async def triad(
    site: canopy.Site, a: canopy.Field, b: canopy.Field, c: canopy.Field, q: float
) -> None:
    site.write(a, await site.read(b) + q * await site.read(c))


def main(job: canopy.Job, *, size: int = 2_000_000, repeats: int = 5) -> dict[str, Any]:
    """Run STREAM, and give each kernel's MB/s on the emulated machine and on the host.

    On MPI ranks the measured rate is that of all ranks together, by the slowest one's time.

    Args:
        size: The doubles in each of the three arrays.
        repeats: The passes that are timed on the host; the best counts. The report shows one.
    """
    checks.positive(size=size, repeats=repeats)
    grid = job.grid(size)
    a, b, c = grid.field(), grid.field(), grid.field()
    a.assign(1.0)
    kernels = {
        "copy": partial(job.sweep, copy, c, a),
        "scale": partial(job.sweep, scale, b, c, Q),
        "add": partial(job.sweep, add, c, a, b),
        "triad": partial(job.sweep, triad, a, b, c, Q),
    }
    job.reset_report()
    emulated = {name: rates.emulated_seconds(job, kernel) for name, kernel in kernels.items()}
    measured = dict.fromkeys(kernels, math.inf)
    for _ in range(repeats):
        job.reset_report()
        for name, kernel in kernels.items():
            measured[name] = min(measured[name], rates.measured_seconds(job, kernel))

    def bandwidths(seconds: dict[str, float]) -> dict[str, float | None]:
        return {
            x: rates.rate(8 * words * size / 1e6, seconds[x]) for x, words in WORDS_MOVED.items()
        }

    return {
        "means": [ranks.total(job, field) / size for field in (a, b, c)],
        "emulated_mb_per_second": bandwidths(emulated),
        "measured_mb_per_second": bandwidths(measured),
    }
