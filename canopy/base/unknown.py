"""What a sweep returns in a prediction: a value of known type and shape, and no more.

Arithmetic on it gives another, so it can be passed to later sweeps. A decision on it is an error.
"""

import contextlib
import contextvars
import functools
import inspect
import math
import operator
import os
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from canopy.base import dataflow, trust
from canopy.base.errors import PredictionError

_BINARY = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_OTHERS = "lt le gt ge eq ne neg pos abs invert"

# The functions and methods whose results' shapes and types follow from their arguments'.
_SHAPE_KEEPING = """
    all allclose amax amin angle any append argmax argmin argsort around astype average cholesky
    clip column_stack concatenate conj conjugate copy cross cumprod cumsum det diag diagonal diff
    dot eigh eigvalsh einsum expand_dims fft fft2 fftn fftshift flatten flip hstack ifft ifft2
    ifftn imag inner inv irfft isclose item kron matrix_transpose max mean median min moveaxis norm
    outer pinv prod qr ravel real reshape rfft roll round slogdet solve sort squeeze stack std sum
    svd swapaxes tensordot tolist trace transpose tril triu var vdot vstack where
"""
_OF_THE_TYPE = "shape ndim size dtype nbytes itemsize iscomplexobj isrealobj result_type"
_MOST_SPELT_OUT = 1 << 16
_NUMPY = f"{np.__path__[0]}{os.sep}"

_takes_text: contextvars.ContextVar[bool] = contextvars.ContextVar("takes_text", default=True)


class TakesUnknowns:
    """The base of what has operators of its own for an unknown, and must never get its sample."""

    __slots__ = ()


