"""The site tasks that the solvers share. An argument `m` is a diagonal preconditioner, or None."""

from typing import Any

import numpy as np

from canopy.lattice.handles import Field
from canopy.task.site import Site
from canopy.tracing.capture import purity

purity.holds_tasks(__name__)


def squared(value: Any) -> Any:
    return np.vdot(value, value).real


async def preconditioned(site: Site, m: Field | None, value: Any) -> Any:
    return value if m is None else await site.read(m) * value


async def norm_squared(site: Site, x: Field) -> Any:
    return squared(await site.read(x))


async def dot(site: Site, a: Field, b: Field) -> Any:
    """Its real part."""
    return np.vdot(await site.read(a), await site.read(b)).real


async def line_search(site: Site, p: Field, r: Field, q: Field) -> Any:
    direction = await site.read(p)
    return np.vdot(direction, await site.read(r)), np.vdot(direction, await site.read(q)).real


async def magnitude(site: Site, x: Field) -> Any:
    """A norm with no squares, which might overflow."""
    value = await site.read(x)
    return np.maximum(np.max(np.abs(value.real)), np.max(np.abs(value.imag)))


async def misfit(site: Site, e: Field, x: Field, factor: float) -> Any:
    wanted = await site.read(e)
    return squared(wanted - factor * await site.read(x)), squared(wanted)


async def clear(site: Site, x: Field) -> None:
    site.write(x, 0)


async def copy(site: Site, out: Field, x: Field, m: Field | None = None) -> None:
    site.write(out, await preconditioned(site, m, await site.read(x)))


async def scale(site: Site, out: Field, x: Field, factor: float) -> None:
    site.write(out, factor * await site.read(x))


async def start(site: Site, x: Field, r: Field, b: Field) -> Any:
    residual = await site.read(b)
    site.write(x, 0)
    site.write(r, residual)
    return squared(residual)


async def subtract(site: Site, out: Field, a: Field, b: Field) -> Any:
    difference = await site.read(a) - await site.read(b)
    site.write(out, difference)
    return squared(difference)


async def step(site: Site, x: Field, alpha: complex, p: Field) -> None:
    site.write(x, await site.read(x) + alpha * await site.read(p))


async def descend(site: Site, r: Field, q: Field, alpha: complex) -> Any:
    residual = await site.read(r) - alpha * await site.read(q)
    site.write(r, residual)
    return squared(residual)


async def turn(
    site: Site, x: Field, p: Field, r: Field, m: Field | None, alpha: float, beta: float
) -> None:
    direction = await site.read(p)
    site.add(x, alpha * direction)
    site.write(p, await preconditioned(site, m, await site.read(r)) + beta * direction)
