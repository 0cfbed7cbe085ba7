"""What kind of thing a task has reached, as far as can be told without running it."""

import argparse
import dis
import enum
import functools
import inspect
import itertools
import os
import sys
import sysconfig
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from _canopy import ROOT
from canopy.lattice.offset import Coords, Offset
from canopy.tracing.signals import place

NUMBERS = (int, float, complex)
ATOMS = (type(None), bool, np.bool_, str, bytes, range, Offset, Coords)

_PACKAGES = ("numpy", "scipy", "numba", "trio")
_RUNTIME_FOLDERS = tuple(f"{ROOT / name}{os.sep}" for name in ("canopy", "machine"))
_HEAP_TYPE = 1 << 9
_RECORD_STOCK = {"_fields", "_field_defaults", "_make", "_replace", "_asdict"}

_task_modules: set[str] = set()


def holds_tasks(module: str) -> None:
    """Have this module of the runtime traced like a user's, and not taken for a library."""
    _task_modules.add(module)


def is_literal(value: Any) -> bool:
    """Whether `value` cannot change, and leads to nothing that can."""
    if type(value) in (tuple, frozenset):
        return all(map(is_literal, value))
    return type(value) in ATOMS + NUMBERS or isinstance(value, np.number) or is_plain_enum(value)


def is_library_code(value: Any) -> bool:
    module = str(getattr(value, "__module__", None))
    if module == "builtins" and isinstance(value, type):
        return not value.__flags__ & _HEAP_TYPE  # `exec` puts a user's classes there
    package = module.partition(".")[0]
    return package in _PACKAGES or _is_runtime(module) or _is_standard(package)


def is_library_method(method: types.MethodType) -> bool:
    owner = method.__self__
    return is_library_code(owner if isinstance(owner, type) else type(owner))


def is_record(kind: type) -> bool:
    """A named tuple, made in the usual way."""
    if not (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        return False
    return "_fields" in next(vars(base) for base in kind.__mro__ if "__new__" in vars(base))


def added_members(record: Any) -> list[str]:
    """The methods and constants that the user has given to a named tuple."""
    stock = _RECORD_STOCK | set(record._fields)
    return [
        name
        for base in record.__mro__
        if not is_library_code(base)
        for name, member in vars(base).items()
        if name not in stock and (_is_users_code(member) or not name.startswith("__"))
    ]


def is_plain_enum(value: Any) -> bool:
    """A member that is no more than its name and a value that cannot change."""
    if not isinstance(value, enum.Enum) or not is_literal(value._value_):
        return False
    bases = (base for base in type(value).__mro__ if not is_library_code(base))
    return not any(_is_users_code(member) for base in bases for member in vars(base).values())


def is_open_class(kind: type) -> bool:
    """A class whose instances are no more than their attributes and their Python methods."""
    if kind in (types.SimpleNamespace, argparse.Namespace):
        return True
    if is_library_code(kind) or inspect.isfunction(kind.__getattribute__):
        return False
    in_python = all(base.__flags__ & _HEAP_TYPE for base in kind.__mro__[:-1])
    return in_python or issubclass(kind, enum.Enum | tuple)


def stores_outside(code: types.CodeType, outer: set[str]) -> Iterator[tuple[str, str]]:
    """The globals and the variables of `outer` that `code` assigns to, each with the place."""
    for step in dis.get_instructions(code):
        is_global = step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL")
        if is_global or (step.opname in ("STORE_DEREF", "DELETE_DEREF") and step.argval in outer):
            line = step.positions.lineno if step.positions else None
            yield step.argval, place(code, line or code.co_firstlineno)
    for inner in filter(inspect.iscode, code.co_consts):
        yield from stores_outside(inner, outer & set(inner.co_freevars))


@functools.lru_cache(maxsize=512)
def tells_bools_by_identity(code: types.CodeType) -> bool:
    for before, step in itertools.pairwise(dis.get_instructions(code)):
        if step.opname == "IS_OP" and isinstance(before.argval, bool):
            return True
    return any(map(tells_bools_by_identity, filter(inspect.iscode, code.co_consts)))


def _is_runtime(module: str) -> bool:
    """Told by the folder, since the names `machine` and `programs` may be a user's."""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return file.startswith(_RUNTIME_FOLDERS) and module not in _task_modules


def _is_standard(package: str) -> bool:
    """A user's own `wave.py` is not the standard library's."""
    file = getattr(sys.modules.get(package), "__file__", None)
    return package in sys.stdlib_module_names and (not file or file.startswith(_standard_folders()))


@functools.cache
def _standard_folders() -> tuple[str, ...]:
    return sysconfig.get_path("stdlib"), sys.base_prefix, sys.base_exec_prefix


def _is_users_code(member: Any) -> bool:
    if isinstance(member, property | staticmethod | classmethod):
        member = member.fget if isinstance(member, property) else member.__func__
    if not inspect.isfunction(member):
        return False
    home = str(member.__globals__.get("__name__"))
    return home not in ("collections", "enum") and not home.startswith("namedtuple_")
