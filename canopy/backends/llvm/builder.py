"""Write LLVM IR as text. Every vector in a module has the same number of lanes."""

import contextlib
import itertools
import operator
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from canopy.ir.operations import DType

T = TypeVar("T")


def scalar_type(dtype: DType) -> str:
    if dtype.kind == "f":
        return "double" if dtype.itemsize == 8 else "float"
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


def stored_type(dtype: DType) -> str:
    """The type in memory, where a bool is a byte."""
    return "i8" if dtype.kind == "b" else scalar_type(dtype)


def literal(value: Any, dtype: DType) -> str:
    if dtype.kind != "f":
        return str(int(value))
    return "0x" + struct.pack(">d", float(dtype.type(value))).hex()


class Module:
    """The functions and constants of one piece of code. `str()` gives LLVM's text."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.parts: dict[str, str] = {}  # by name: functions, declarations and constants

    def constant_array(self, element: str, items: list[str]) -> str:
        body = f"[{len(items)} x {element}] [{', '.join(f'{element} {x}' for x in items)}]"
        name = f"@array{len(self.parts)}"
        self.parts[name] = f"{name} = private constant {body}"
        return name

    def external(self, name: str) -> str:
        """The address of a pointer that lies outside the module."""
        self.parts.setdefault(name, f"@{name} = external global ptr")
        return f"@{name}"

    def __str__(self) -> str:
        # Without these, LLVM would spill vectors across cache lines, and split 512-bit ones on
        # hosts that prefer shorter ones.
        attributes = 'attributes #0 = { nounwind alignstack=64 "min-legal-vector-width"="512" }'
        return "\n".join([*self.parts.values(), attributes, ""])


class Function:
    """A function under construction. A value is its name, such as `%7`, or a literal."""

    def __init__(self, module: Module, name: str, header: str) -> None:
        self.module, self.lanes, self._name = module, module.lanes, name
        self._head, self._lines = [f"define {header} #0 {{", "entry:"], list[str]()
        self._numbers = itertools.count()
        self._lent = self._most_lent = 0  # bytes

    def finish(self, returned: str = "void") -> None:
        if self._most_lent:
            self._head.append(f"%lent = alloca [{self._most_lent} x i8], align 64")
        self.module.parts[self._name] = "\n".join(
            [*self._head, *self._lines, f"ret {returned}", "}"]
        )

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def let(self, instruction: str) -> str:
        name = f"%t{next(self._numbers)}"
        self.do(f"{name} = {instruction}")
        return name

    def vector(self, element: str | DType) -> str:
        return f"<{self.lanes} x {element if isinstance(element, str) else scalar_type(element)}>"

    def constant(self, value: Any, dtype: DType) -> str:
        return f"splat ({scalar_type(dtype)} {literal(value, dtype)})"

    def splat(self, element: str, value: str) -> str:
        vector = self.vector(element)
        first = self.let(f"insertelement {vector} poison, {element} {value}, i32 0")
        zeros = f"{self.vector('i32')} zeroinitializer"
        return self.let(f"shufflevector {vector} {first}, {vector} poison, {zeros}")

    def select(self, vector: str, condition: str, yes: str, no: str) -> str:
        return self.let(f"select {self.vector('i1')} {condition}, {vector} {yes}, {vector} {no}")

    def lane_of(self, vector: str, value: str, lane: int) -> str:
        return self.let(f"extractelement {vector} {value}, i32 {lane}")

    def mask(self, bits: str) -> str:
        """One truth value for each lane, from the low bits of an i64."""
        low = self.let(f"trunc i64 {bits} to i{self.lanes}")
        return self.let(f"bitcast i{self.lanes} {low} to {self.vector('i1')}")

    def any(self, mask: str) -> str:
        bits = self.let(f"bitcast {self.vector('i1')} {mask} to i{self.lanes}")
        return self.let(f"icmp ne i{self.lanes} {bits}, 0")

    def first_lane(self, mask: str) -> str:
        """Or else the last."""
        return self._lowest(self.let(f"or i64 {self._bits(mask)}, {1 << self.lanes - 1}"))

    def _bits(self, mask: str) -> str:
        """The inverse of `mask`."""
        bits = self.let(f"bitcast {self.vector('i1')} {mask} to i{self.lanes}")
        return self.let(f"zext i{self.lanes} {bits} to i64")

    def _lowest(self, bits: str) -> str:
        return self.call("llvm.cttz.i64", "i64", ("i64", bits), ("i1", "1"))

    def call(self, name: str, result: str, *args: tuple[str, str]) -> str:
        """Call a function on (type, value) pairs, and declare it if the module lacks it."""
        types = ", ".join(kind for kind, _ in args)
        self.module.parts.setdefault(name, f"declare {result} @{name}({types})")
        text = f"call {result} @{name}({', '.join(f'{kind} {value}' for kind, value in args)})"
        if result != "void":
            return self.let(text)
        self.do(text)
        return ""

    def call_shared(
        self, name: str, result: str, build: Callable[..., str], *args: tuple[str, str]
    ) -> str:
        """Like `build(self, *values)`, but the module holds that code once, as a function."""
        if name not in self.module.parts:
            names = [f"%x{position}" for position in range(len(args))]
            parameters = ", ".join(f"{kind} {x}" for (kind, _), x in zip(args, names, strict=True))
            body = Function(self.module, name, f"internal {result} @{name}({parameters})")
            body.finish(f"{result} {build(body, *names)}")
        return self.call(name, result, *args)

    def pin(self, kind: str, value: str) -> None:
        """Have the value worked out by now. LLVM would put that off, and spill what it needs."""
        self.module.parts.setdefault("llvm.fake.use", "declare void @llvm.fake.use(...)")
        self.do(f"call void (...) @llvm.fake.use({kind} {value})")

    def abreast(self, pieces: Iterable[Callable[[], T]]) -> list[T]:
        """Interleave some pieces of code, none of which has a branch or needs another's values."""
        own, results, placed = self._lines, [], list[tuple[float, str]]()
        start = len(own)
        for piece in pieces:
            results.append(piece())
            placed += ((n / (len(own) - start), line) for n, line in enumerate(own[start:]))
            del own[start:]
        own += (line for _, line in sorted(placed, key=operator.itemgetter(0)))
        return results

    def keep_order(self) -> None:
        """LLVM moves no access to memory past here. No instruction comes of it."""
        self.do('fence syncscope("singlethread") seq_cst')

    def intrinsic(self, name: str, dtype: DType, *values: str) -> str:
        vector = self.vector(dtype)
        return self.call(
            f"llvm.{name}.{self.suffix(dtype)}", vector, *((vector, x) for x in values)
        )

    def suffix(self, dtype: DType) -> str:
        return f"v{self.lanes}{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"

    def offset(self, pointer: str, count: str | int, element: str = "i8") -> str:
        return (
            self.let(f"getelementptr {element}, ptr {pointer}, i64 {count}") if count else pointer
        )

    def load(self, kind: str, pointer: str) -> str:
        return self.let(f"load {kind}, ptr {pointer}, align 1")

    def store(self, kind: str, value: str, pointer: str) -> None:
        self.do(f"store {kind} {value}, ptr {pointer}, align 1")

    def stream(self, kind: str, value: str, pointer: str) -> None:
        """Store a whole cache line, or an aligned part of one, without reading it first."""
        self.do(f"store {kind} {value}, ptr {pointer}, !nontemporal !{{i32 1}}")

    def load_index(self, table: str, position: str | int) -> str:
        """An entry of an int32 table, widened."""
        return self.let(f"sext i32 {self.load('i32', self.offset(table, position, 'i32'))} to i64")

    def gather(self, element: str, pointer: str, positions: str) -> str:
        each = (self.lane_of(self.vector("i64"), positions, n) for n in range(self.lanes))
        return self.gather_each(element, pointer, each)

    def pick(self, element: str, array: str, positions: str) -> str:
        """From an array of vectors: each lane's element of the one at its own position."""
        return self.gather(element, array, self.in_array(positions))

    def in_array(self, positions: str) -> str:
        """How many elements from such an array's start each of those lies."""
        wide, lanes = self.vector("i64"), ", ".join(f"i64 {n}" for n in range(self.lanes))
        starts = self.let(f"mul {wide} {positions}, splat (i64 {self.lanes})")
        return self.let(f"add {wide} {starts}, <{lanes}>")

    def gather_each(self, element: str, pointer: str, positions: Iterable[str]) -> str:
        """Lane by lane: on most processors that beats their gather instruction."""
        return self.load_each(element, (self.offset(pointer, x, element) for x in positions))

    def load_each(self, element: str, pointers: Iterable[str]) -> str:
        vector, result = self.vector(element), "poison"
        for lane, pointer in enumerate(pointers):
            number = self.load(element, pointer)
            result = self.let(f"insertelement {vector} {result}, {element} {number}, i32 {lane}")
        return result

    def gather_at_once(
        self, dtype: DType, pointer: str, positions: str, mask: str, others: str
    ) -> str:
        """By that instruction, from i32 positions. Lanes outside the mask keep the `others`."""
        element, vector = stored_type(dtype), self.vector(stored_type(dtype))
        each = self.let(f"getelementptr {element}, ptr {pointer}, {self.vector('i32')} {positions}")
        return self.call(
            f"llvm.masked.gather.{self.suffix(dtype)}.v{self.lanes}p0",
            vector,
            *((self.vector("ptr"), each), ("i32", "1")),
            *((self.vector("i1"), mask), (vector, others)),
        )

    def scratch(self, kind: str) -> str:
        name = f"%s{next(self._numbers)}"
        self._head.append(f"{name} = alloca {kind}, align 64")
        return name

    def lend(self, nbytes: int) -> str:
        """Scratch memory that is put to other uses after the next `take_back`."""
        start, self._lent = self._lent, self._lent + nbytes + -nbytes % 64
        self._most_lent = max(self._most_lent, self._lent)
        return self.offset("%lent", start)

    def take_back(self) -> None:
        self._lent = 0

    def variable(self, kind: str, initial: str) -> "Variable":
        variable = Variable(self, kind, self.scratch(kind))
        variable.set(initial)
        return variable

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def begin(self, label: str) -> None:
        self.do(f"br label %{label}\n{label}:")

    @contextlib.contextmanager
    def when(self, condition: str, rarely: bool = False) -> Iterator[None]:
        then, after = self.label(), self.label()
        weights = ', !prof !{!"branch_weights", i32 1, i32 100}' * rarely
        self.do(f"br i1 {condition}, label %{then}, label %{after}{weights}\n{then}:")
        yield
        self.begin(after)

    @contextlib.contextmanager
    def count(self, start: str, stop: str) -> Iterator[str]:
        """`for i in range(start, stop)`"""
        counter, top = self.variable("i64", start), self.label()
        self.begin(top)
        index = counter.get()
        with self.repeat_while(self.let(f"icmp slt i64 {index}, {stop}"), top):
            yield index
            counter.set(self.let(f"add i64 {index}, 1"))

    @contextlib.contextmanager
    def each_lane(self, mask: str) -> Iterator["Lane"]:
        """Code that is run for one of these lanes after the other."""
        left, top = self.variable("i64", self._bits(mask)), self.label()
        self.begin(top)
        bits = left.get()
        with self.repeat_while(self.let(f"icmp ne i64 {bits}, 0"), top):
            left.set(self.let(f"and i64 {bits}, {self.let(f'sub i64 {bits}, 1')}"))
            yield Lane(self, self._lowest(bits))

    @contextlib.contextmanager
    def repeat_while(self, condition: str, top: str) -> Iterator[None]:
        body, after = self.label(), self.label()
        self.do(f"br i1 {condition}, label %{body}, label %{after}\n{body}:")
        yield
        self.do(f"br label %{top}\n{after}:")


