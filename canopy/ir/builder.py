"""A graph of scalar operations, with shared subexpressions and folded constants.

A value is a *ref*: the number of its node, negated for a float's negative. Ref 0 is the zero of
every type, so NumPy can shuffle and pad arrays of refs as if they were the values.
"""

import math
from collections.abc import Container, Iterable
from typing import Any, NamedTuple

import numpy as np

from canopy.ir import primitives
from canopy.tracing.budget import Budget, too_long

DType = np.dtype[Any]
BOOL, I64, U64 = np.dtype(bool), np.dtype(np.int64), np.dtype(np.uint64)
F32, F64 = np.dtype(np.float32), np.dtype(np.float64)
FALSE, TRUE = 0, 1

MAX_NODES = 100_000


class Node(NamedTuple):
    op: str
    dtype: DType
    args: tuple[int, ...]
    attr: Any


class Graph:
    def __init__(self, budget: Budget) -> None:
        self.nodes = [Node("const", F64, (), 0), Node("const", BOOL, (), True)]
        self._refs = {self.nodes[TRUE]: TRUE}
        self._bounds: dict[int, tuple[int, int]] = {0: (0, 0)}
        self._budget = budget

    def node(self, op: str, dtype: DType, *args: int, attr: Any = None) -> int:
        """Add a node as it is given, unless the graph has it already."""
        self._budget.spend(1)
        if len(self.nodes) > MAX_NODES:
            raise too_long()
        node = Node(op, dtype, args, attr)
        ref = self._refs.get(node)
        if ref is None:
            ref = self._refs[node] = len(self.nodes)
            self.nodes.append(node)
            if dtype.kind in "iu":
                self._bounds[ref] = self._derive_bounds(node)
        return ref

    def const(self, value: Any, dtype: DType) -> int:
        if dtype.kind != "f":
            number = bool(value) if dtype == BOOL else int(value)
            return self.node("const", dtype, attr=number) if number else 0
        with np.errstate(over="ignore"):
            real = float(dtype.type(value))
        if real == 0:
            return 0
        ref = self.node("const", dtype, attr=math.nan if math.isnan(real) else abs(real))
        return -ref if real < 0 else ref

    def value(self, ref: int) -> Any:
        """The constant that `ref` stands for, or None."""
        node = self.nodes[abs(ref)]
        if node.op != "const":
            return None
        return -node.attr if ref < 0 else node.attr

    def bounds(self, ref: int, dtype: DType = I64) -> tuple[int, int]:
        """The least and greatest value that an integer or a bool can take."""
        return self._bounds.get(ref, (0, 1) if dtype == BOOL else primitives.int_range(dtype))

    def apply(self, op: str, dtype: DType, *args: int) -> int:
        """`op` on arguments of type `dtype`. Comparisons give a bool."""
        result = BOOL if op in primitives.COMPARISONS else dtype
        values = [self.value(ref) for ref in args]
        if None not in values:
            with np.errstate(all="ignore"):
                return self.const(primitives.NUMPY[op](*map(dtype.type, values)), result)
        if op in primitives.COMMUTATIVE and abs(args[0]) > abs(args[1]):
            args, values = args[::-1], values[::-1]
        folded = self._fold(op, dtype, args, values)
        if folded is not None:
            return folded
        sign = 1
        if op in ("mul", "div"):
            sign = -1 if (args[0] < 0) != (args[1] < 0) else 1
        if op in ("mul", "div", "abs", "hypot", "cos"):
            args = tuple(map(abs, args))
        return sign * self.node(op, result, *args, attr=dtype if result != dtype else None)

    def add(self, dtype: DType, a: int, b: int) -> int:
        if not a or not b:
            return a or b
        return self.apply("or" if dtype == BOOL else "add", dtype, a, b)

    def sub(self, dtype: DType, a: int, b: int) -> int:
        return self.add(dtype, a, -b) if dtype.kind == "f" else self.apply("sub", dtype, a, b)

    def mul(self, dtype: DType, a: int, b: int) -> int:
        if not a or not b:
            return 0
        return self.apply("and" if dtype == BOOL else "mul", dtype, a, b)

    def both(self, a: int, b: int) -> int:
        return self.apply("and", BOOL, a, b)

    def either(self, a: int, b: int) -> int:
        return self.apply("or", BOOL, a, b)

    def negate(self, a: int) -> int:
        node = self.nodes[a]
        if node.op == "xor" and node.args[0] == TRUE:
            return node.args[1]
        return self.apply("xor", BOOL, TRUE, a)

    def select(self, dtype: DType, condition: int, yes: int, no: int) -> int:
        if condition in (FALSE, TRUE):
            return yes if condition else no
        yes, no = self._arm(yes, condition, 1), self._arm(no, condition, 2)
        if yes == no:
            return yes
        if dtype == BOOL and {yes, no} == {TRUE, FALSE}:
            return condition if yes else self.negate(condition)
        return self.node("select", dtype, condition, yes, no)

    def cast(self, ref: int, source: DType, target: DType) -> int:
        if source == target or not ref:
            return ref
        value = self.value(ref)
        if value is not None:
            with np.errstate(all="ignore"):
                return self.const(np.array(value, source).astype(target), target)
        if target == BOOL:
            return self.apply("ne", source, ref, 0)
        if ref < 0 and target.kind == "f":
            return -self.node("cast", target, -ref, attr=source)
        return self.node("cast", target, ref, attr=source)

    def live(self, roots: Iterable[int], known: Container[int] = ()) -> list[int]:
        """The nodes that `roots` need besides the `known` ones, each after its arguments."""
        found: set[int] = set()
        stack = [abs(ref) for ref in roots]
        while stack:
            ref = stack.pop()
            if ref and ref not in found and ref not in known:
                found.add(ref)
                stack.extend(map(abs, self.nodes[ref].args))
        return sorted(found)

    def flops(self, roots: Iterable[int]) -> int:
        nodes = (self.nodes[ref] for ref in self.live(roots))
        return sum(primitives.flops(node.op) for node in nodes if node.dtype.kind == "f")

    def _arm(self, ref: int, condition: int, position: int) -> int:
        node = self.nodes[abs(ref)]
        if node.op == "select" and node.args[0] == condition:
            return node.args[position] if ref > 0 else -node.args[position]
        return ref

    def _fold(self, op: str, dtype: DType, args: tuple[int, ...], values: list[Any]) -> int | None:
        if len(args) != 2:
            return None
        (a, b), (x, y) = args, values
        if op == "mul" and (x in (1, -1) or y in (1, -1)):
            unit, other = (x, b) if x is not None else (y, a)
            return int(unit) * other if dtype.kind == "f" or unit == 1 else None
        if op == "mul" and abs(a) == abs(b) and self.nodes[abs(a)].op == "hypot":
            squares = (self.mul(dtype, part, part) for part in self.nodes[abs(a)].args)
            return (1 if a == b else -1) * self.add(dtype, *squares)
        if op == "div" and y in (1, -1):
            return int(y) * a
        if op == "div" and y and abs(math.frexp(y)[0]) == 0.5 and 1e-30 < abs(y) < 1e30:
            return self.mul(dtype, a, self.const(1 / y, dtype))  # exact for a power of two
        if op in ("sub", "shl", "shr") and not b:
            return a
        if op in ("or", "xor") and not a:
            return b
        if op in ("and", "or") and (not a or a == b):
            return a
        if op in ("and", "or") and a == TRUE:
            return b if op == "and" else TRUE
        if op in primitives.COMPARISONS and dtype.kind in "iu":
            verdict = primitives.compare_ranges(op, self.bounds(a, dtype), self.bounds(b, dtype))
            return None if verdict is None else int(verdict)
        return None

    def _derive_bounds(self, node: Node) -> tuple[int, int]:
        whole = primitives.int_range(node.dtype)
        exact: tuple[int, int] | None
        if node.op == "const":
            exact = node.attr, node.attr
        elif node.op == "coord":
            exact = 0, node.attr[1] - 1
        elif node.op == "param":
            exact = node.attr[1]
        elif node.op == "cast" and node.attr.kind == "f":
            exact = self._bounds_of_scaled_draw(node.args[0])
        elif node.op == "cast":
            exact = self.bounds(node.args[0], node.attr)
        else:
            exact = primitives.result_range(node.op, [self.bounds(abs(a)) for a in node.args])
        return exact if exact and whole[0] <= exact[0] and exact[1] <= whole[1] else whole

    def _bounds_of_scaled_draw(self, ref: int) -> tuple[int, int] | None:
        """`int(n * site.random())` is how a task picks one of `n` things."""
        if ref < 0 or self.nodes[ref].op != "mul":
            return None
        factors = {self.nodes[arg].op: self.value(arg) for arg in self.nodes[ref].args}
        if factors.keys() != {"uniform", "const"} or not factors["const"] < 1 << 20:
            return None
        return 0, math.ceil(factors["const"]) - 1
