"""The copy of a named tuple's class. Its instances must be real tuples, and not proxies."""

import types
from typing import Any

from canopy.tracing.capture.purity import is_library_code, is_record, is_users_code
from canopy.tracing.values.proxies import ClassProxy
from canopy.tracing.values.source import Follower, Source

_STOCK = ("_fields", "_field_defaults", "_make", "_replace", "_asdict")


def copy_of_class(mirror: Follower, kind: Any, proxy: ClassProxy, source: Source) -> type:
    """A subclass, in which the defaults and all that the user has added are mirrored."""
    guards, stock, members = mirror.guards, (*kind._fields, *_STOCK, "__new__"), {}
    for base in (x for x in kind.__mro__ if not is_library_code(x)):
        for name, member in vars(base).items():
            if is_users_code(member) or not (name in stock or name.startswith("__")):
                members[name] = _Member(proxy, name)
            elif name in stock:
                guards.same_object(f"{guards.constant(base)}.__dict__[{name!r}]", member)
    real = kind.__new__
    defaults = mirror.follow(real.__defaults__, source, ".__new__.__defaults__")
    new = types.FunctionType(real.__code__, real.__globals__, None, defaults)
    own = {"__new__": new, "__qualname__": kind.__qualname__, "__slots__": ()}
    bases = [mirror.fixed(x, x.__qualname__) for x in kind.__bases__ if is_record(x)]
    return type(kind.__name__, (kind, *bases), members | own)


class _Member:
    """A method or constant of a named tuple's class, mirrored when it is used."""

    def __init__(self, owner: ClassProxy, name: str) -> None:
        self._owner, self._name = owner, name

    def __get__(self, instance: Any, kind: type) -> Any:
        if instance is None:
            return getattr(self._owner, self._name)
        return self._owner._member_(self._name, instance)
