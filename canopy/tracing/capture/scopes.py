"""The globals, context variables and caches of a function under trace."""

import builtins
import cmath
import contextvars
import inspect
import math
import sys
from typing import Any

import numpy as np

from canopy.lattice.handles import Grid
from canopy.tracing.capture import bytecode, purity
from canopy.tracing.capture.library import Library, is_pure_function
from canopy.tracing.control.branching import Branches
from canopy.tracing.control.templates import RUNTIME
from canopy.tracing.signals import Namespace, Untraceable
from canopy.tracing.values.lifting import leaves, plain
from canopy.tracing.values.proxies import Local, Proxy
from canopy.tracing.values.source import Follower, Source
from canopy.tracing.values.stand_ins import Refused, original_of
from canopy.tracing.values.symbolic import Symbolic
from canopy.tracing.values.traced import Traced


class Globals(Namespace):
    """A module's globals and the builtins, each mirrored when the task first names it."""

    def __init__(
        self,
        mirror: Follower,
        real: dict[str, Any],
        source: Source,
        library: Library,
        branches: Branches | None,
    ) -> None:
        super().__init__(__builtins__={"__import__": self._import}, __name__=real.get("__name__"))
        self.signals = mirror.tracer.signals
        self._mirror, self._real, self._source = mirror, real, source
        self._library, self._branches = library, branches

    def __missing__(self, name: str) -> Any:
        mirror = self._mirror
        if name == RUNTIME:
            return self._branches
        if not name.isidentifier():
            raise AssertionError  # pytest's `assert` has failed, and goes on to explain why
        if name in self._real:
            return mirror.follow(self._real[name], self._source, f"[{name!r}]")
        mirror.guards.check(f"{name!r} not in {self._source.name}")
        if name not in vars(builtins):
            mirror.guards.check(f"{name!r} not in {mirror.guards.constant(vars(builtins))}")
        value = vars(builtins)[name]
        mirror.guards.same_object(f"{mirror.guards.constant(vars(builtins))}[{name!r}]", value)
        known = self._library.find(value)
        return mirror.fixed(value, name) if known is None else known

    def _import(self, name: str, inside: Any, _: Any, parts: Any, level: int) -> Any:
        module = __import__(name, self._real, None, parts, level)
        guards = self._mirror.guards
        guards.same_object(f"{guards.constant(sys.modules)}[{module.__name__!r}]", module)
        return self._mirror.fixed(module, module.__name__)


class Scratch:
    """A `ContextVar`. What a site sets in one is its own, so this is no side effect."""

    def __init__(self, mirror: Follower, real: contextvars.ContextVar[Any], source: Source) -> None:
        self._mirror, self._tracer, self._real, self._source = mirror, mirror.tracer, real, source

    def set(self, value: Any) -> Refused:
        self._tracer.leave_merged_arm()
        if self._tracer.path.nest:
            raise Untraceable(
                "sets a ContextVar in a trial, or in a loop whose length differs by site",
                "Keep the value in a variable, and set it afterwards.",
            )
        self._tracer.context[self._real] = value
        return Refused(
            lambda: Untraceable("resets a ContextVar", "Leave that out: each site has its own.")
        )

    def reset(self, token: Refused) -> None:
        Refused.refuse_use(token)

    def get(self, *default: Any) -> Any:
        if self._real in self._tracer.context:
            return self._tracer.context[self._real]
        outer = self._mirror.follow(self._real.get(...), self._source, ".get(...)")
        if outer is not ...:
            return outer
        if default:
            return default[0]
        return self._mirror.follow(self._real.get(), self._source, ".get()")


class Cached:
    """A function under `functools.cache`. What it has cached may be stale, or shared."""

    def __init__(self, mirror: Follower, real: Any, source: Source) -> None:
        self._mirror, self._real, self._source = mirror, real, source

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        mirror, source = self._mirror, self._source
        body = mirror.attribute(self._real, source, "__wrapped__")
        varying = [x for x in leaves((args, kwargs)) if isinstance(x, Traced) and not x.is_array]
        if varying and _cannot_go_stale(self._real):
            result = body(*args, **kwargs)
            if all(_is_scalar(x) for x in (*leaves((args, kwargs)), result)):
                return result
        if any(not x.is_constant() and (not x.is_index or x.has_many_values) for x in varying):
            raise Untraceable(
                "hands a site's value to a cached function, whose cache cannot be watched",
                "Take off the cache: compiled code has no use for it.",
            )
        args, kwargs = plain(args), plain(kwargs)
        body(*args, **kwargs)  # this refuses side effects before they happen
        real = [_original(mirror, value) for value in (*args, *kwargs.values())]
        values, names = [value for value, _ in real], [name for _, name in real]
        named = zip(kwargs, names[len(args) :], strict=True)
        keywords = (f"**{{{key!r}: {name}}}" for key, name in named)
        result = self._real(
            *values[: len(args)], **dict(zip(kwargs, values[len(args) :], strict=True))
        )
        return mirror.follow(result, source, f"({', '.join([*names[: len(args)], *keywords])})")


def _original(mirror: Follower, value: Any) -> tuple[Any, str]:
    """What an argument of a cached function stands for, and its name in the guards."""
    if isinstance(value, Proxy) and not isinstance(value, Local):
        return value._real_, value._source_.name
    value = original_of(value)
    is_itself = isinstance(value, np.dtype | Grid | np.ufunc) or purity.is_plain_enum(value)
    if (
        is_itself
        or purity.is_literal(value)
        or (isinstance(value, type) and purity.is_library_code(value))
    ):
        return value, mirror.guards.constant(value)
    raise Untraceable(
        "hands an object to a cached function, whose cache cannot be watched",
        "Take off the cache: compiled code has no use for it.",
    )


def _cannot_go_stale(cached: Any) -> bool:
    """Whether the function reaches nothing but its arguments and the libraries."""
    function = cached.__wrapped__
    if not inspect.isfunction(function) or function.__closure__:
        return False
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    if bytecode.has(function.__code__, "IMPORT_NAME") or not purity.is_literal(defaults):
        return False
    names = bytecode.attributes_named(function.__code__) & function.__globals__.keys()
    reached = (function.__globals__[name] for name in names)
    known = np, math, cmath, cached
    return all(is_pure_function(x) or any(x is one for one in known) for x in reached)


def _is_scalar(value: Any) -> bool:
    return not value.may_be_array if isinstance(value, Symbolic) else purity.is_literal(value)
