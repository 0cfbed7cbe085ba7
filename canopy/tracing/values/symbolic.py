"""The values that a task sees while it is traced. Every use of one ends up in `dispatch`."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from canopy.ir.graph import FALSE, TRUE
from canopy.ir.operations import DType
from canopy.tracing.signals import Untraceable, is_called_by_task, place_of, user_frame
from canopy.tracing.tracer import BOOLS, Tracer

_PYTHON_TYPES = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
_METHODS = frozenset(
    "all any argmax argmin conjugate cumprod cumsum diagonal dot max mean min "  # noqa: SIM905
    "prod ravel repeat round squeeze std sum swapaxes take trace var".split()
)
_NUMPYS_ONLY = frozenset(
    "ndim size itemsize T mT clip conj copy flatten astype reshape transpose sort fill "  # noqa: SIM905
    "item tolist".split()
)


def _part(function: Callable[..., Any]) -> Any:
    def get(self: "Symbolic") -> Any:
        return self.tracer.call(function, self)

    return property(get, lambda self, value: get(self).__setitem__(..., value))


class Symbolic:
    """Acts like a NumPy array, a NumPy scalar or, if `weak`, a Python number."""

    __slots__ = ("_dtype", "_shape", "may_be_pythons", "tracer", "weak")
    __array_priority__ = 200

    def __init__(self, tracer: Tracer, shape: tuple[int, ...], dtype: DType, weak: bool) -> None:
        self.tracer, self._shape, self._dtype, self.weak = tracer, shape, dtype, weak
        self.may_be_pythons = weak

    @property
    def shape(self) -> tuple[int, ...]:
        if self.may_be_pythons and is_called_by_task():
            self.used_as_numpys()
        return self._shape

    @property
    def dtype(self) -> DType:
        if self.may_be_pythons and is_called_by_task():
            self.used_as_numpys()
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def is_array(self) -> bool:
        return bool(self.shape)

    @property
    def may_be_array(self) -> bool:
        return self.is_array

    def narrowed(self) -> Any:
        """The value in the one type that it has on this path, which forks if it has several."""
        return self

    def where_pythons(self) -> int:
        return TRUE if self.weak else FALSE

    def used_as_numpys(self) -> None:
        """Python's numbers have none of an array's attributes."""
        self.tracer.require(self.tracer.graph.negate(self.where_pythons()))

    def settled(self) -> Any:
        """What the task gets for this result of a call."""
        return bool(self) if self.kind is bool and BOOLS in self.tracer.forked else self

    @property
    def kind(self) -> type:
        """The type that the real task sees."""
        if self.is_array:
            return np.ndarray
        return _PYTHON_TYPES[self.dtype.kind] if self.weak else self.dtype.type

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return self.tracer.call(
            ufunc if method == "__call__" else getattr(ufunc, method), *args, **kwargs
        )

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self.tracer.call(function, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS and not (self.weak and name != "conjugate"):
            if name != "conjugate":
                self.used_as_numpys()
            function = conjugate if name == "conjugate" else getattr(np, name)
            return lambda *args, **kwargs: self.tracer.call(function, self, *args, **kwargs)
        if not name.startswith("__") and hasattr(self.kind, name):
            raise Untraceable(
                f"uses .{name} of a site's value, which does not compile",
                "Use a NumPy function that does the same, or write it with arithmetic or a loop.",
            )
        raise AttributeError(f"{self.kind.__name__!r} object has no attribute {name!r}")

    real = _part(np.real)
    imag = _part(np.imag)
    T = property(lambda self: self.tracer.call(np.transpose, self))
    mT = property(lambda self: self.tracer.call(np.matrix_transpose, self))

    def conj(self) -> Any:
        return self.tracer.call(conjugate, self)

    def clip(self, min: Any = None, max: Any = None, **options: Any) -> Any:
        return self.tracer.call(np.clip, self, min, max, **options)

    def copy(self, order: str = "C") -> Any:
        return self.tracer.call(copy, self, order)

    def flatten(self, order: str = "C") -> Any:
        return self.tracer.call(np.ravel, self, order).copy()

    def astype(self, dtype: Any, *, copy: bool = True) -> Any:
        return self.tracer.call(astype, self, np.dtype(dtype), copy)

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        return self.tracer.call(np.reshape, self, shape[0] if len(shape) == 1 else shape, order)

    def transpose(self, *axes: Any) -> Any:
        return self.tracer.call(np.transpose, self, axes[0] if len(axes) == 1 else axes or None)

    def sort(self, axis: int = -1) -> None:
        self[...] = self.tracer.call(np.sort, self, axis)

    def fill(self, value: Any) -> None:
        if np.ndim(value):
            raise TypeError("fill takes one number")
        self[...] = value

    def item(self) -> Any:
        return self.tracer.call(item, self)

    def tolist(self) -> Any:
        return [part.tolist() for part in self] if self.shape else self.item()

    def __getitem__(self, index: Any) -> Any:
        return self.tracer.call(operator.getitem, self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        self.tracer.call(operator.setitem, self, index, value)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no len()")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __round__(self, digits: Any = None) -> Any:
        return self.tracer.call(round, self, digits)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __format__(self, spec: str = "") -> str:
        # Harmless in the message of an exception, which the real task will raise anew.
        self.tracer.path.formatted = place_of(user_frame())
        return "<traced>"

    def __repr__(self) -> str:
        return format(self)

    __mul__: Callable[..., Any]
    __floordiv__: Callable[..., Any]
    __rfloordiv__: Callable[..., Any]
    __mod__: Callable[..., Any]
    __rmod__: Callable[..., Any]
    __eq__: Callable[..., Any]


def astype(value: Any, dtype: DType, copy: bool = True) -> Any:
    return _numpys(value).astype(dtype, copy=copy)


def copy(value: Any, order: str) -> Any:
    return _numpys(value).copy(order)


def conjugate(value: Any) -> Any:
    return value.conjugate()


def item(value: Any) -> Any:
    return _numpys(value).item()


def _numpys(value: Any) -> Any:
    return value if isinstance(value, np.ndarray | np.generic) else np.asarray(value)[()]


class _NumpysOnly:
    """An attribute that NumPy's numbers have, and Python's do not."""

    def __init__(self, member: Any) -> None:
        self._member = member

    def __get__(self, value: Symbolic | None, kind: type) -> Any:
        if value is not None and value.may_be_pythons and is_called_by_task():
            value.used_as_numpys()
        return self._member.__get__(value, kind)


def _binary(function: Callable[..., Any], reflected: bool) -> Callable[..., Any]:
    def method(self: Symbolic, other: Any) -> Any:
        if isinstance(other, tuple | list):
            if (narrowed := self.narrowed()) is not self:
                return function(*((other, narrowed) if reflected else (narrowed, other)))
            repeats = function is operator.mul and not self.shape and self.dtype.kind in "iu"
            if self.weak or repeats:
                return NotImplemented  # the sequence's own operator
        elif not isinstance(other, Symbolic | np.ndarray | np.generic | int | float | complex):
            return NotImplemented
        return self.tracer.call(function, *((other, self) if reflected else (self, other)))

    return method


def _in_place(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Symbolic, other: Any) -> Any:
        if not self.may_be_array:
            return NotImplemented  # scalars are immutable
        if not (target := self.narrowed()).is_array:
            return function(target, other)
        return self.tracer.call(OPERATORS[function], target, other, out=(target,))

    return method


def _unary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self: self.tracer.call(function, self)


OPERATORS: dict[Callable[..., Any], np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.matmul: np.matmul,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.abs: np.absolute,
    operator.invert: np.invert,
}

for _function, _ufunc in OPERATORS.items():
    _name = _function.__name__.rstrip("_")
    if _ufunc.nin == 1:
        setattr(Symbolic, f"__{_name}__", _unary(_function))
        continue
    setattr(Symbolic, f"__{_name}__", _binary(_function, reflected=False))
    if hasattr(operator, f"i{_name}"):
        setattr(Symbolic, f"__r{_name}__", _binary(_function, reflected=True))
        setattr(Symbolic, f"__i{_name}__", _in_place(_function))

for _name in _NUMPYS_ONLY:
    setattr(Symbolic, _name, _NumpysOnly(vars(Symbolic)[_name]))
