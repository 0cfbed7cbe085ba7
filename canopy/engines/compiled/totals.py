"""From a kernel's totals to the value of a sweep."""

from collections.abc import Callable
from typing import Any

import numpy as np

from canopy.backends.interface import Totals, kinds_of_totals
from canopy.ir.primitives import identity
from canopy.ir.program import Program, Result, Returned
from canopy.ranks.world import World
from canopy.task import results

_PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "u": int, "f": float, "c": complex}


def reader(program: Program, how: str) -> Callable[[Totals], Any]:
    """The function that gives a sweep's value, or None if no site returned anything."""
    returns, result = program.returns, program.result
    if returns is None or result is None:
        return lambda totals: None
    if isinstance(result, Returned) and not result.shape and len(result.totals) == 1:
        kind, position = _PYTHON_TYPES[result.dtype.kind], result.totals.start  # the usual case
        return lambda totals: kind(totals[position]) if totals[returns] else None
    return lambda totals: _assembled(result, totals, how) if totals[returns] else None


def over_all_ranks(world: World, program: Program, own: Totals | None) -> Totals:
    """`own` is None on a rank that holds none of the sites."""
    kinds = kinds_of_totals(program)
    row = np.empty(len(kinds), np.int64)
    for position, (_, dtype, how) in enumerate(kinds):
        row.view(dtype)[position] = identity(dtype, how) if own is None else own[position]
    with np.errstate(all="ignore"):
        return tuple(
            results.UFUNCS[how].reduce(column.view(dtype))
            for column, (_, dtype, how) in zip(world.gather_rows(row).T, kinds, strict=True)
        )


def _assembled(result: Result, totals: Totals, how: str) -> Any:
    if isinstance(result, list):
        return tuple(_assembled(part, totals, how) for part in result)
    if result is None or not totals[result.given]:
        return results.nothing(how)
    shape, dtype, span, _ = result
    numbers = totals[span.start : span.stop]
    if not shape:
        return _PYTHON_TYPES[dtype.kind](*numbers)
    array = (
        np.array(numbers, float).view(complex) if dtype.kind == "c" else np.array(numbers, dtype)
    )
    return array.reshape(shape)
