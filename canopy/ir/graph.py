"""Operations, each after those that it uses.

A value is a *ref*: the number of its operation, negated for a float's negative. Ref 0 is the zero
of every type, so NumPy can shuffle and pad arrays of refs as if they were the values.
"""

from collections.abc import Container, Iterable
from typing import Any

from canopy.ir.operations import Call, Const, Operation, Refined

FALSE, TRUE = 0, 1


class Graph:
    """A list of operations, in which a ref names a value.

    It may hold operations that nothing uses; `live` leaves those out.
    """

    def __init__(self, ops: list[Operation]) -> None:
        self.ops = ops

    def value(self, ref: int) -> Any:
        """The constant that `ref` stands for, or None."""
        op = self.ops[abs(ref)]
        if type(op) is not Const:
            return None
        return -op.value if ref < 0 else op.value

    def size(self, ref: int) -> int:
        """That of an array, or 0 for a number."""
        return getattr(self.ops[abs(ref)], "size", 0)

    def live(self, roots: Iterable[int], known: Container[int] = ()) -> list[int]:
        """The operations that `roots` need besides the `known` ones, each after its arguments."""
        found: set[int] = set()
        stack = [abs(ref) for ref in roots]
        while stack:
            ref = stack.pop()
            if ref and ref not in found and ref not in known:
                found.add(ref)
                stack.extend(map(abs, self.ops[ref].args))
        return sorted(found)

    def textbook(self) -> "Graph":
        """The arithmetic as it counts, without what guards its edges. Every value keeps its ref."""
        return Graph(list(map(_unguarded, self.ops)))


def _unguarded(op: Operation) -> Operation:
    if type(op) is Call:
        return Refined(op.dtype, (op.quick,), op.quick)
    return op._replace(args=(op.textbook,)) if type(op) is Refined else op
