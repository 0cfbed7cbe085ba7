"""The globals, context variables and caches of a function under trace."""

import builtins
import contextvars
from typing import Any

from canopy.tracing.capture import purity
from canopy.tracing.capture.library import Library
from canopy.tracing.control.branching import Branches
from canopy.tracing.control.templates import RUNTIME
from canopy.tracing.signals import Namespace, Untraceable
from canopy.tracing.values.lifting import leaves, plain
from canopy.tracing.values.source import Follower, Source
from canopy.tracing.values.stand_ins import Refused, refuse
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
        value = vars(builtins)[name]
        known = self._library.find(value)
        return refuse(value) if known is None else known

    def _import(self, name: str, inside: Any, _: Any, parts: Any, level: int) -> Any:
        module = __import__(name, self._real, None, parts, level)
        return self._mirror.fixed(module, module.__name__)


class Scratch:
    """A `ContextVar`. What a site sets in one is its own, so this is no side effect."""

    def __init__(self, mirror: Follower, real: contextvars.ContextVar[Any], source: Source) -> None:
        self._mirror, self._tracer, self._real, self._source = mirror, mirror.tracer, real, source

    def set(self, value: Any) -> Refused:
        self._tracer.leave_merged_arm()
        if self._tracer.loops:
            raise Untraceable("sets a ContextVar in a trial", "Return the value from the trial.")
        self._tracer.context[self._real] = value
        return Refused(lambda: Untraceable("resets a ContextVar", "Each site has its own."))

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
        if any(isinstance(leaf, Traced) for leaf in leaves((args, kwargs))):
            return body(*args, **kwargs)
        args, kwargs = plain(args), plain(kwargs)
        fresh = body(*args, **kwargs)  # this refuses side effects before they happen
        if not all(map(purity.is_literal, (*args, *kwargs.values()))):
            return fresh
        passed = [mirror.guards.constant(value) for value in args]
        passed += [f"{name}={mirror.guards.constant(value)}" for name, value in kwargs.items()]
        return mirror.follow(self._real(*args, **kwargs), source, f"({', '.join(passed)})")
