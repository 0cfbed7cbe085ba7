"""Combine what the sites of a sweep return."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from canopy.base.errors import CanopyError
from canopy.base.unknown import Unknown
from canopy.lattice import values
from canopy.task.executor import FORGOT_AWAIT

UFUNCS: dict[str, np.ufunc] = {"sum": np.add, "max": np.maximum, "min": np.minimum}
WHAT = "A task's return value"

_WIDE = {"b": np.int64, "i": np.int64, "u": np.uint64, "f": np.float64, "c": np.complex128}


_IMMUTABLE = {np.float64, np.float32, np.complex128, np.complex64, np.int64}


def check_reduce(how: object) -> None:
    if not isinstance(how, str) or how not in UFUNCS:
        raise CanopyError(f'reduce is "sum", "max" or "min", not {how!r}.')


def accumulator(dtype: np.dtype[Any], how: str) -> np.dtype[Any]:
    """The 64-bit type in which values of `dtype` are combined."""
    if dtype.kind == "c" and how != "sum":
        raise CanopyError(f'reduce="{how}" needs real values, but the task returns {dtype}.')
    return dtype if dtype.kind == "b" and how != "sum" else np.dtype(_WIDE[dtype.kind])


def checked(returned: Any) -> Any:
    """One site's return value, copied into arrays."""
    if returned is None or type(returned) in _IMMUTABLE:
        return returned
    if isinstance(returned, tuple):
        return tuple(map(checked, returned))
    if inspect.iscoroutine(returned):
        returned.close()
        raise CanopyError(FORGOT_AWAIT)
    return values.numbers(returned, WHAT).copy()


def combine(returned: Sequence[Any], how: str) -> Any:
    """Reduce `checked` values in the order given. None if all are None."""
    return finished(partial(returned, how), how)


def partial(returned: Sequence[Any], how: str) -> Any:
    """As `combine`, but it gives a `checked` value, which can be combined with others."""
    present = [value for value in returned if value is not None]
    if not present:
        return None
    forms = sorted({form(value) for value in present})
    if len(forms) > 1:
        raise CanopyError(f"The sites return values of different forms: {' and '.join(forms)}.")
    if isinstance(present[0], tuple):
        return tuple(partial(column, how) for column in zip(*present, strict=True))
    stacked = np.array(present)
    return UFUNCS[how].reduce(stacked, axis=0, dtype=accumulator(stacked.dtype, how))


def finished(total: Any, how: str) -> Any:
    if isinstance(total, tuple):
        return tuple(nothing(how) if part is None else finished(part, how) for part in total)
    return None if total is None else plain(total)


def form(value: Any) -> str:
    if isinstance(value, tuple):
        return f"a tuple of {len(value)}"
    return f"an array of shape {value.shape}" if value.shape else "a number"


def nothing(how: str) -> Any:
    """The result when no site gives a value."""
    return 0 if how == "sum" else None


def plain(total: Any) -> Any:
    return total if total.ndim else total.item()


def payload(total: Any) -> int:
    """The bytes that a global sum of this result carries."""
    if type(total) is float:
        return 8
    if isinstance(total, tuple):
        return sum(map(payload, total))
    if isinstance(total, Unknown):
        return payload(total.sample)
    if isinstance(total, np.ndarray):
        return total.size * (16 if total.dtype.kind == "c" else 8)
    return 16 if isinstance(total, complex) else 8