class Lane(Function):
    """Adds code for one `lane` to a function. Its vectors are single numbers."""

    def __init__(self, function: Function, lane: str) -> None:
        vars(self).update(vars(function))
        self.lane = lane

    def vector(self, element: str | DType) -> str:
        return element if isinstance(element, str) else scalar_type(element)

    def constant(self, value: Any, dtype: DType) -> str:
        return literal(value, dtype)

    def splat(self, element: str, value: str) -> str:
        return value

    def any(self, mask: str) -> str:
        return mask

    def lane_of(self, vector: str, value: str, lane: int) -> str:
        return value

    def suffix(self, dtype: DType) -> str:
        return f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"

    def gather(self, element: str, pointer: str, positions: str) -> str:
        return self.load(element, self.offset(pointer, positions, element))

    def pick(self, element: str, array: str, positions: str) -> str:
        vector = self.offset(array, positions, f"[{self.lanes} x {element}]")
        return self.gather(element, vector, self.lane)


class Variable:
    """A mutable value. LLVM moves it into a register."""

    def __init__(self, function: Function, kind: str, pointer: str) -> None:
        self._function, self.kind, self._pointer = function, kind, pointer

    def get(self) -> str:
        return self._function.load(self.kind, self._pointer)

    def set(self, value: str) -> None:
        self._function.store(self.kind, value, self._pointer)