class Unknown:
    """Stands for a number or an array. Its `sample` has the right type and shape."""

    __slots__ = ("sample",)
    __array_priority__ = 150

    def __init__(self, like: Any) -> None:
        self.sample: Any = _ones(like) if isinstance(like, np.ndarray) else type(like)(1)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.sample)  # so that `isinstance` takes the branch that a real run would

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if any(isinstance(x, TakesUnknowns) for x in args):
            return NotImplemented
        if all("O" in types for types in ufunc.types):  # it calls a Python function
            _needs_values()
        if method == "at" or any(type(out) is not Unknown for out in kwargs.pop("out", ())):
            _refuse_store()
        return _apply(getattr(ufunc, method), *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if any(issubclass(kind, TakesUnknowns) for kind in types):
            return NotImplemented
        if function in _numpys(_OF_THE_TYPE) and not _holds_count((*args[1:], *kwargs.values())):
            return function(*_samples(args), **kwargs)
        if function not in _numpys(_SHAPE_KEEPING) or (function is np.where and len(args) == 1):
            _needs_values()
        if function.__module__ == "numpy.linalg" and np.ndim(args[0]) > 1:
            ones = np.asarray(_samples(args[0]))  # which would be singular
            args = ones + np.eye(*ones.shape[-2:], dtype=ones.dtype), *args[1:]
        return _call(function, args[1:] if function is not np.where else (), *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        member = getattr(self.sample, name)
        if name in _OF_THE_TYPE.split():
            return member
        if name in ("real", "imag", "T", "mT"):
            return _hide(member)
        if name == "fill":
            return lambda value: None
        if not callable(member):
            _needs_values()
        if name not in _SHAPE_KEEPING.split():  # the sample's own method: its name is its identity
            return lambda *args, **kwargs: _needs_values()
        return lambda *args, **kwargs: _call(member, args, *args, **kwargs)

    def __getitem__(self, index: Any) -> Any:
        return _hide(self.sample[index])  # an unknown index or mask refuses by itself

    def __setitem__(self, index: Any, value: Any) -> None:
        """Whatever goes in, the array is as unknown as before."""

    def __len__(self) -> int:
        return len(self.sample)

    def __iter__(self) -> Iterator[Any]:
        return map(_hide, self.sample)

    def __round__(self, digits: int | None = None) -> Any:
        return _apply(round, self, digits)

    def __divmod__(self, other: Any) -> Any:
        return _apply(divmod, self, other)

    def __format__(self, spec: str = "") -> str:
        if not _takes_text.get():
            _refuse("turns a sweep's result into text", "Skip that step `if job.predict`.")
        return "unknown"

    __repr__ = __format__

    def __bool__(self) -> NoReturn:
        _refuse(
            "decides on a value that the fields hold",
            "Run a fixed number of sweeps, with no test of convergence. "
            "For max, min or a choice of values, use np.maximum, np.minimum or np.where.",
        )

    def __float__(self) -> float:
        return math.nan if _decides_nothing() else self.__int__()

    def __complex__(self) -> complex:
        return complex(math.nan, math.nan) if _decides_nothing() else self.__int__()

    def __int__(self) -> NoReturn:
        _refuse(
            "turns a sweep's result into a plain number, on which it might then decide",
            "Leave out float() and int(), and use NumPy's functions in place of math's.",
        )

    __index__ = __hash__ = __int__

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        like = np.asarray(self.sample)
        if like.dtype.kind not in "fc" or not _decides_nothing():
            _needs_values()
        return np.broadcast_to(like.dtype.type(math.nan), like.shape)


@contextlib.contextmanager
def refusing_text() -> Iterator[None]:
    """For a prediction that nobody asked for, which must not put "unknown" in a user's files."""
    token = _takes_text.set(False)
    try:
        yield
    finally:
        _takes_text.reset(token)


def without_nans(value: Any) -> Any:
    """In a prediction a NaN is an unknown that `float()` has converted. Make it one again."""
    if type(value) in (tuple, list):
        return type(value)(map(without_nans, value))
    if type(value) is dict:
        return {key: without_nans(item) for key, item in value.items()}
    is_float = issubclass(type(value), float | complex | np.inexact | np.ndarray)
    return Unknown(value) if is_float and np.any(value != value) else value


def _ones(like: Any) -> Any:
    """Read-only. A trace takes broadcast numbers for one, so only a large array is broadcast."""
    one = like.dtype.type(1)
    return np.broadcast_to(
        np.full(like.shape, one) if like.size <= _MOST_SPELT_OUT else one, like.shape
    )


def _decides_nothing() -> bool:
    frame = inspect.currentframe()
    while frame and (frame.f_globals is globals() or frame.f_code.co_filename.startswith(_NUMPY)):
        frame = frame.f_back
    return dataflow.is_harmless(frame, to_files=_takes_text.get())


@functools.cache
def _numpys(names: str) -> trust.Functions:
    return trust.Functions(names, np, np.linalg, np.fft)


def _needs_values() -> NoReturn:
    _refuse(
        "needs the values of a field or of a sweep",
        "Skip that step `if job.predict`. To make an array of results, use np.stack.",
    )


def _refuse_store() -> NoReturn:
    _refuse("puts a sweep's result into an array", "Write `a = a + x`, not `a += x`.")


def _refuse(what: str, remedy: str) -> NoReturn:
    raise PredictionError(f"A prediction has no values, but the program {what}.\n{remedy}")


def _call(function: Callable[..., Any], options: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`options` are the arguments that might be counts, on which the result's shape would hang."""
    if "out" in kwargs or _holds_count((*options, *kwargs.values())):
        _needs_values()
    return _apply(function, *args, **kwargs)


def _holds_count(value: Any) -> bool:
    if type(value) in (tuple, list):
        return any(map(_holds_count, value))
    return type(value) is Unknown and np.asarray(value.sample).dtype.kind in "biu"


def _apply(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """No code of a user's may see a sample, and no array of a user's may be given one."""
    if not trust.is_plain((*args, *kwargs.values())):
        _needs_values()
    samples = _samples(args)
    try:
        with np.errstate(all="ignore"):
            result = function(*samples, **{k: _samples(x) for k, x in kwargs.items()})
    except ValueError as error:
        if "read-only" in str(error) or "output array is not acceptable" in str(error):
            _refuse_store()
        raise
    # Older NumPy's cumsum and cumprod write even to a read-only `out`.
    if args and issubclass(type(args[-1]), np.ndarray) and result is samples[-1]:
        _refuse_store()
    return _hide(result)


def _samples(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_samples, value))
    if issubclass(type(value), np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value.sample if type(value) is Unknown else value


def _hide(result: Any) -> Any:
    if isinstance(result, tuple | list):
        return getattr(type(result), "_make", type(result))(map(_hide, result))
    is_value = isinstance(result, int | float | complex | np.ndarray | np.generic)
    return Unknown(result) if is_value else result


def _method(function: Callable[..., Any], order: int = 1) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        is_repeat = function is operator.mul and isinstance(operands[1], str | bytes | list | tuple)
        is_plain = trust.is_plain(operands) and not isinstance(operands[-1], TakesUnknowns)
        if not is_plain or (is_repeat and not np.ndim(operands[0])):
            return NotImplemented  # so the other operand gets the unknown itself
        return _apply(function, *operands[::order])

    return method


for _name in (_BINARY + " " + _OTHERS).split():
    setattr(Unknown, f"__{_name}__", _method(getattr(operator, f"__{_name}__")))
for _name in _BINARY.split():
    setattr(Unknown, f"__r{_name}__", _method(getattr(operator, f"__{_name}__"), order=-1))
