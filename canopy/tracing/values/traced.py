"""Values in the graph: they may differ from site to site."""

import operator
from collections.abc import Hashable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from canopy.ir.builder import Builder
from canopy.ir.operations import BOOL, I64, Const, DType
from canopy.tracing.obstacles import varying_int
from canopy.tracing.signals import Untraceable
from canopy.tracing.tracer import Tracer
from canopy.tracing.values.strides import laid_out_like
from canopy.tracing.values.symbolic import Symbolic, astype

MAX_ENUMERATED = 16  # values of an integer that are worth a path each


class Traced(Symbolic):
    """A number or an array of a site's, whose elements are values in the graph.

    `refs` holds their refs as the numbers of a real or complex array. So NumPy itself reshapes,
    slices and stacks them, and views share memory just where the real task's would.
    """

    __slots__ = ("refs",)

    def __init__(self, tracer: Tracer, refs: Any, dtype: DType, weak: bool = False) -> None:
        self.refs: NDArray[Any] = np.asarray(refs, _carrier(dtype))
        super().__init__(tracer, self.refs.shape, dtype, weak)

    @staticmethod
    def array(tracer: Tracer, refs: Any, dtype: DType) -> "Traced":
        """An array even if it has no axes."""
        return (Traced if refs.shape else Boxed)(tracer, refs, dtype)

    @classmethod
    def truth(cls, tracer: Tracer, ref: int) -> "Traced":
        return cls(tracer, ref, BOOL, weak=True)

    @property
    def is_index(self) -> bool:
        return not self.shape and self.dtype.kind in ("biu" if self.weak else "iu")

    @property
    def has_many_values(self) -> bool:
        """Whether this integer differs too much between sites to get a path for each value."""
        low, high = self.graph.bounds(self.ref, self.dtype)
        return high - low >= MAX_ENUMERATED and self.ref not in self.tracer.origins

    @property
    def graph(self) -> Builder:
        return self.tracer.graph

    @property
    def part_dtype(self) -> DType:
        return part_of(self.dtype)

    @property
    def ref(self) -> int:
        return int(self.refs.item())

    @property
    def memory(self) -> Any:
        """The same object for an array and all its views."""
        return self.refs if self.refs.base is None else self.refs.base

    @property
    def is_own(self) -> bool:
        """Whether a write to this array would reach just what it reaches in the real task."""
        return self.refs.flags.writeable and id(self.memory) not in self.tracer.entangled

    @property
    def may_change(self) -> bool:
        """Even a read-only view does, with the array behind it."""
        return bool(self.memory.flags.writeable)

    def frozen(self) -> "Traced":
        """This array, which from now on nothing can change."""
        self.refs.flags.writeable = self.memory.flags.writeable = False
        return self

    @property
    def order_depends_on(self) -> Hashable:
        """The branch that decides how this array lies in memory, or None."""
        return self.tracer.unordered.get(id(self.memory), (None, None))[1]

    def let_order_depend_on(self, branch: Hashable) -> None:
        self.tracer.unordered[id(self.memory)] = self, branch

    def copied_like(self, model: NDArray[Any]) -> "Traced":
        """A new array that lies in memory as `model` does."""
        refs = laid_out_like(model, self.refs, self.refs.dtype)
        return Traced.array(self.tracer, refs, self.dtype)

    def alone(self) -> "Traced":
        """The value as one that holds at every site."""
        return self

    def elements(self, shape: tuple[int, ...] | None = None) -> list[Any]:
        """The refs in C order, broadcast to `shape`; a pair of them for each complex number."""
        refs = self.refs if shape in (None, self.shape) else np.broadcast_to(self.refs, shape)
        if self.dtype.kind == "c":
            return [(int(z.real), int(z.imag)) for z in refs.ravel().tolist()]
        return list(map(int, refs.ravel().tolist()))

    def parts(self, shape: tuple[int, ...] | None = None) -> list[int]:
        """The refs of all the real numbers, each real part before its imaginary part."""
        elements = self.elements(shape)
        return [ref for pair in elements for ref in pair] if self.dtype.kind == "c" else elements

    def is_constant(self) -> bool:
        ops = self.graph.ops
        return all(
            type(ops[abs(int(x.real))]) is type(ops[abs(int(x.imag))]) is Const
            for x in self.refs.ravel().tolist()  # Python's numbers give their parts far sooner
        )

    def settled(self) -> Any:
        """A constant scalar goes back to being an ordinary number."""
        return super().settled() if self.is_array or not self.is_constant() else self.constant()

    def constant(self) -> Any:
        """The value if it is the same at every site, or else None."""
        if not self.is_constant():
            return None
        values = list(map(self.graph.value, self.parts()))
        array = np.array(values, self.part_dtype).view(self.dtype).reshape(self.shape)
        if not self.is_array:
            return array.item() if self.weak else array[()]
        array = laid_out_like(self.refs, array, self.dtype)
        array.flags.writeable = False  # a write to this copy would be lost
        return array

    def overwrite(self, index: Any, refs: NDArray[Any]) -> None:
        if not self.refs.flags.writeable:
            raise Untraceable("changes an array that is not its own", "Change a .copy() of it.")
        if not self.is_own:
            self.tracer.insist_on_paths(self.tracer.entangled[id(self.memory)][1])
            raise Untraceable(
                "changes an array that may share its memory with another", "Change a .copy() of it."
            )
        self.refs[index] = refs

    def entangle(self, branch: Hashable) -> None:
        """In the real task this may be one array with another. A write must then fork `branch`."""
        self.tracer.entangled.setdefault(id(self.memory), (self, branch))

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError("The truth value of an array is ambiguous. Use .any() or .all().")
        truth = self if self.dtype == BOOL else self.tracer.call(astype, self, BOOL)
        return self.tracer.decide(truth.ref) if isinstance(truth, Traced) else bool(truth)

    def __index__(self) -> int:
        if not self.is_index:
            raise TypeError(f"{self.kind.__name__!r} object cannot be interpreted as an integer")
        self.tracer.indices[self.ref] = index = self._decided()
        return index

    def _decided(self) -> int:
        if self.ref in self.tracer.origins:
            uniform, index = self.tracer.origins[self.ref]
            return int(np.asarray(uniform.pin())[index])
        low, high = self.graph.bounds(self.ref, self.dtype)
        if low < high:
            self.tracer.on_fork()  # the rewritten source can index a list with this, or loop
        if self.has_many_values:
            raise varying_int()
        wide = self.graph.cast(self.ref, self.dtype, I64)
        for value in range(low, high):
            if self.tracer.decide(self.graph.apply("eq", I64, wide, self.graph.const(value, I64))):
                return value
        return high

    def __hash__(self) -> int:
        self.tracer.on_fork()
        if not (self.is_array or (narrowed := self.narrowed()).is_index):
            return hash(narrowed.constant()) if narrowed.is_constant() else self.__float__()
        if not self.is_array and narrowed.has_many_values:
            raise Untraceable(
                "uses a site's int as a key of a dict or a set",
                "Use it as an index, in an array of a fixed size.",
            )
        return hash(operator.index(self))

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        value = self.constant()
        return np.asarray(value, dtype) if value is not None else self.__float__()

    def __float__(self) -> NoReturn:
        raise Untraceable(
            "hands a site's value to code that cannot be traced",
            "Write that step with arithmetic and NumPy's functions.",
        )

    __int__ = __complex__ = __float__


class Boxed(Traced):
    """An array with no axes. Unlike a scalar it can change in place."""

    __slots__ = ()
    is_array = True


def _carrier(dtype: DType) -> type:
    return np.complex128 if dtype.kind == "c" else np.float64


def part_of(dtype: DType) -> DType:
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype
