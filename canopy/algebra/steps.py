"""Flatten a term into the steps of one site's task."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from canopy.algebra import operations
from canopy.algebra.terms import Positions, Source, Term
from canopy.lattice.geometry import Geometry

# One of these:
#   (Source.FIELD, its leaf, the number of an offset or None)    (Source.PARAMETER, its leaf)
#   (Source.COORDS, the shift itself or None)    (an operation, the earlier steps that it uses...)
Step = tuple[Any, ...]


class _Way(NamedTuple):
    """Where some shifts lead, and on each open axis how far they have strayed to either side."""

    offset: tuple[int, ...]
    least: tuple[int, ...]
    most: tuple[int, ...]


class Steps:
    """A term's `steps`, in order and each once. Its shifts have become reads at `offsets`.

    Terms that differ only in those offsets have equal steps. Both are dicts of their numbers.
    """

    def __init__(self, root: Term, leaves: Positions, geometry: Geometry) -> None:
        self._geometry = geometry
        self.steps: dict[Step, int] = {}
        self.offsets: dict[tuple[int, ...], int] = {}
        here = (0,) * len(geometry.shape)
        self._flatten((root, tuple(leaves), _Way(here, here, here)))

    def _flatten(self, root: tuple[Term, tuple[int, ...], _Way]) -> None:
        """A long sum is too deep for recursion."""
        done: dict[Any, int] = {}
        stack = [root]
        while stack:
            term, leaves, way = use = stack[-1]
            operation = term.operation
            further = self._further(way, operation) if isinstance(operation, tuple) else way
            uses = [(x, tuple(leaves[n] for n in own), further) for x, own in term.operands]
            if waiting := [x for x in uses if x not in done]:
                stack += reversed(waiting)
                continue
            stack.pop()
            if operation is Source.FIELD:
                done[use] = self._read(leaves[0], way)
            elif operation is Source.PARAMETER:
                done[use] = self._step(operation, leaves[0])
            elif operation is Source.COORDS:
                done[use] = self._step(operation, way.offset if any(way.offset) else None)
            elif isinstance(operation, tuple):
                done[use] = done[uses[0]]
            else:
                done[use] = self._step(operation, *(done[x] for x in uses))

    def _step(self, *step: Any) -> int:
        return self.steps.setdefault(step, len(self.steps))

    def _read_at(self, leaf: int, offset: tuple[int, ...]) -> int:
        number = self.offsets.setdefault(offset, len(self.offsets)) if any(offset) else None
        return self._step(Source.FIELD, leaf, number)

    def _read(self, leaf: int, way: _Way) -> int:
        """Shifts that pass an open edge and come back find the `outside`, as they would in turn."""
        value, tests, shape = self._read_at(leaf, way.offset), [], self._geometry.shape
        for axis, (x, least, most) in enumerate(zip(*way, strict=True)):
            if least < min(0, x):
                tests.append(f"(site.coords[{axis}] >= {-least})")
            if most > max(0, x):
                tests.append(f"(site.coords[{axis}] < {shape[axis] - most})")
        if not tests:
            return value
        masked = operations.call(f"np.where({' & '.join(tests)}, {{0}}, {{1}})[()]")
        return self._step(masked, value, self._read_at(leaf, shape))

    def _further(self, way: _Way, step: Sequence[int]) -> _Way:
        offset = tuple(map(operator.add, way.offset, step))
        strayed = [
            x * (not wraps) for x, wraps in zip(offset, self._geometry.periodic, strict=True)
        ]
        return _Way(offset, tuple(map(min, way.least, strayed)), tuple(map(max, way.most, strayed)))
