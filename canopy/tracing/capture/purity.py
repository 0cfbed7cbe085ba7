"""What kind of thing a task has reached, as far as can be told without running it."""

import argparse
import enum
import functools
import inspect
import os
import sys
import sysconfig
import types
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from _canopy import ROOT
from canopy.lattice.offset import Coords, Offset

NUMBERS = (int, float, complex)
ATOMS = (type(None), bool, np.bool_, str, bytes, range, Offset, Coords)

PATTERNS = ("MATCH_CLASS", "MATCH_SEQUENCE", "MATCH_MAPPING")  # as instructions

_PACKAGES = ("numpy", "scipy", "numba", "trio")
_RUNTIME_FOLDERS = tuple(f"{ROOT / name}{os.sep}" for name in ("canopy", "machine"))
HEAP_TYPE = 1 << 9
MEMBER_STOCK = frozenset({"_name_", "_value_", "_sort_order_", "_inverted_", "__objclass__"})

_task_modules: set[str] = set()


def holds_tasks(module: str) -> None:
    """Have this module of the runtime traced like a user's, and not taken for a library."""
    _task_modules.add(module)


def is_literal(value: Any) -> bool:
    """Whether `value` cannot change, and leads to nothing that can."""
    if type(value) in (tuple, frozenset):
        return all(map(is_literal, value))
    return type(value) in ATOMS or is_number(value)


def is_number(value: Any) -> bool:
    kind = type(value)
    return kind in NUMBERS or (issubclass(kind, np.number) and is_library_code(kind))


def is_library_code(value: Any) -> bool:
    module = str(getattr(value, "__module__", None))
    if module == "builtins" and isinstance(value, type):
        return not value.__flags__ & HEAP_TYPE  # `exec` puts a user's classes there
    return _is_library(module)


def is_library_method(method: types.MethodType) -> bool:
    owner = method.__self__
    return is_library_code(owner if isinstance(owner, type) else type(owner))


def is_record(kind: type) -> bool:
    """A named tuple, made in the usual way."""
    if not (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        return False
    return "_fields" in next(vars(base) for base in kind.__mro__ if "__new__" in vars(base))


def is_plain_enum(value: Any) -> bool:
    """A member of an enum that is no more than names, and values that cannot change."""
    if not isinstance(value, enum.Enum):
        return False
    members = type(value).__members__
    added = (
        member
        for base in type(value).__mro__
        if not is_library_code(base)
        for name, member in vars(base).items()
        if is_users_code(member) or not (name in members or _is_reserved(name))
    )
    return next(added, members) is members and all(
        is_literal(one._value_) and vars(one).keys() <= MEMBER_STOCK
        for one in (value, *members.values())
    )


def is_computed(member: Any) -> bool:
    """Whether this member of a class is a descriptor of the user's, or runs their property."""
    if isinstance(member, classmethod):
        return isinstance(member.__func__, property)
    return is_users_code(inspect.getattr_static(type(member), "__get__", None))


def is_open_class(kind: type) -> bool:
    """A class whose instances are no more than their attributes and their Python methods."""
    if kind in (types.SimpleNamespace, argparse.Namespace):
        return True
    if is_library_code(kind) or inspect.isfunction(kind.__getattribute__):
        return False
    in_python = all(base.__flags__ & HEAP_TYPE for base in kind.__mro__[:-1])
    return in_python or issubclass(kind, enum.Enum | tuple)


def patterns_misled_by(kind: type) -> set[str]:
    """The `PATTERNS` that would take a stand-in for something else, once this class is in play."""
    if is_library_code(kind):
        is_wide = kind.__module__ in ("numpy", "numbers", "collections.abc")
        return {"MATCH_CLASS"} if is_wide else set()
    is_collection = issubclass(kind, Sequence | Mapping) and not is_record(kind)
    return {"MATCH_SEQUENCE", "MATCH_MAPPING"} if is_collection else set()


def _is_reserved(name: str) -> bool:
    return name.startswith("_") and name.endswith("_")


def _is_library(module: str) -> bool:
    package = module.partition(".")[0]
    return package in _PACKAGES or _is_runtime(module) or _is_standard(package)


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


def is_users_code(member: Any) -> bool:
    if isinstance(member, property | staticmethod | classmethod):
        member = member.fget if isinstance(member, property) else member.__func__
    if not inspect.isfunction(member):
        return False
    home = str(member.__globals__.get("__name__"))
    return not (_is_library(home) or home.startswith("namedtuple_"))
