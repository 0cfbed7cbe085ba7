"""Check what a user asks of a new grid or field."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from canopy.base.errors import CanopyError
from canopy.lattice import ownership, values
from canopy.lattice.box import extents, node_counts
from canopy.lattice.domain import Domain, Scope
from canopy.lattice.geometry import MAX_AXES, MAX_SITES, Geometry
from canopy.lattice.partition import Partition, factor
from canopy.lattice.storage import new_field
from canopy.lattice.view import View

Counts = int | Sequence[int]


def grid(
    scope: Scope,
    shape: Counts,
    boundary: str | Sequence[str],
    nodes: Counts | None,
    owners: values.WholeGrid | None = None,
) -> Domain:
    shape = extents(shape, "the grid's shape")
    if not 1 <= len(shape) <= MAX_AXES:
        raise CanopyError(f"A grid has 1 to {MAX_AXES} axes, not {len(shape)}.")
    if math.prod(shape) > MAX_SITES:
        raise CanopyError(f"A grid has at most 2**48 sites, not {math.prod(shape):,}.")
    periodic = _periodic_axes(boundary, len(shape))
    counts = scope.nodes if nodes is None else node_counts(nodes)
    if math.prod(counts) > math.prod(scope.nodes):
        raise CanopyError(
            f"The grid asks for {math.prod(counts)} nodes, "
            f"but the job has {math.prod(scope.nodes)}."
        )
    if len(counts) != len(shape):
        counts = factor(math.prod(counts), shape, periodic)
    partition = Partition(shape, counts)
    if owners is not None:
        with scope.world.together("job.grid(owners=...)"):
            partition = ownership.chosen(partition, owners)
    return Domain(scope, Geometry(shape, periodic), partition)


def field(domain: Domain, shape: Counts, dtype: DTypeLike, outside: ArrayLike) -> View:
    if isinstance(shape, type | np.dtype):
        raise CanopyError(
            "grid.field takes the shape of a site's value first, and then its type.\n"
            "  wrong:  grid.field(float)\n"
            "  right:  grid.field(dtype=float)  or  grid.field((3, 3), float)"
        )
    shape, dtype = extents(shape, "the field's shape"), _field_dtype(dtype)
    if len(shape) > MAX_AXES:
        raise CanopyError(f"A site's value has at most {MAX_AXES} axes, not {len(shape)}.")
    storage = new_field(domain, shape, _outside_value(outside, shape, dtype))
    return View(storage, np.arange(storage.components).reshape(shape))


def _periodic_axes(boundary: str | Sequence[str], ndim: int) -> tuple[bool, ...]:
    kinds = tuple(boundary) if isinstance(boundary, tuple | list) else (boundary,) * ndim
    if len(kinds) != ndim:
        raise CanopyError(f"boundary names {len(kinds)} axes, but the grid has {ndim}.")
    for kind in kinds:
        if not isinstance(kind, str) or kind not in ("periodic", "open"):
            raise CanopyError(f'A boundary is "periodic" or "open", not {kind!r}.')
    return tuple(kind == "periodic" for kind in kinds)


def _field_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    chosen = values.numpy_type(dtype)
    if not values.is_numeric(chosen) or np.zeros((), chosen).real.itemsize > 8:
        raise CanopyError(
            f"A field is bool, integer, real or complex, in up to 64 bits; not {chosen}."
        )
    return np.dtype(chosen.name)


def _outside_value(
    outside: ArrayLike, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> NDArray[Any]:
    given = values.numbers(outside, "outside")
    values.check_shape(given.shape, shape, "outside")
    if dtype.kind in "fc" or given.dtype.kind == "c":
        values.check_kind(given.dtype, dtype, "outside")
        return given.astype(dtype)
    with np.errstate(invalid="ignore"):
        stored = given.astype(dtype)
    if np.any(stored != given):
        raise CanopyError(f"outside={given.tolist()} does not fit a field of {dtype}.")
    return stored
