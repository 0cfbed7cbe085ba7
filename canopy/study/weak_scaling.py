"""Grow a program's problem in step with its nodes."""

import inspect
import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any

from canopy.base.errors import CanopyError
from canopy.lattice.box import extents, whole_number
from canopy.lattice.partition import factorizations
from canopy.study.loading.program import Program, Run
from canopy.study.loading.readers import as_typed

SIZE_OPTIONS = ("lattice", "size")
LOG2 = "log2"  # in `SIDES`: the option is the logarithm of the size
_TOLERATED_GROWTH = 1.5


def size_option(program: Program, values: Mapping[str, Any], weak: bool | str) -> str:
    """The name of the option that holds one node's share."""
    usual = dict.fromkeys([*SIZE_OPTIONS, *map(str, sides(program))])
    wanted = [weak.replace("-", "_")] if isinstance(weak, str) else list(usual)
    name = next((name for name in wanted if name in program.options), None)
    if name is None:
        raise CanopyError(
            f"Weak scaling multiplies a size, but {program.name} has no option "
            f"{' or '.join(wanted)}.\nName one, as in --weak NAME. "
            f"It has: {', '.join(program.options) or 'none'}."
        )
    if values.get(name, program.options[name].default) is None:
        raise CanopyError(f"Weak scaling needs one node's share. Give it as the option {name}.")
    return name


def side_of(program: Program, name: str) -> int | None:
    """The dimensions of the square or cube, if the program's `SIDES` has the option."""
    if (rule := sides(program).get(name, LOG2)) == LOG2:
        return None
    return whole_number(rule, f"SIDES[{name!r}] in {program.name}")


def sides(program: Program) -> Mapping[str, Any]:
    """How the size follows from each option that the program's `SIDES` has."""
    found = getattr(inspect.unwrap(program.function), "__globals__", {}).get("SIDES")
    return found if isinstance(found, Mapping) else {}


def default_nodes(program: Program, name: str) -> list[int] | None:
    """Counts that keep a cube a cube, if the option can give no other shape."""
    ndim = side_of(program, name)
    return [side**ndim for side in (1, 2, 4)] if ndim and not _takes_shape(program, name) else None


def grow(
    program: Program, name: str, share: Any, layout: tuple[int, ...]
) -> tuple[tuple[int, ...], Any]:
    """The nodes along each axis, and the size that gives each of them `share`."""
    if sides(program).get(name) == LOG2:
        return layout, share + _doublings(program, name, math.prod(layout))
    shape, ndim = extents(share, f"the option {name}"), side_of(program, name)
    if ndim and len(shape) == 1:
        spread, size = _multiplied(name, shape * ndim, layout)
        if _takes_shape(program, name):
            return spread, size
        if len(set(size)) > 1:
            raise CanopyError(
                f"The {name} of {program.name} is the side of all {ndim} axes, which "
                f"{as_typed(layout)} nodes cannot multiply evenly.\n"
                f"Give counts such as --nodes 1,{2**ndim},{3**ndim},{4**ndim}."
            )
        return spread, size[0]
    if not isinstance(share, tuple | list) and len(set(layout)) == 1:
        return layout, shape[0] * layout[0]
    return _multiplied(name, shape, layout)


def _doublings(program: Program, name: str, nodes: int) -> int:
    if nodes.bit_count() != 1:
        raise CanopyError(
            f"Each step of the {name} of {program.name} doubles its size, so it cannot grow "
            f"{nodes}-fold.\nGive powers of two, such as --nodes 1,2,4,8."
        )
    return nodes.bit_length() - 1


def _takes_shape(program: Program, name: str) -> bool:
    reader = program.options[name].reader
    try:
        return reader is not None and isinstance(reader.read("2x2"), tuple | list)
    except ValueError:
        return False


def _multiplied(
    name: str, shape: tuple[int, ...], layout: tuple[int, ...]
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    if len(layout) == 1:
        balanced = (sorted(x, reverse=True) for x in factorizations(layout[0], len(shape)))
        layout = tuple(min(balanced))
    if len(layout) != len(shape):
        raise CanopyError(
            f"The nodes {as_typed(layout)} cannot multiply the {name} {as_typed(shape)}.\n"
            "Give a count of nodes, or a layout with one factor for each extent."
        )
    return layout, tuple(map(operator.mul, shape, layout))


def notes_on(runs: Sequence[Run], name: str) -> list[str]:
    reports = [run.report for run in runs if run.report.flops]
    shares = [math.log(report.flops / report.sweeps / report.nodes) for report in reports]
    if not shares or (growth := math.exp(max(shares) - min(shares))) < _TOLERATED_GROWTH:
        return []
    return [
        f"A node's work in a sweep varies {growth:.1f}-fold, so this is not true weak scaling. If "
        f"{name} is the side of a square or a cube, give the nodes as 1,2x2,4x4 or 1,2x2x2,4x4x4."
    ]
