"""Emit the nodes of a graph, for one vector of sites."""

import abc
import random
from collections.abc import Iterable

from canopy.backends.llvm import arithmetic, vector_math
from canopy.backends.llvm.builder import DType, Function, Variable, scalar_type, stored_type
from canopy.ir import fusing, primitives
from canopy.ir.builder import BOOL, I64, Graph, Node

_PER_SITE = 1  # the bit of a node's scope that says that it differs between sites
_SITE_INPUTS = ("load", "coord", "uniform", "counter", "retry")
_BULKY = {"uniform", "hypot", *vector_math.FUNCTIONS}
_MAX_INLINE = 160  # bulky operations; LLVM takes seconds over more
_MANY = 16  # bulky operations that take LLVM a noticeable time
_DILUTED = 32  # operations for each bulky one, among which a call costs only a few percent


class Surroundings(abc.ABC):
    """Where a body's inputs come from."""

    @abc.abstractmethod
    def load(self, node: Node) -> str: ...

    @abc.abstractmethod
    def coordinate(self, axis: int | None) -> str:
        """With no axis, the site's index in C order."""

    @abc.abstractmethod
    def word(self, name: str, kind: str) -> str:
        """A word of the frame."""


class Body:
    """With a `jitter`, each rounded result is also off by up to that fraction of itself."""

    def __init__(
        self, code: Function, graph: Graph, roots: list[int], outer: Surroundings, jitter: float
    ) -> None:
        self._jitter, self._noise = jitter, random.Random(0)
        self._code, self._graph, self._outer = code, graph, outer
        self._roots = roots
        self._values: dict[int, str] = {}
        self._blocks: dict[int, tuple[arithmetic.Word, ...]] = {}
        self._outcomes: dict[int, list[Variable]] = {}
        self._counters: dict[int, str] = {}
        self._active = ""
        live = graph.live(roots)
        self.scope = _scopes(graph, live)
        bulky = sum(graph.nodes[ref].op in _BULKY for ref in live)
        self._shares_bulky = bulky > _MAX_INLINE or _MANY < bulky < len(live) / _DILUTED
        self._fused = {} if jitter else fusing.fused_products(graph, live, roots)
        self._products = set(self._fused.values())

    def emit_invariants(self) -> None:
        self._emit_all(self._roots, 0)

    def emit(self, active: str) -> None:
        """`active` marks the lanes that hold sites of the sweep."""
        self._active = active
        self._emit_all(self._roots, _PER_SITE)

    def value(self, ref: int, dtype: DType) -> str:
        constant = self._graph.value(ref)
        if constant is not None:
            return self._code.constant(constant, dtype)
        if abs(ref) not in self._values:  # a load waits for its first use, to spare registers
            self._values[abs(ref)] = self._emit(abs(ref))
        value = self._values[abs(ref)]
        return value if ref > 0 else self._code.let(f"fneg {self._code.vector(dtype)} {value}")

    def _emit_all(self, roots: Iterable[int], scope: int) -> None:
        for ref in self._graph.live(roots, known=self._values):
            waits = self._graph.nodes[ref].op in ("load", "const") or ref in self._products
            if not waits and not self.scope[ref] & ~scope and ref not in self._values:
                self._values[ref] = self._emit(ref)

    def _emit(self, ref: int) -> str:
        node = self._graph.nodes[ref]
        if node.op not in primitives.NUMPY:
            return str(getattr(self, f"_emit_{node.op}")(ref, node))
        if ref in self._fused:
            return self._emit_fused(ref, node)
        dtype = node.attr or node.dtype
        values = [self.value(x, dtype) for x in node.args]
        if not (self._jitter and dtype.kind == "f" and node.op in primitives.ARITHMETIC):
            return self._emit_operation(node, dtype, values)
        values[0] = self._jittered(values[0], dtype)  # so that `x - x` strays too
        return self._jittered(self._emit_operation(node, dtype, values), dtype)

    def _jittered(self, value: str, dtype: DType) -> str:
        factor = self._code.constant(1 + self._jitter * self._noise.uniform(-1, 1), dtype)
        return arithmetic.apply(self._code, "mul", dtype, value, factor)

    def _emit_fused(self, ref: int, node: Node) -> str:
        product, other = node.args if abs(node.args[0]) == self._fused[ref] else node.args[::-1]
        a, b = self._graph.nodes[abs(product)].args
        operands = (self.value(x, node.dtype) for x in (a if product > 0 else -a, b, other))
        return self._code.intrinsic("fmuladd", node.dtype, *operands)

    def _emit_operation(self, node: Node, dtype: DType, values: list[str]) -> str:
        code, op = self._code, node.op
        divisor = self._graph.value(node.args[-1]) or 0
        if op in ("floordiv", "mod") and divisor > 0:
            return arithmetic.divide_by_constant(code, op, dtype, values[0], divisor)
        if self._shares_bulky and op in _BULKY:
            vector = code.vector(dtype)
            return code.call_shared(
                f"{op}.{code.suffix(dtype)}",
                vector,
                lambda body, *x: arithmetic.apply(body, op, dtype, *x),
                *((vector, x) for x in values),
            )
        return arithmetic.apply(code, op, dtype, *values)

    def _emit_load(self, ref: int, node: Node) -> str:
        return self._outer.load(node)

    def _emit_coord(self, ref: int, node: Node) -> str:
        return self._outer.coordinate(node.attr[0])

    def _emit_param(self, ref: int, node: Node) -> str:
        element = scalar_type(node.dtype)
        return self._code.splat(element, self._outer.word(f"scalar{node.attr[0]}", element))

    def _emit_cast(self, ref: int, node: Node) -> str:
        return arithmetic.cast(
            self._code, self.value(node.args[0], node.attr), node.attr, node.dtype
        )

    def _emit_select(self, ref: int, node: Node) -> str:
        condition, yes, no = node.args
        arms = (self.value(x, node.dtype) for x in (yes, no))
        return self._code.select(self._code.vector(node.dtype), self.value(condition, BOOL), *arms)

    def _emit_table(self, ref: int, node: Node) -> str:
        code, (table, parts, part), element = self._code, node.attr, stored_type(node.dtype)
        start = code.offset(self._outer.word(f"table{table}", "ptr"), part, element)
        fixed = self._graph.value(node.args[0])
        if fixed is not None:
            loaded = code.splat(
                element, code.load(element, code.offset(start, fixed * parts, element))
            )
        else:
            position, stride = self.value(node.args[0], I64), code.constant(parts, I64)
            loaded = code.gather(
                element, start, arithmetic.apply(code, "mul", I64, position, stride)
            )
        return from_memory(code, loaded, node.dtype)

    def _emit_uniform(self, ref: int, node: Node) -> str:
        code, (draw,), half, dtype = self._code, node.args, node.attr, node.dtype
        if draw in self._blocks:
            return arithmetic.uniform(code, self._blocks[draw], half, dtype)
        seed, epoch = (code.splat("i64", self._outer.word(x, "i64")) for x in ("seed", "epoch"))
        inputs = seed, epoch, self._outer.coordinate(None), self.value(draw, I64)
        if self._shares_bulky:
            return code.call_shared(
                f"uniform{half}.{code.suffix(dtype)}",
                code.vector(dtype),
                lambda body, *x: arithmetic.uniform(body, arithmetic.block(body, *x), half, dtype),
                *((code.vector(I64), x) for x in inputs),
            )
        self._blocks[draw] = arithmetic.block(code, *inputs)
        return arithmetic.uniform(code, self._blocks[draw], half, dtype)

    def _emit_counter(self, ref: int, node: Node) -> str:
        return self._counters[node.attr]

    def _emit_outcome(self, ref: int, node: Node) -> str:
        return self._outcomes[node.args[0]][int(node.attr)].get()

    def _emit_retry(self, ref: int, node: Node) -> str:
        """Run the trial until every lane has accepted one. Each keeps its first."""
        guard, start, accept, *kept = node.args
        depth, limit, types = node.attr
        code, mask = self._code, self._code.vector(BOOL)
        self._emit_all(node.args[2:], (1 << depth) - 1)
        waiting = code.variable(
            mask, code.let(f"and {mask} {self._active}, {self.value(guard, BOOL)}")
        )
        results = [code.variable(code.vector(dtype), "zeroinitializer") for dtype in types]
        results[0].set(self.value(start, I64))
        left, top = code.variable("i64", str(min(limit, 1 << 62))), code.label()
        outside = dict(self._values), dict(self._blocks), self._active
        code.begin(top)
        self._active, self._counters[depth], tries = waiting.get(), results[0].get(), left.get()
        has_tries = code.let(f"icmp ne i64 {tries}, 0")
        with code.repeat_while(code.let(f"and i1 {has_tries}, {code.any(self._active)}"), top):
            self._emit_all(node.args[2:], (2 << depth) - 1)
            for result, value, dtype in zip(results, kept, types, strict=True):
                result.set(
                    code.select(result.kind, self._active, self.value(value, dtype), result.get())
                )
            waiting.set(
                code.select(mask, self.value(accept, BOOL), "zeroinitializer", self._active)
            )
            left.set(code.let(f"sub i64 {tries}, 1"))
        self._values, self._blocks, self._active = outside
        self._outcomes[ref] = results
        return waiting.get()


def from_memory(code: Function, loaded: str, dtype: DType) -> str:
    return (
        code.let(f"icmp ne {code.vector('i8')} {loaded}, zeroinitializer")
        if dtype == BOOL
        else loaded
    )


def _scopes(graph: Graph, live: list[int]) -> dict[int, int]:
    """Each node's bits: `_PER_SITE`, and bit `d` if it changes in the loop at depth `d`."""
    scopes = {0: 0}
    for ref in live:
        node = graph.nodes[ref]
        scope = _PER_SITE if node.op in _SITE_INPUTS else 0
        for arg in node.args:
            scope |= scopes[abs(arg)]
        if node.op == "counter":
            scope |= (2 << node.attr) - 1
        elif node.op == "retry":
            scope = (1 << node.attr[0]) - 1
        scopes[ref] = scope
    return scopes
