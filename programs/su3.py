"""The Cell paper's benchmark: many independent products c = a b of SU(3) matrices."""

from functools import partial
from typing import Any, Literal

import numpy as np

import canopy
from programs.common import checks, ranks, rates
from programs.qcd.su3 import haar

MACHINE = "qs20"

PRODUCTS = 573_440


async def draw(site: canopy.Site, u: canopy.Field) -> None:
    site.write(u, haar(site))


async def multiply(site: canopy.Site, c: canopy.Field, a: canopy.Field, b: canopy.Field) -> None:
    site.write(c, await site.read(a) @ await site.read(b))


def main(
    job: canopy.Job,
    *,
    products: int = PRODUCTS,
    precision: Literal["single", "double"] = "single",
    repeats: int = 5,
) -> dict[str, Any]:
    """Multiply random SU(3) matrices, and give the Gflop/s on the emulated machine and the host.

    Matrices that fit in a node's nearest memory are taken to be there already. On qs20,
    --set node.tier=main keeps even a few of them in main memory. On MPI ranks the measured rate
    is that of all ranks together, by the slowest one's time.

    Args:
        products: The number of products, of 198 flops each.
        precision: Of the matrices.
        repeats: The sweeps that are timed on the host; the best counts. The report shows one.
    """
    checks.positive(products=products, repeats=repeats)
    if precision not in ("single", "double"):
        raise canopy.CanopyError(f'precision is "single" or "double", not {precision!r}.')
    grid = job.grid(products)
    dtype = np.complex64 if precision == "single" else np.complex128
    a, b, c = (grid.field((3, 3), dtype) for _ in range(3))
    job.sweep(draw, a)
    job.sweep(draw, b)

    sweep = partial(job.sweep, multiply, c, a, b)
    sweep()  # compiles
    measured = float("inf")
    for _ in range(repeats):
        job.reset_report()
        measured = min(measured, rates.measured_seconds(job, sweep))
    report = job.report()
    diagonals = c[range(3), range(3)]
    squares = ranks.total(job, diagonals, lambda x: abs(x.sum(axis=-1, dtype=complex)) ** 2)
    return {
        "mean_square_trace": squares / products,  # 1 on average, over the group
        "emulated_seconds": report.emulated_seconds,
        "emulated_gflops": rates.rate(report.flops / 1e9, report.emulated_seconds),
        "measured_seconds": measured or None,
        "measured_gflops": rates.rate(report.flops / 1e9, measured),
    }
