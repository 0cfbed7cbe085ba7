"""A large array that a loop changes at computed positions stays in memory, as a whole.

Element by element, each such store would be a choice for every element that it may reach.
"""

from collections.abc import Iterable

import numpy as np

from canopy.ir import arrays
from canopy.ir.builder import Builder
from canopy.ir.program import Program
from canopy.tracing.signals import Untraceable
from canopy.tracing.values.traced import Traced

LARGE = 64  # elements
MAX_NUMBERS = 24_000  # in all the arrays of a task, which lie on a stack that may have only 2 MiB


def stored(array: Traced, parts: list[int] | None = None) -> list[int]:
    """The graph's array for its real parts, and one for any imaginary ones."""
    return [array.graph.array(array.part_dtype, x) for x in _planes(array, parts)]


def is_changing(array: Traced, parts: list[int]) -> bool:
    """Whether these parts of it come from such stores."""
    return array.size >= LARGE and any(map(array.graph.changing, _planes(array, parts)))


def parts_of(array: Traced, planes: Iterable[int]) -> list[int]:
    """The inverse of `stored`."""
    elements = list(map(array.graph.elements, planes))
    array.tracer.skim(array.size * len(elements))
    return np.ravel(elements, "F").tolist()  # type: ignore[no-any-return]


def check_room(built: Builder, program: Program) -> None:
    if built.has_changing_arrays:
        graph = program.graph
        if arrays.room(graph, graph.live(program.all_roots)) > MAX_NUMBERS:
            raise too_many_numbers()


def too_many_numbers() -> Untraceable:
    return Untraceable(
        f"works on arrays with more than {MAX_NUMBERS:,} real numbers in all, at each site",
        "Split it into several sweeps.",
    )


def _planes(array: Traced, parts: list[int] | None) -> list[tuple[int, ...]]:
    count, parts = 1 + (array.dtype.kind == "c"), parts or array.parts()
    return [tuple(parts[n::count]) for n in range(count) if parts]
