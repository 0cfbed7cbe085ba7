"""Flatten expressions into the steps of one site's task, and that task's arguments."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from canopy.algebra import operations
from canopy.algebra.expression import Leaf, Term
from canopy.lattice.geometry import Geometry
from canopy.lattice.handles import Field, view_of
from canopy.lattice.offset import Offset

# One of these, in which numbers are positions among the arguments:
#   (Leaf.FIELD, field, offset or None)      (Leaf.PARAMETER, parameter)
#   (Leaf.COORDS, the shift itself or None)  (an operation, the earlier steps that it uses...)
Step = tuple[Any, ...]

_FIELD, _PARAMETER, _COORDS, _SHIFT = Leaf.FIELD, Leaf.PARAMETER, Leaf.COORDS, Leaf.SHIFT


class _Way(NamedTuple):
    """Where some shifts lead, and on each open axis how far they have strayed to either side."""

    offset: tuple[int, ...]
    least: tuple[int, ...]
    most: tuple[int, ...]


class Steps:
    """A task's steps, in order and each once. Shifts have become reads at offsets.

    Statements that differ only in their fields, numbers and offsets have equal `steps`.
    """

    __slots__ = ("_geometry", "_positions", "arguments", "steps")

    def __init__(self, geometry: Geometry, target: Field | None) -> None:
        """A `target` is the first argument."""
        self._geometry = geometry
        self.steps: dict[Step, int] = {}
        self.arguments: list[Any] = [] if target is None else [target]
        self._positions: dict[Any, int] = {} if target is None else {target: 0}

    def add(self, root: Term) -> int:
        """The number of the step that gives its value. A long sum is too deep for recursion."""
        steps, done = self.steps, dict[Any, int]()
        results: list[int] = []
        stack: list[tuple[Term, _Way | None, bool]] = [(root, None, False)]
        while stack:
            term, way, has_operands = stack.pop()
            operation, operands, _ = term
            if has_operands:
                step = operation, *results[-len(operands) :]
                del results[-len(operands) :]
                number = done[id(term), way] = steps.setdefault(step, len(steps))
            elif operation is _FIELD:
                number = self._read(operands, way)
            elif operation is _PARAMETER:
                number = self._step(_PARAMETER, self._argument(id(term), operands))
            elif operation is _SHIFT:
                stack.append((operands[0], self._further(way, operands[1]), False))
                continue
            elif operation is _COORDS:
                number = self._step(_COORDS, way.offset if way and any(way.offset) else None)
            elif not operands:
                number = self._step(operation)
            elif (number := done.get((id(term), way), -1)) < 0:
                stack.append((term, way, True))
                stack += [(operand, way, False) for operand in reversed(operands)]
                continue
            results.append(number)
        return results[0]

    def _step(self, *step: Any) -> int:
        return self.steps.setdefault(step, len(self.steps))

    def _argument(self, key: Any, value: Any) -> int:
        position = self._positions.setdefault(key, len(self.arguments))
        if position == len(self.arguments):
            self.arguments.append(value)
        return position

    def _read(self, field: Field, way: _Way | None) -> int:
        position = self._argument(field, field)
        if way is None:
            return self._step(_FIELD, position, None)
        offset = self._argument(way.offset, Offset(way.offset)) if any(way.offset) else None
        value = self._step(_FIELD, position, offset)
        if not (tests := self._stays_inside(way)):
            return value
        outside = self._argument(("outside", field), view_of(field).outside()[()])
        masked = operations.call(f"np.where({' & '.join(tests)}, {{0}}, {{1}})[()]")
        return self._step(masked, value, self._step(_PARAMETER, outside))

    def _further(self, way: _Way | None, step: Sequence[int]) -> _Way:
        offset = tuple(step if way is None else map(operator.add, way.offset, step))
        if all(periodic := self._geometry.periodic):
            return _Way(offset, (), ())
        strayed = [0 if wraps else x for x, wraps in zip(offset, periodic, strict=True)]
        _, least, most = way or (offset, [0] * len(offset), [0] * len(offset))
        return _Way(offset, tuple(map(min, least, strayed)), tuple(map(max, most, strayed)))

    def _stays_inside(self, way: _Way) -> list[str]:
        """Shifts that pass an open edge and come back find the `outside`, as they would in turn."""
        tests = []
        for axis, (x, least, most) in enumerate(zip(*way, strict=False)):
            if least < min(0, x):
                tests.append(f"(site.coords[{axis}] >= {-least})")
            if most > max(0, x):
                tests.append(f"(site.coords[{axis}] < {self._geometry.shape[axis] - most})")
        return tests
