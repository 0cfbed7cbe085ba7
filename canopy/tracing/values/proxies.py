"""What a task gets in place of modules, classes and instances."""

import enum
import functools
import inspect
import math
import operator
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from canopy.tracing.signals import Untraceable, user_frame
from canopy.tracing.values.source import Follower, Source
from canopy.tracing.values.stand_ins import (
    OPERATOR_METHODS,
    REFLECTED_METHODS,
    SPECIAL_METHODS,
    changes_outside,
)
from canopy.tracing.values.symbolic import Symbolic, item

# What Python does with an object that lacks one of these methods.
_FALLBACKS: dict[str, Callable[[Any], Any]] = {
    "__int__": operator.index,
    "__complex__": lambda x: complex(float(x)),
    "__floor__": lambda x: math.floor(float(x)),
    "__ceil__": lambda x: math.ceil(float(x)),
    "__reversed__": lambda x: (x[n] for n in reversed(range(len(x)))),
}


class Proxy:
    """Stands for a module, a class or an instance.

    Reading an attribute leaves a guard, and none can be set.
    """

    __slots__ = ("_mirror_", "_real_", "_source_")

    def __init__(self, mirror: Follower, real: Any, source: Source) -> None:
        for name, value in {"_mirror_": mirror, "_real_": real, "_source_": source}.items():
            object.__setattr__(self, name, value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__array"):
            raise AttributeError(name)
        return self._mirror_.attribute(self._real_, self._source_, name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._mirror_.assign(self._source_, name, value)

    def __delattr__(self, name: str) -> None:
        raise changes_outside(f"the attribute {name}")


class ClassProxy(Proxy):
    """Stands for a class of the user's. Calling it makes a `Local`."""

    __slots__ = ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        kind, instance = self._real_, Local(self._mirror_, None, self._source_, self)
        if isinstance(kind, enum.EnumType) and len(args) == 1:
            return self._with_value_(args[0])
        if kind is types.SimpleNamespace:
            vars(instance).update(*args, **kwargs)
        elif not _is_made_plainly(kind):
            raise Untraceable(
                f"makes a {kind.__name__}, whose class has a __new__, a __del__ or a metaclass",
                "Make it before the sweep.",
            )
        elif inspect.isfunction(inspect.getattr_static(kind, "__init__")):
            self._member_("__init__", instance)(*args, **kwargs)
        elif args or kwargs:
            raise TypeError(f"{kind.__name__}() takes no arguments")
        return instance

    def __iter__(self) -> Iterator[Any]:
        return iter([getattr(self, member.name) for member in self._real_])  # those of an enum

    def __or__(self, other: Any) -> Any:
        return Any  # in an annotation

    __ror__ = __or__

    def _with_value_(self, value: Any) -> Any:
        for member in self:
            if member.value == value:
                return member
        raise ValueError(f"The value is not a valid {self._real_.__name__}")

    def _member_(self, name: str, instance: Any) -> Any:
        """What `instance.name` finds in this class."""
        member = inspect.getattr_static(self._real_, name)
        if isinstance(member, property):
            return self._mirror_.follow(member.fget, self._source_, f".{name}.fget")(instance)
        if isinstance(member, types.MemberDescriptorType):
            raise AttributeError(name)
        found = self.__getattr__(name)
        return types.MethodType(found, instance) if inspect.isfunction(member) else found


class Instance(Proxy):
    """Stands for an instance of a user's class, whose methods and properties are traced too."""

    __slots__ = ("_type_",)
    __array_ufunc__ = None

    def __init__(self, mirror: Follower, real: Any, source: Source, of_type: ClassProxy) -> None:
        super().__init__(mirror, real, source)
        object.__setattr__(self, "_type_", of_type)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._type_

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__array"):
            raise AttributeError(name)
        kind = self._type_._real_
        member = inspect.getattr_static(kind, name, None)
        if isinstance(member, property):
            return self._type_._member_(name, self)
        if isinstance(member, functools.cached_property) and not self._has_cached_(name):
            # Tracing the function refuses one with side effects before it has run.
            self._mirror_.follow(member.func, self._type_._source_, f".{name}.func")(self)
        elif _runs_code(member) or inspect.isfunction(getattr(kind, "__getattr__", None)):
            self._check_stored_(name, member)
        if isinstance(self, Local):
            return self._type_._member_(name, self)
        return super().__getattr__(name)

    def _has_cached_(self, name: str) -> bool:
        if isinstance(self, Local):
            raise Untraceable(
                f"reads the cached property {name} of an object that it has made",
                "Make it a plain property.",
            )
        return name in vars(self._real_)

    def _check_stored_(self, name: str, member: Any) -> None:
        """Refuse an attribute that code of the user's would work out."""
        if isinstance(member, functools.cached_property | types.DynamicClassAttribute):
            return
        is_stored = member is not None or name in getattr(self._real_, "__dict__", ())
        if _runs_code(member) or not is_stored:
            raise Untraceable(
                f"reads .{name}, which is computed in a way that cannot be traced",
                "Work it out before the sweep, and pass it in.",
            )


class Local(Instance):
    """An object that the task itself has made, and so may change."""

    __slots__ = ("__dict__",)

    def __setattr__(self, name: str, value: Any) -> None:
        kind = self._type_._real_
        member = inspect.getattr_static(kind, name, None)
        if inspect.isfunction(kind.__setattr__) or isinstance(member, property):
            raise Untraceable(
                f"sets .{name} through a property or a __setattr__", "Set a plain attribute."
            )
        if not (kind.__dictoffset__ or isinstance(member, types.MemberDescriptorType)):
            raise AttributeError(f"{kind.__name__} has no slot {name}")
        object.__setattr__(self, name, value)


class Super:
    """`super()` in a method of the user's."""

    def __init__(self, *args: Any) -> None:
        if not args:
            frame: Any = user_frame()
            args = frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]
        if not (isinstance(args[0], ClassProxy) and isinstance(args[1], Instance)):
            raise Untraceable(
                "uses super() outside a method of an instance", "Name the base class."
            )
        self._args = args

    def __getattribute__(self, name: str) -> Any:
        after, instance = object.__getattribute__(self, "_args")
        bases = list(zip(instance._type_._real_.__mro__, instance._type_.__mro__, strict=True))
        later = bases[[real for real, _ in bases].index(after._real_) + 1 :]
        owner = next((proxy for real, proxy in later if name in vars(real)), None)
        if isinstance(owner, ClassProxy):
            member = vars(owner._real_)[name]
            if isinstance(member, classmethod):
                function = getattr(owner, name).__func__
                return types.MethodType(function, instance._type_)
            return owner._member_(name, instance)
        if owner is object and name == "__init__":
            return lambda: None
        raise Untraceable(
            f"uses super().{name}, which is not in a class of its own", "Write that step out."
        )


def _is_made_plainly(kind: Any) -> bool:
    if type(kind).__call__ is not type.__call__:
        return False
    is_concrete = not (inspect.isabstract(kind) or hasattr(kind, "__del__"))
    return kind.__new__ is object.__new__ and is_concrete


def _runs_code(member: Any) -> bool:
    return inspect.isfunction(inspect.getattr_static(type(member), "__get__", None))


def _operand(kind: Any, name: str, other: Any) -> Any:
    """What a user's operator gets. Neither a subclass nor NumPy simply leaves it to that."""
    if isinstance(other, Instance) and issubclass(derived := other._type_._real_, kind):
        own = (vars(base) for base in derived.__mro__ if base not in kind.__mro__)
        if any(f"__r{name.lstrip('_')}" in members for members in own):
            raise Untraceable("applies an operator that a subclass reflects", "Call a method.")
        return other
    defers = getattr(kind, "__array_ufunc__", True) is None or hasattr(kind, "__array_priority__")
    if name not in REFLECTED_METHODS or defers or not isinstance(other, Symbolic | np.generic):
        return other
    caller = user_frame()
    if (isinstance(other, Symbolic) and other.weak) or (caller and name in caller.f_code.co_names):
        return other  # NumPy has no part in it
    if np.ndim(other) or hasattr(kind, "__getitem__") or hasattr(kind, "__array__"):
        raise Untraceable(
            f"leaves an operator on a {kind.__name__} to NumPy",
            "Set `__array_ufunc__ = None` in that class.",
        )
    return other.tracer.call(item, other) if isinstance(other, Symbolic) else other.item()


def _forward(name: str) -> Callable[..., Any]:
    def method(self: Instance, *args: Any, **kwargs: Any) -> Any:
        kind = self._type_._real_
        member = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)
        if inspect.isfunction(member):
            if name in OPERATOR_METHODS and args:
                args = (_operand(kind, name, args[0]), *args[1:])
            return self._type_._member_(name, self)(*args, **kwargs)
        if name == "__index__" and issubclass(kind, enum.IntEnum):
            return operator.index(self._value_)
        is_default = member is vars(object).get(name)
        if is_default and name == "__bool__":
            return not hasattr(kind, "__len__") or bool(len(self))
        if is_default and name in _FALLBACKS:
            return _FALLBACKS[name](self)
        if is_default and name == "__hash__":
            return id(self)
        if is_default and name == "__ne__":
            equal = self.__eq__(*args)
            return equal if equal is NotImplemented else not equal
        if is_default and name in OPERATOR_METHODS and args:
            return NotImplemented
        raise Untraceable(
            f"uses {name} of a {kind.__name__}, which is not written in Python",
            "Use the object's attributes instead.",
        )

    return method


for _name in SPECIAL_METHODS:
    setattr(Instance, _name, _forward(_name))
