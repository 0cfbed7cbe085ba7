"""From a kernel's totals to the value of a sweep."""

from collections.abc import Callable
from typing import Any

import numpy as np

from canopy.backends.interface import Totals, kinds_of_totals
from canopy.backends.totals import TotalsByPart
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


def stand_in(program: Program, how: str) -> tuple[bool, Any]:
    """Whether a sweep's value has one form whatever its sites do, and a value of that form."""
    known = [program.graph.value(total.ref) for total in program.totals]
    flags = [] if program.returns is None else [program.returns, *_given(program.result)]
    value = reader(program, how)(tuple(x or 0 for x in known))
    return all(known[flag] is not None for flag in flags), value


def _given(result: Result) -> list[int]:
    if isinstance(result, list):
        return [flag for part in result for flag in _given(part)]
    return [] if result is None else [result.given]


class OverAllRanks:
    """Combines the totals of one program's sweeps. The ranks must have met just before."""

    def __init__(self, world: World, program: Program) -> None:
        kinds = kinds_of_totals(program)
        self._world, self._own = world, np.zeros(len(kinds), np.int64)
        self._by_rank = TotalsByPart(kinds, np.zeros((world.size, len(kinds)), np.int64))
        self._nothing = tuple(identity(dtype, how) for _, dtype, how in kinds)

    def __call__(self, own: Totals | None) -> Totals:
        """`own` is None on a rank that holds none of the sites."""
        self._by_rank.row.pack_into(self._own.data, 0, *(own or self._nothing))
        self._world.gather_rows(self._own, self._by_rank.table)
        return self._by_rank.combined()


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
