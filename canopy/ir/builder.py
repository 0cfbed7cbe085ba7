"""Build a graph, with shared subexpressions and folded constants."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from canopy.ir import operations as ir
from canopy.ir import primitives
from canopy.ir.graph import FALSE, TRUE, Graph
from canopy.ir.operations import BOOL, F64, I64, DType, Refs


class Builder(Graph):
    """A graph that grows. Each method gives a ref, and adds only what no simpler value can give.

    It goes on from a copy of `graph`, if there is one. `watch` is told the size before each step.

    Zeros are cheap: `0 * x` is 0, `x + 0` is `x`, and a constant zero has no sign. A `strict`
    builder keeps to IEEE 754 in these too.
    """

    def __init__(
        self,
        graph: Graph | None = None,
        watch: Callable[[int], None] = lambda size: None,
        strict: bool = False,
    ) -> None:
        super().__init__(list(graph.ops) if graph else [ir.Const(F64, 0), ir.Const(BOOL, True)])
        self._refs = {self.ops[TRUE]: TRUE}
        self._bounds: dict[int, tuple[int, int]] = {0: (0, 0)}
        self._elements: dict[int, Refs] = {}  # of the arrays that change
        self._counts: list[int] = []  # the refs of 0, 1, 2 and so on
        self._unwatched = 0  # operations
        self._watch, self.strict = watch, strict
        self.has_dropped_a_factor = False  # of a product with 0

    def emit(self, op: ir.Operation) -> int:
        """Add an operation as it is given, unless the graph has it already."""
        size = len(self.ops)
        self._watch(size - self._unwatched)
        if (ref := self._refs.setdefault(op, size)) == size:
            self.ops.append(op)
            if op.dtype.kind in "iu":
                self._bounds[ref] = self._derive_bounds(op)
        return ref

    def const(self, value: Any, dtype: DType) -> int:
        if dtype.kind != "f":
            number = bool(value) if dtype == BOOL else int(value)
            return self.emit(ir.Const(dtype, number)) if number else 0
        with np.errstate(over="ignore"):
            real = float(dtype.type(value))
        is_negative = math.copysign(1, real) < 0
        if real == 0 and not (self.strict and is_negative):
            return 0
        ref = self.emit(ir.Const(dtype, math.nan if math.isnan(real) else abs(real)))
        return -ref if is_negative else ref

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
        commutes = op in primitives.COMMUTATIVE and not (self.strict and op in ("max", "min"))
        if commutes and abs(args[0]) > abs(args[1]):
            args, values = args[::-1], values[::-1]
        folded = self._fold(op, dtype, args, values)
        if folded is not None:
            return folded
        sign = 1
        if op in ("mul", "div"):
            sign = -1 if (args[0] < 0) != (args[1] < 0) else 1
        if op in ("mul", "div", "abs", "hypot", "cos"):
            args = tuple(map(abs, args))
        return sign * self.emit(ir.Apply(result, op, args, dtype))

    def add(self, dtype: DType, a: int, b: int) -> int:
        if (not a or not b) and self._folds_zeros(dtype):
            return a or b
        return self.apply("or" if dtype == BOOL else "add", dtype, a, b)

    def sub(self, dtype: DType, a: int, b: int) -> int:
        if dtype.kind != "f":
            return self.apply("sub", dtype, a, b)
        return self.add(dtype, a, self.neg(dtype, b))

    def neg(self, dtype: DType, a: int) -> int:
        if dtype.kind != "f":
            return self.sub(dtype, 0, a)
        return -a if a or not self.strict else self.const(-0.0, dtype)

    def mul(self, dtype: DType, a: int, b: int) -> int:
        if (not a or not b) and self._folds_zeros(dtype):
            self.has_dropped_a_factor |= dtype.kind == "f" and self.value(a or b) is None
            return 0
        return self.apply("and" if dtype == BOOL else "mul", dtype, a, b)

    def both(self, a: int, b: int) -> int:
        return self.apply("and", BOOL, a, b)

    def either(self, a: int, b: int) -> int:
        return self.apply("or", BOOL, a, b)

    def negate(self, a: int) -> int:
        op = self.ops[a]
        if op.name == "xor" and op.args[0] == TRUE:
            return op.args[1]
        return self.apply("xor", BOOL, TRUE, a)

    def select(self, dtype: DType, condition: int, yes: int, no: int) -> int:
        if condition in (FALSE, TRUE):
            return yes if condition else no
        yes, no = self._arm(yes, condition, 1), self._arm(no, condition, 2)
        if yes == no:
            return yes
        if dtype == BOOL and {yes, no} == {TRUE, FALSE}:
            return condition if yes else self.negate(condition)
        return self.emit(ir.Select(dtype, (condition, yes, no)))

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
            return -self.emit(ir.Cast(target, (-ref,), source))
        return self.emit(ir.Cast(target, (ref,), source))

    def call(self, dtype: DType, function: Any, inputs: Refs, quick: int, where: int = TRUE) -> int:
        """`quick`, or the task's own real `function` where it must be. Only `quick` counts."""
        return self._call(ir.Call(dtype, (where, quick, *inputs), function))

    def call_complex(
        self, dtype: DType, function: np.ufunc, inputs: Refs, quick: Refs, where: int = TRUE
    ) -> tuple[int, int]:
        """Like `call`, with the two parts of each number."""
        real, imag = (ir.Call(dtype, (where, quick[n], *inputs), function, n) for n in (0, 1))
        return self._call(real), self._call(imag)

    def refined(self, dtype: DType, careful: int, textbook: int) -> int:
        """The value `careful`, at the cost of `textbook`."""
        if careful == textbook or (self.value(textbook) is not None and not self.strict):
            return textbook
        if self.value(careful) is not None and self.strict:
            return careful
        if textbook < 0:
            return -self.refined(dtype, self.neg(dtype, careful), -textbook)
        return self.emit(ir.Refined(dtype, (careful,), textbook))

    def array(self, dtype: DType, elements: Refs) -> int:
        """If they are all the elements of an array, in order, it is that one; if most, a `Put`."""
        first = self.ops[abs(elements[0])]
        if type(first) is ir.Pick and self.elements(first.args[0]) == elements:
            return first.args[0]
        if (array := self.changing(elements)) is None:
            return self.emit(ir.Array(dtype, elements))
        for n, (old, new) in enumerate(zip(self._elements[array], elements, strict=True)):
            array = array if old == new else self.put(array, self.const(n, I64), TRUE, new)
        return array

    def put(self, array: int, position: int, where: int, value: int) -> int:
        op = ir.Put(self.ops[array].dtype, (array, position, where, value), self.size(array))
        return self.emit(op) if where else array

    @property
    def has_changing_arrays(self) -> bool:
        return bool(self._elements)

    def changing(self, elements: Refs) -> int | None:
        """The array that a `Put` or a loop has made, of which most of these are still elements."""
        for op in (self.ops[abs(x)] for x in elements[:: len(elements) // 7 + 1]):
            own = self._elements.get(op.args[0], ()) if type(op) is ir.Pick else ()
            if len(own) == len(elements) < 2 * sum(map(operator.eq, own, elements)):
                return op.args[0]
        return None

    def elements(self, array: int) -> Refs:
        op = self.ops[array]
        if type(op) is ir.Array:
            return op.args
        if type(op) is ir.Routine:
            return tuple(
                self.emit(ir.Pick(op.dtype, (array, self.const(n, I64)))) for n in range(op.size)
            )
        if array not in self._elements:
            self._elements[array] = self._picks(array)
        return self._elements[array]

    def _picks(self, array: int) -> Refs:
        """All at once, and unwatched: each change of an array brings as many, and few are used."""
        dtype, size, before = self.ops[array].dtype, self.size(array), len(self.ops)
        watch, self._watch = self._watch, lambda size: None
        self._counts += (self.const(n, I64) for n in range(len(self._counts), size))
        self._watch, first = watch, len(self.ops)
        self.ops += (ir.Pick(dtype, (array, n)) for n in self._counts[:size])
        self._unwatched += len(self.ops) - before
        refs = tuple(range(first, len(self.ops)))
        if dtype.kind in "iu":
            self._bounds |= dict.fromkeys(refs, self.bounds(array, dtype))
        return refs

    def _call(self, op: ir.Call) -> int:
        if self.value(op.quick) is not None and not self.strict:
            return op.quick
        if op.where != TRUE:
            return self.emit(op)
        return self.refined(op.dtype, self.emit(op._replace(args=(TRUE, 0, *op.inputs))), op.quick)

    def _folds_zeros(self, dtype: DType) -> bool:
        return not self.strict or dtype.kind != "f"

    def _arm(self, ref: int, condition: int, position: int) -> int:
        op = self.ops[abs(ref)]
        if op.name == "select" and op.args[0] == condition:
            return op.args[position] if ref > 0 else self.neg(op.dtype, op.args[position])
        return ref

    def _fold(self, op: str, dtype: DType, args: tuple[int, ...], values: list[Any]) -> int | None:
        if len(args) != 2:
            return None
        (a, b), (x, y) = args, values
        if op == "mul" and (x in (1, -1) or y in (1, -1)):
            unit, other = (x, b) if x is not None else (y, a)
            return int(unit) * other if dtype.kind == "f" or unit == 1 else None
        if (
            op == "mul"
            and abs(a) == abs(b)
            and self.ops[abs(a)].name == "hypot"
            and not self.strict
        ):
            return (1 if a == b else -1) * self._squared_length(dtype, self.ops[abs(a)].args)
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

    def _squared_length(self, dtype: DType, sides: Refs) -> int:
        """With no root. Like the length, it is infinite if one side is, even beside a NaN."""
        total = self.add(dtype, *(self.mul(dtype, side, side) for side in sides))
        infinity = self.const(math.inf, dtype)
        tests = (self.apply("eq", dtype, self.apply("abs", dtype, x), infinity) for x in sides)
        careful = self.select(dtype, self.either(*tests), infinity, total)
        return self.emit(ir.Refined(dtype, (careful,), total, keeps_infinity=True))

    def _derive_bounds(self, op: ir.Operation) -> tuple[int, int]:
        whole = primitives.int_range(op.dtype)
        exact: tuple[int, int] | None
        match op:
            case ir.Const():
                exact = op.value, op.value
            case ir.Coordinate():
                exact = 0, op.extent - 1
            case ir.Parameter() | ir.Carried():
                exact = op.bounds
            case ir.Array() | ir.Put():
                held = op.args[::3] if type(op) is ir.Put else op.args  # its array and its value
                lows, highs = zip(*(self.bounds(x, op.dtype) for x in held), strict=True)
                exact = min(lows), max(highs)
            case ir.Pick():
                exact = self.bounds(op.args[0], op.dtype)
            case ir.Cast() if op.source.kind == "f":
                exact = self._bounds_of_scaled_draw(op.args[0])
            case ir.Cast():
                exact = self.bounds(op.args[0], op.source)
            case _:
                exact = primitives.result_range(op.name, [self.bounds(abs(x)) for x in op.args])
        return exact if exact and whole[0] <= exact[0] and exact[1] <= whole[1] else whole

    def _bounds_of_scaled_draw(self, ref: int) -> tuple[int, int] | None:
        """`int(n * site.random())` is how a task picks one of `n` things."""
        if ref < 0 or self.ops[ref].name != "mul":
            return None
        factors = {type(self.ops[arg]): self.value(arg) for arg in self.ops[ref].args}
        if factors.keys() != {ir.Draw, ir.Const} or not factors[ir.Const] < 1 << 20:
            return None
        return 0, math.ceil(factors[ir.Const]) - 1
