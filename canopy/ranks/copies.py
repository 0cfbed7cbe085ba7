"""Carry an exception to the other ranks, so that the same `except` catches it on all."""

import contextlib
import pickle
from typing import Any

from canopy.base.errors import CanopyError

_MARK = "_from_another_rank"


def packed(error: Exception) -> bytes:
    """A class that cannot be named travels as its nearest base, and a value as its `repr`."""
    kind = next(base for base in type(error).__mro__ if _travels(base))
    if kind is type(error) and kind.__module__ == "builtins" and _travels(error):
        return pickle.dumps(error)
    # Not the exception itself: pickle would call its __init__, which may take anything.
    args = tuple(map(_portable, error.args))
    attributes = {name: _portable(value) for name, value in vars(error).items()}
    return pickle.dumps((kind, args, attributes))


def unpacked(data: bytes) -> Exception:
    try:
        error = pickle.loads(data)
        if isinstance(error, tuple):
            kind, args, attributes = error
            error = kind.__new__(kind, *args)
            error.args = args
            vars(error).update(attributes)
    except Exception as failure:
        error = CanopyError(f"Another rank raised an error that cannot be made here: {failure}")
    vars(error)[_MARK] = True
    copy: Exception = error
    return copy


def is_copy(error: BaseException) -> bool:
    """Its traceback is then on another rank."""
    return hasattr(error, _MARK)


def _portable(value: Any) -> Any:
    return value if _travels(value) else repr(value)


def _travels(value: Any) -> bool:
    with contextlib.suppress(Exception):
        pickle.dumps(value)
        return True
    return False
