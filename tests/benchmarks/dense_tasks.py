"""Tasks with dense linear algebra, for timing a first sweep. Each takes a job and sweeps once."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

import canopy


def _noise(shape: tuple[int, ...], dtype: Any) -> Any:
    parts = np.random.default_rng(0).normal(size=(2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def _on_matrices(
    function: Callable[[Any], Any], size: int, dtype: Any = complex
) -> Callable[[canopy.Job], None]:
    """Each site has a positive definite matrix, and writes all of the function's results."""

    async def apply(site: canopy.Site, m: canopy.Field, *outputs: canopy.Field) -> None:
        results = function(await site.read(m))
        for output, x in zip(outputs, results if len(outputs) > 1 else [results], strict=True):
            site.write(output, x)

    def run(job: canopy.Job) -> None:
        grid, roots = job.grid((8, 8)), _noise((8, 8, size, size), dtype)
        matrices = roots @ roots.conj().mT / size + np.eye(size, dtype=dtype)
        samples = function(matrices[0, 0])
        samples = samples if isinstance(samples, tuple) else [samples]
        outputs = [grid.field(shape=x.shape, dtype=x.dtype) for x in samples]
        job.sweep(apply, grid.from_numpy(matrices), *outputs)

    return run


async def square(site: canopy.Site, m: canopy.Field) -> None:
    a, c = await site.read(m), np.zeros(m.shape)
    for i in range(len(a)):
        for j in range(len(a)):
            for k in range(len(a)):
                c[i, j] += a[i, k] * a[k, j]
    site.write(m, c)


async def path(site: canopy.Site, u: canopy.Field, steps: list[tuple[int, int]]) -> Any:
    """The product of the links along `steps` from the end of a first one: axes, with signs."""
    axes = site.grid.axes
    here, product = axes[steps[0][0]], None
    for mu, sign in steps[1:]:
        if sign > 0:
            link, here = await site.read(u[mu], here), here + axes[mu]
        else:
            here = here - axes[mu]
            link = (await site.read(u[mu], here)).conj().T
        product = link if product is None else product @ link
    return product


async def symanzik_force(site: canopy.Site, u: canopy.Field, force: canopy.Field) -> None:
    for mu in range(4):
        staples = np.zeros((3, 3), u.dtype)
        ahead, back = (mu, 1), (mu, -1)
        for nu in range(4):
            if nu == mu:
                continue
            for sign in (1, -1):
                up, down = (nu, sign), (nu, -sign)
                staples += 5 / 3 * await path(site, u, [ahead, up, back, down])
                staples -= (
                    await path(site, u, [ahead, ahead, up, back, back, down])
                    + await path(site, u, [ahead, up, up, back, down, down])
                    + await path(site, u, [ahead, up, back, back, down, ahead])
                ) / 12
        loops = await site.read(u[mu]) @ staples
        loops = (loops - loops.conj().T) / 2
        site.write(force[mu], loops - np.trace(loops) / 3 * np.eye(3))


def _gauge_force(job: canopy.Job) -> None:
    grid = job.grid((4, 4, 4, 4))
    links = np.linalg.qr(_noise((*grid.shape, 4, 3, 3), complex)).Q
    job.sweep(symanzik_force, grid.from_numpy(links), grid.from_numpy(np.zeros_like(links)))


TASKS: dict[str, Callable[[canopy.Job], None]] = {
    "32×32 product": _on_matrices(lambda m: m @ m, 32, float),
    "32×32 complex product": _on_matrices(lambda m: m @ m, 32),
    "Symanzik force": _gauge_force,
    "12×12 inv": _on_matrices(np.linalg.inv, 12),
    "12×12 solve": _on_matrices(lambda m: np.linalg.solve(m, m[0]), 12),
    "12×12 det": _on_matrices(np.linalg.det, 12),
    "12×12 cholesky": _on_matrices(np.linalg.cholesky, 12),
    "12×12 qr": _on_matrices(np.linalg.qr, 12),
    "4×4 eigh": _on_matrices(np.linalg.eigh, 4),
    "4×4 real eigh": _on_matrices(np.linalg.eigh, 4, float),
    "4×4 svd": _on_matrices(np.linalg.svd, 4),
    "4×4 expm": _on_matrices(scipy.linalg.expm, 4),
}
