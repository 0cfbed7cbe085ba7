"""The mirror of a sketch, in which a side effect is dropped and not refused."""

import builtins
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from canopy.tracing.capture import scopes
from canopy.tracing.capture.library import Call
from canopy.tracing.capture.mirror import MAX_ITEMS, Mirror
from canopy.tracing.capture.purity import is_literal
from canopy.tracing.control.branching import Branches
from canopy.tracing.counting import libraries
from canopy.tracing.counting.opaque import Opaque
from canopy.tracing.counting.sketcher import Sketcher
from canopy.tracing.signals import Namespace
from canopy.tracing.values.lifting import leaves
from canopy.tracing.values.proxies import Instance
from canopy.tracing.values.source import Source
from canopy.tracing.values.stand_ins import Frozen, Refused
from canopy.tracing.values.symbolic import Symbolic

_CONTAINERS = (list, dict, set)
_FEW = 4


class Sandbox(Mirror):
    """Lets a task change its copies. As in any mirror, nothing that it does reaches an original.

    A container that the task changes is guarded only as far as it is read, so that a log may grow
    without a new sketch.
    """

    tracer: Sketcher
    allows_stores = True
    varies_offsets = False

    def __init__(self, tracer: Any, history: dict[str, Any], branches: Branches | None) -> None:
        super().__init__(tracer, history, branches)
        self._assigned: dict[tuple[str, str], Any] = {}
        self._scopes: dict[int, Namespace] = {}

    def attribute(self, owner: Any, source: Source, name: str) -> Any:
        if (source.name, name) in self._assigned:
            return self._assigned[source.name, name]
        member = inspect.getattr_static(type(owner), name, None)
        if isinstance(member, functools.cached_property) and name not in vars(owner):
            self.guards.check(f"{name!r} not in vars({source.name})")
            return self.follow(member.func, source, f".__class__.{name}.func")(
                self.of(owner, source)
            )
        return super().attribute(owner, source, name)

    def assign(self, source: Source, name: str, value: Any) -> None:
        self.tracer.keep(value)
        self._assigned[source.name, name] = value

    def check_path(self) -> None:
        self._assigned.clear()  # nothing is refused

    def _copy(self, value: Any, source: Source) -> Any:
        changes = "changes", source.label
        if type(value) in _CONTAINERS and (changes in self.tracer.forked or len(value) > MAX_ITEMS):
            self.guards.same_type(source.name, value)
            return _Changing(self, value, source)
        copy = super()._copy(value, source)
        if isinstance(copy, Frozen):
            restart = functools.partial(self.tracer.insist_on_paths, changes)
            for container in (copy, *_rows(copy)):
                vars(container)["before_change"] = restart
        if isinstance(copy, Call) and isinstance(value, np.ufunc):
            vars(copy)["at"] = Opaque(self.tracer)
        if isinstance(copy, scopes.Cached):  # which would call the real function
            return self.attribute(value, source, "__wrapped__")
        if isinstance(copy, types.FunctionType) and isinstance(copy.__globals__, Namespace):
            copy.__code__ = _with_blank_formats(copy.__code__)
        if isinstance(copy, Refused) or (isinstance(copy, Instance) and _is_native(value)):
            return libraries.stand_in(self.tracer, value)
        return copy

    def _namespace(self, function: types.FunctionType) -> Namespace:
        real = function.__globals__
        if id(real) not in self._scopes:
            self._scopes[id(real)] = _Globals(self.tracer, super()._namespace(function))
        return self._scopes[id(real)]


class _Globals(Namespace):
    """A module's globals, with a stand-in for each builtin that is not pure."""

    def __init__(self, tracer: Sketcher, mirrored: Namespace) -> None:
        super().__init__(mirrored)
        self.signals, self._tracer, self._mirrored = mirrored.signals, tracer, mirrored

    def __missing__(self, name: str) -> Any:
        found = self._mirrored[name]
        if found is builtins.range and name == "range":
            return functools.partial(libraries.one_pass_range, self._tracer)
        return Opaque(self._tracer) if isinstance(found, Refused) else found


class _Changing(Opaque):
    """A list, dict or set that the task changes. An item under a fixed key can still be read."""

    _stored_: dict[Any, Any]
    _find_: Callable[[Any], list[Any]]

    def __init__(self, mirror: Sandbox, real: Any, source: Source) -> None:
        def find(key: Any) -> list[Any]:
            guards = mirror.guards
            has = _has(real, key)
            guards.check(f"{guards.constant(_has)}({source.name}, {guards.constant(key)}) is {has}")
            if not has or type(real) is set:
                return [key] * has
            name = guards.let(f"{source.name}[{guards.constant(key)}]")
            return [mirror.of(real[key], Source(name, f"{source.label}[{key!r}]"))]

        super().__init__(mirror.tracer)
        vars(self).update(_stored_={}, _find_=find)

    def __getitem__(self, key: Any) -> Any:
        return next(iter(self._under_(key)), Opaque(self._tracer_))

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, value)
        if is_literal(key):
            self._stored_[key] = value

    def __contains__(self, key: Any) -> bool:
        return bool(self._under_(key)) if is_literal(key) else super().__contains__(key)

    def _under_(self, key: Any) -> list[Any]:
        if not is_literal(key):
            return []
        return [self._stored_[key]] if key in self._stored_ else self._find_(key)


def _is_native(value: Any) -> bool:
    """Whether it is a function of another language, such as Cython."""
    return callable(value) and not inspect.isfunction(type(value).__call__)


def _rows(table: Any) -> list[Frozen]:
    """Those of a table of containers, such as a log for each site. They change as one."""
    items = list(table.values() if isinstance(table, dict) else table)
    return items if len(items) > _FEW and all(isinstance(x, Frozen) for x in items) else []


def _has(container: Any, key: Any) -> bool:
    if type(container) is list:
        return isinstance(key, int) and -len(container) <= key < len(container)
    return key in container


class _Format(str):
    """Text whose `%` does not ask for a value that the sketch lacks."""

    __slots__ = ()

    def __mod__(self, operands: Any) -> str:
        is_known = not any(isinstance(x, Symbolic | Opaque) for x in leaves(operands))
        return super().__mod__(operands) if is_known else str(self)


def _with_blank_formats(code: types.CodeType) -> types.CodeType:
    def blank(constant: Any) -> Any:
        if inspect.iscode(constant):
            return _with_blank_formats(constant)
        return _Format(constant) if type(constant) is str and "%" in constant else constant

    return code.replace(co_consts=tuple(map(blank, code.co_consts)))
