"""A name for a program's content, which is the same in every process."""

import hashlib
from typing import Any

import attrs
import numpy as np

from canopy.ir.program import Computed, Program, Shift

_PLAIN = {int, str, float, bool, type(None)}
_IN_OPERATIONS = {*_PLAIN, tuple}  # the tuples there hold only refs and dtypes
_DTYPES = {id(np.dtype(char)): np.dtype(char).str for char in "?bBhHiIlLqQfd"}


def digest(program: Program) -> str:
    """It covers all of the program but the steps of its offsets, which are a launch's business."""
    parts = [getattr(program, x.name) for x in attrs.fields(Program) if x.name != "graph"]
    ops = [
        x if type(x) in _IN_OPERATIONS else _DTYPES.get(id(x)) or _plain(x)
        for op in program.graph.ops
        for x in op
    ]
    lengths = bytes(map(len, program.graph.ops))
    return hashlib.sha256(repr((lengths, ops, _plain(parts))).encode()).hexdigest()


def _plain(value: Any) -> Any:
    """The same in built-in types, whose `repr` is quick and exact."""
    if isinstance(value, np.dtype):
        return value.str
    if isinstance(value, (tuple, list)):
        return [x if type(x) in _PLAIN else _plain(x) for x in value]
    if isinstance(value, dict):
        return _plain([*value.items()])
    if isinstance(value, Shift):
        return "shift"
    if isinstance(value, Computed):
        return "computed", value.ref, value.slot, _plain(value.along)
    return (getattr(value, "__module__", None), value) if callable(value) else value
