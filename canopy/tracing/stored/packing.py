"""A guard and its trace as bytes, and back."""

import builtins
import functools
import importlib
import io
import marshal
import pickle
import sys
import types
from typing import Any, NamedTuple

import numpy as np

from canopy.lattice.handles import site_map_of, view_of
from canopy.lattice.offset import Coords, Offset
from canopy.task.sweep import Sweep
from canopy.tracing.guards import Guard, Script, Slot, guard_of
from canopy.tracing.history import History, has_changed
from canopy.tracing.stored.descriptions import (
    Describer,
    Description,
    Indescribable,
    library_name,
)
from canopy.tracing.trace import Trace

# What a guard may use as it is, in any process.
_SHARED = (vars(builtins), sys.modules, view_of, site_map_of)
# What a copy can stand for. Only as parts of others: a guard may be watching a list or a dict.
_PARTS = (list, dict, Slot)
_VALUES = (
    *(type(None), type(...), bool, int, float, complex, str, bytes, range, slice),
    *(tuple, frozenset, Offset, Coords, np.ndarray, functools.partial),
)
_PROTOCOL = 4


class Packed(NamedTuple):
    """A script whose constants are of three kinds, and its trace."""

    code: bytes
    values: bytes  # those that are copied, or have a name in a library
    described: dict[str, Description]  # those that are adopted, in that order
    numbered: dict[str, int]  # those that a description has come upon
    numbers: list[tuple[str, bool]]
    trace: bytes


def pack(script: Script, trace: Trace, sweep: Sweep) -> bytes:
    """Raises `Indescribable` unless it can be told in another process whether the trace holds."""
    if not script.is_portable:
        raise Indescribable
    describe, values, described, numbered = Describer(sweep.grid), {}, {}, {}
    for name, value in script.constants.items():
        if name in script.compared:
            described[name] = describe(value)
        elif id(value) in describe.numbers:
            numbered[name] = describe.numbers[id(value)]
        elif isinstance(value, _PARTS) and not any(value is x for x in _SHARED):
            raise Indescribable
        else:
            values[name] = value
    parts = marshal.dumps(script.code), _dumped(_Values, values), described, numbered
    return marshal.dumps((*parts, script.numbers, _dumped(_Plain, trace)))


def unpack(data: bytes) -> Packed:
    return Packed(*marshal.loads(data))


def link(packed: Packed, sweep: Sweep, history: History) -> tuple[Guard, Trace] | None:
    """The guard on this process's objects, if tracing the sweep would now give that very trace.

    Then the history is left as the tracer would leave it.
    """
    describe, waiting = Describer(sweep.grid), list(packed.described)[::-1]
    namespace = _Names(io.BytesIO(packed.values)).load() | dict.fromkeys(waiting, object())
    unnumbered, later = sorted(packed.numbered, key=packed.numbered.__getitem__)[::-1], {**history}

    def take_numbered() -> None:
        while unnumbered and packed.numbered[unnumbered[-1]] < len(describe.objects):
            name = unnumbered.pop()
            namespace[name] = describe.objects[packed.numbered[name]]

    def adopt(name: str, value: Any) -> bool:
        if name != waiting.pop() or describe(value) != packed.described[name]:
            return False
        namespace[name] = value
        take_numbered()
        return True

    def note(*values: Any) -> None:
        for (label, had_changed), value in zip(packed.numbers, values, strict=True):
            if has_changed(later, label, value) != had_changed:
                raise LookupError  # a constant folds, so its trace counts other flops

    take_numbered()
    code = marshal.loads(packed.code)
    if guard_of(code, namespace, adopt, note)(sweep.task, sweep.args, sweep.kwargs) is None:
        return None
    if waiting or unnumbered:
        return None
    trace = pickle.loads(packed.trace)
    history.update(later)
    return guard_of(code, namespace), trace


def _dumped(kind: type[pickle.Pickler], value: Any) -> bytes:
    file = io.BytesIO()
    kind(file, _PROTOCOL).dump(value)
    return file.getvalue()


class _Plain(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """NumPy's own way would give a copy of a dtype, which is slower to compare."""
        is_stock = isinstance(value, np.dtype) and value.isbuiltin == 1
        return (np.dtype, (value.char,)) if is_stock else NotImplemented


class _Values(_Plain):
    """Takes only what a copy can stand for, and the libraries' functions and classes."""

    def persistent_id(self, value: Any) -> Any:
        kind = type(value)
        for position, shared in enumerate(_SHARED):
            if value is shared:
                return position
        if kind in _VALUES or kind in _PARTS or isinstance(value, np.dtype | np.number | np.bool_):
            return None
        if kind is types.BuiltinFunctionType and isinstance(value.__self__, np.ufunc):
            return None
        name = library_name(value)
        if name is None:
            raise Indescribable
        return " ".join(name)


class _Names(pickle.Unpickler):
    def persistent_load(self, key: Any) -> Any:
        if isinstance(key, int):
            return _SHARED[key]
        module, name = key.split()
        found = getattr(importlib.import_module(module), name)
        if library_name(found) != (module, name):  # it has been replaced
            raise Indescribable
        return found
