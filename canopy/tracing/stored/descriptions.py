"""Describe by its content an object that a guard knows by its identity.

A description has what a guard takes never to change in an object, such as a function's code or the
bases of a class. What can change, the guard itself checks.
"""

import contextvars
import dis
import enum
import inspect
import sys
import types
from typing import Any

import numpy as np

from canopy.lattice.domain import Domain
from canopy.lattice.handles import Grid, SiteSet, domain_of, sites_of
from canopy.lattice.offset import Coords, Offset
from canopy.tracing.capture import purity

Description = Any  # nested tuples of text, bytes and ints

_SCALARS = (
    type(None),
    type(...),
    type(NotImplemented),
    bool,
    int,
    float,
    complex,
    str,
    bytes,
    range,
)
_SEQUENCES = (tuple, list, frozenset, Offset, Coords)
_IN_C = (types.BuiltinFunctionType, types.MethodWrapperType)
_DESCRIPTORS = (types.WrapperDescriptorType, types.MethodDescriptorType)
_CODE = (
    *("co_code", "co_consts", "co_exceptiontable", "co_flags", "co_name", "co_qualname"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount"),
    *("co_names", "co_varnames", "co_freevars", "co_cellvars"),
    *("co_filename", "co_firstlineno"),  # they lead to the source, with which `if`s merge
    "co_linetable",  # a trace's notices have the numbers of lines
)


class Indescribable(Exception):
    """Nothing could tell this object's like in another process."""


class Describer:
    """Describes objects one after the other, and gives each a number in place of a second time.

    So two rows of descriptions are equal only if the same objects among them are identical.
    """

    def __init__(self, swept: Grid) -> None:
        self.objects: list[Any] = []
        self.numbers: dict[int, int] = {}  # by id
        self._scope = domain_of(swept).scope
        self.swept = self(swept)

    def __call__(self, value: Any) -> Description:
        kind = type(value)
        if kind in _SCALARS:
            return kind.__name__, value if kind in (str, bytes) else repr(value)
        if kind in _SEQUENCES:
            return kind.__name__, *map(self, value)
        if kind is slice:
            return "slice", self((value.start, value.stop, value.step))
        if isinstance(value, np.dtype):
            return _of_dtype(value)
        if kind is np.bool_ or purity.is_number(value):
            return _of_dtype(value.dtype), repr(value.item()), value.tobytes()
        if id(value) in self.numbers:
            return self.numbers[id(value)]
        self.numbers[id(value)] = len(self.objects)
        self.objects.append(value)
        return kind.__name__, library_name(value) or self._content(value)

    def _content(self, value: Any) -> Description:
        kind = type(value)
        if kind is types.CodeType:
            if dis.opmap["BUILD_SET"] in value.co_code[::2]:
                raise Indescribable  # the order of its items is the process's own
            return tuple(self(getattr(value, name)) for name in _CODE)
        if kind is dict and "__builtins__" in value:
            return "globals", self([value.get("__name__"), value.get("__package__")])
        if kind is dict:
            return self([*value.items()])
        if kind is np.ndarray and not value.dtype.hasobject:
            return self([value.dtype, value.shape, value.strides, value.tobytes()])
        if kind is Domain and value.scope is self._scope:
            return self([value.shape, value.geometry.periodic, value.partition.nodes])
        if kind is Grid:
            return self(domain_of(value))
        if kind is SiteSet:
            return self([value.grid, len(value), sites_of(value).parity])
        if kind in (object, contextvars.ContextVar):
            return ()
        if kind is types.ModuleType:
            return self([value.__name__, "__getattr__" in vars(value)])
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, enum.Enum):
            return self([kind, value._name_])
        return self._member(value)

    def _class(self, kind: type) -> Description:
        names = kind.__module__, kind.__qualname__, kind.__name__
        if kind in (set, frozenset):
            raise Indescribable  # as above
        if purity.is_library_code(kind):
            if kind.__flags__ & purity.HEAP_TYPE and not _is_named(kind):
                raise Indescribable
            return names
        form = type(kind), kind.__bases__, kind.__mro__, bool(kind.__dictoffset__)
        members = tuple((name, self._outline(name, x)) for name, x in vars(kind).items())
        listed: list[Any] = [*kind.__members__.items()] if isinstance(kind, enum.EnumType) else []
        return names, self([*form, inspect.isabstract(kind), listed]), members

    def _outline(self, name: str, member: Any) -> Description:
        """A guard checks each member that a task reads, but Python reads the special ones too."""
        is_special = name.startswith("_") and name.endswith("_")
        if is_special and (_is_data(member) or isinstance(member, (enum.Enum, *_DESCRIPTORS))):
            return self(member)
        return type(member).__module__, type(member).__qualname__, purity.is_users_code(member)

    def _member(self, value: Any) -> Description:
        """What a named tuple's class is made of, a method in C, or an annotation."""
        kind = type(value)
        if kind is types.FunctionType:
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            defaults = value.__defaults__, value.__kwdefaults__
            return self([value.__code__, value.__globals__.get("__name__"), defaults, cells])
        if kind in (staticmethod, classmethod):
            return self(value.__func__)
        if kind.__name__ == "_tuplegetter" and purity.is_library_code(kind):
            return self(value.__reduce__()[1])
        if kind in _IN_C and not isinstance(value.__self__, types.ModuleType | None):
            return value.__name__, self(value.__self__)
        if kind in _DESCRIPTORS:
            return value.__name__, self(value.__objclass__)
        if kind.__module__ == "typing" or kind in (types.GenericAlias, types.UnionType):
            added = (
                vars(value) if kind.__module__ == "typing" and hasattr(value, "__dict__") else ()
            )
            if all(name.startswith("_") for name in added):
                return repr(value), self(getattr(value, "__args__", ()))
        if value is np.s_:
            return "s_"
        raise Indescribable


def library_name(value: Any) -> tuple[str, str] | None:
    """The module and the name under which a library has this very function or class of its own."""
    if not callable(value) or value is set or value is frozenset or not _is_named(value):
        return None
    is_librarys = isinstance(value, np.ufunc) or purity.is_library_code(value)
    return _name_of(value) if is_librarys and not purity.is_users_code(value) else None


def _name_of(value: Any) -> tuple[str, str]:
    if isinstance(value, np.ufunc):
        return "numpy", value.__name__
    return value.__module__, value.__name__


def _is_named(value: Any) -> bool:
    is_plain = isinstance(value, (type, np.ufunc, types.FunctionType, types.BuiltinFunctionType))
    if not (is_plain or type(value) is type(np.sum)):
        return False
    module, name = _name_of(value)
    return getattr(sys.modules.get(module), name, None) is value


def _of_dtype(dtype: np.dtype[Any]) -> Description:
    if dtype.metadata is not None:
        raise Indescribable
    return "dtype", dtype.char, dtype.str, repr(dtype) if dtype.kind not in "biufc" else ""


def _is_data(value: Any) -> bool:
    if type(value) is dict:
        return _is_data([*value.items()])
    if type(value) in _SEQUENCES:
        return all(map(_is_data, value))
    return type(value) in (*_SCALARS, np.ndarray) or purity.is_literal(value)
