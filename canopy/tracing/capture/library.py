"""The library functions that are known to be pure, in the form that a traced task calls them."""

import builtins
import cmath
import copy
import functools
import itertools
import math
import operator
import types
import typing
from collections.abc import Callable
from typing import Any

import numpy as np

from canopy.ir.graph import FALSE
from canopy.lattice.handles import Field, Grid, Map, SiteSet
from canopy.task.site import Site
from canopy.tracing.capture import classes
from canopy.tracing.capture.purity import is_library_code, is_literal, is_users_code
from canopy.tracing.control import identity, merging
from canopy.tracing.rules import linalg, zeros
from canopy.tracing.rules.dispatch import is_pythons
from canopy.tracing.signals import Untraceable
from canopy.tracing.tracer import Tracer
from canopy.tracing.values.lifting import leaves
from canopy.tracing.values.mixed import Mixed
from canopy.tracing.values.proxies import ClassProxy, Instance, Proxy, Super
from canopy.tracing.values.source import Follower
from canopy.tracing.values.stand_ins import (
    SPECIAL_METHODS,
    Frozen,
    Refused,
    Wrapper,
    original_of,
    refuse,
)
from canopy.tracing.values.symbolic import Symbolic
from canopy.tracing.values.traced import Traced

_PURE_BUILTINS = (
    "abs dict divmod enumerate filter format frozenset iter len list map "
    "next object pow range repr reversed round set slice sorted str sum tuple zip"
)
_AS_THEY_ARE = {
    id(value)
    for value in (
        *(getattr(builtins, name) for name in _PURE_BUILTINS.split()),
        *(
            value
            for module in (operator, itertools)
            for value in vars(module).values()
            if callable(value)
        ),
        *(functools.reduce, functools.partial, typing.cast, NotImplemented, Ellipsis),
        *(np.dtype, np.finfo, np.iinfo, np.ndarray, np.ndindex, np.s_),
        *(np.generic, np.number, np.integer, np.floating, np.complexfloating, np.inexact),
        *(Field, Grid, Map, SiteSet, Site),
    )
    if not is_users_code(value)  # which may have been put in a library's place by now
}
_IMPURE_NUMPY = (  # how the names of such functions start
    *("load", "save", "from", "gen", "set_", "seterr", "setbuf", "get"),
    *("show", "info", "test", "print", "shares", "may_share"),
)
_ALIASES = (types.GenericAlias, types.UnionType)


class Call(Wrapper):
    """A pure function whose arguments may be symbolic."""

    def __init__(self, tracer: Tracer, real: Any) -> None:
        self._tracer, self.real = tracer, real
        self._is_numpys = not is_pythons(real)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._is_numpys or any(isinstance(leaf, Symbolic) for leaf in leaves(args)):
            return self._tracer.call(self.real, *args, **kwargs)
        zeros.watch(self._tracer, self.real, args)
        return self.real(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name in ("reduce", "accumulate", "outer") and isinstance(self.real, np.ufunc):
            return Call(self._tracer, getattr(self.real, name))
        if name == "dtype" and isinstance(self.real, type):
            return np.dtype(self.real)  # so that NumPy takes this as a type
        if name in ("__name__", "nin", "nout", "identity"):
            return getattr(self.real, name)
        if not name.startswith("_") and hasattr(self.real, name):
            raise Untraceable(
                f"uses {self.real.__name__}.{name}, which does not compile",
                "Write that step with a loop.",
            )
        raise AttributeError(name)

    def __eq__(self, other: object) -> bool:
        return bool(self.real == _real(other))

    def __hash__(self) -> int:
        return hash(self.real)

    def __or__(self, other: Any) -> Any:
        return self.real | _real(other)

    __ror__ = __or__


class Library:
    """Knows which builtins and library functions are pure, and gives a traceable form of each."""

    def __init__(self, mirror: Follower) -> None:
        self._mirror = mirror
        self._tracer = tracer = mirror.tracer
        self._known: dict[int, Any] = {
            id(isinstance): self._is_instance,
            id(issubclass): lambda kind, among: self._is_subclass(_real(kind), _real(among)),
            id(callable): _is_callable,
            id(hasattr): _has_attribute,
            id(getattr): _get_attribute,
            id(super): Super,
            id(operator.is_): functools.partial(identity.same, tracer),
            id(operator.is_not): lambda a, b: identity.same(tracer, a, b) ^ True,
            id(any): functools.partial(self._over_truths, any, np.any),
            id(all): functools.partial(self._over_truths, all, np.all),
            id(np.ndenumerate): lambda array: ((at, array[at]) for at in np.ndindex(array.shape)),
            id(copy.copy): _copy,
            id(copy.deepcopy): _copy,
            id(type): self._type_of,
            id(max): functools.partial(self._extreme, max, operator.gt),
            id(min): functools.partial(self._extreme, min, operator.lt),
            id(np.empty): Call(tracer, np.zeros),
            id(np.errstate): _errstate,
            id(math.prod): math.prod,
        }

    def find(self, value: Any) -> Any:
        """What stands for `value`, or None if it is not a library's."""
        if id(value) in self._known:
            return self._known[id(value)]
        if id(value) in _AS_THEY_ARE or _is_annotation(value):
            return value
        if type(value) is types.MethodWrapperType and value.__self__ is object.__setattr__:
            return value  # frozen attrs classes fill in their instances with this
        if _is_exception(value):
            self._known[id(value)] = self._exception(value)
        elif is_pure_function(value):
            self._known[id(value)] = Call(self._tracer, value)
        return self._known.get(id(value))

    def _exception(self, kind: Any) -> Any:
        """A site that makes an exception with anything of the user's in it is left to Python."""
        if is_library_code(kind):
            return kind
        classes.guard_members(self._tracer.guards, kind)
        bases = [vars(base) for base in kind.__mro__ if not is_library_code(base)]
        added = {
            name
            for base in bases
            for name, x in base.items()
            if is_users_code(x) or not name.startswith("__")
        }
        if not added:
            return kind
        if "__new__" in added:
            return refuse(kind)
        members: dict[str, Any] = dict.fromkeys(added, refuse(kind))
        members["__init__"] = lambda *_, **__: self._tracer.require(FALSE)
        return type(kind.__name__, (kind,), members)

    def _is_instance(self, value: Any, among: Any) -> bool:
        return _of_kind(value, lambda kind: self._is_subclass(kind, _real(among)))

    def _is_subclass(self, kind: type, among: Any) -> bool:
        """An abstract class may come to have more subclasses, and a metaclass may say anything."""
        answer, guards = issubclass(kind, among), self._tracer.guards
        metaclasses = {type(x) for x in leaves(typing.get_args(among) or among)} - {type}
        hooks = (
            getattr(x, name)
            for x in metaclasses
            for name in ("__instancecheck__", "__subclasscheck__")
        )
        if any(map(is_users_code, hooks)):
            raise Untraceable("asks a metaclass about a type", "Ask before the sweep.")
        if metaclasses:
            guards.check(
                f"issubclass({guards.constant(kind)}, {guards.constant(among)}) is {answer}"
            )
        return answer

    def _over_truths(self, builtin: Any, reduce: Any, items: Any) -> Any:
        """`any` or `all`. A generator must be followed step by step, since it may draw."""
        is_flat = isinstance(items, tuple | list) or (isinstance(items, Traced) and items.ndim == 1)
        if not is_flat or not all(isinstance(x, merging.NUMERIC) and not np.ndim(x) for x in items):
            return builtin(items)
        return self._tracer.call(bool, self._tracer.call(reduce, items))

    def _type_of(self, value: Any) -> Any:
        value = value.narrowed() if isinstance(value, Symbolic) else value
        if isinstance(value, Instance):
            return value._type_
        kind = _kind(value)
        if isinstance(value, tuple):
            return kind  # a named tuple's is a mirror already
        return self.find(kind) or self._mirror.fixed(kind, kind.__qualname__)

    def _extreme(self, builtin: Any, beats: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        items = list(args[0]) if len(args) == 1 else args
        if kwargs or not items or not any(isinstance(item, Symbolic) for item in items):
            return builtin(items, **kwargs)
        if not any(isinstance(item, Traced) for item in items):
            return self._tracer.call(builtin, tuple(items))
        best = items[0]
        for item in items[1:]:
            best = merging.pick(self._tracer, beats(item, best), item, best)
        return best


def is_pure_function(value: Any) -> bool:
    if any(value is kind for kind in (bool, int, float, complex)):
        return True
    if isinstance(value, type):
        return issubclass(value, np.number | np.bool_) and is_library_code(value)
    name = getattr(value, "__name__", None) if callable(value) else None
    if not isinstance(name, str):
        return False
    is_pure = name == "fromfunction" or not name.startswith(_IMPURE_NUMPY)
    modules = (math, cmath, np, np.linalg, np.fft) if is_pure else ()
    is_there = any(vars(module).get(name) is value for module in modules)
    return (is_there or linalg.is_expm(value)) and not is_users_code(value)


def _is_exception(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Exception)


def _errstate(**settings: str) -> Any:
    if set(settings.values()) - {"ignore", "warn"}:
        raise Untraceable("asks NumPy to act on floating-point errors", "Test with np.isfinite.")
    return np.errstate(**settings)  # type: ignore[arg-type]


def _real(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_real, value))
    if isinstance(value, Refused):
        Refused.refuse_use(value)
    identity.check_class(value)
    return value._real_ if isinstance(value, ClassProxy) else original_of(value)


def _kind(value: Any) -> type:
    """The type that the real task sees."""
    if isinstance(value, Refused):
        Refused.refuse_use(value)
    if isinstance(value, Proxy):
        return value._type_._real_ if isinstance(value, Instance) else type(value._real_)
    if isinstance(value, Symbolic):
        return value.kind
    if isinstance(value, Frozen):
        return value.original
    if isinstance(value, Call):
        return type(value.real)
    return next((kind for kind in (Field, Map) if isinstance(value, kind)), type(value))


def _of_kind(value: Any, question: Callable[[type], bool]) -> bool:
    """The path forks only if the answer differs from site to site."""
    if not isinstance(value, Mixed):
        return question(_kind(value))
    answers = {question(x.kind) for _, x in value.cases}
    return answers.pop() if len(answers) == 1 else question(value.narrowed().kind)


def _is_callable(value: Any) -> bool:
    return any("__call__" in vars(base) for base in _kind(value).__mro__)


def _has_attribute(value: Any, name: str) -> bool:
    if isinstance(value, Symbolic):
        return _of_kind(value, lambda kind: hasattr(kind, name))
    if isinstance(value, Instance) and name in SPECIAL_METHODS:
        return name in dir(_kind(value))
    return hasattr(value, name)


def _get_attribute(value: Any, name: str, *default: Any) -> Any:
    if (default or isinstance(value, Symbolic)) and not _has_attribute(value, name):
        if not default:
            raise AttributeError(name)
        return default[0]
    return getattr(value.narrowed() if isinstance(value, Symbolic) else value, name)


def _copy(value: Any) -> Any:
    if isinstance(value, Symbolic):
        value = value.narrowed() if value.may_be_array else value
        return value.copy("K") if value.is_array else value
    if not isinstance(value, int | float | complex | np.generic):
        raise Untraceable("copies something other than an array", "Build a new one instead.")
    return value


def _is_annotation(value: Any) -> bool:
    """An inner function's annotations are evaluated each time that it is defined."""
    if isinstance(value, type):
        return value.__module__ in ("typing", "collections.abc", "numbers")
    if type(value).__module__ != "typing" and type(value) not in _ALIASES:
        return False
    if type(value) not in _ALIASES and any(x[0] != "_" for x in getattr(value, "__dict__", ())):
        return False  # the user has given it an attribute
    parts = leaves((typing.get_origin(value), typing.get_args(value)))
    return all(
        _is_annotation(x)
        or is_literal(x)
        or x is ...
        or (isinstance(x, type) and is_library_code(x))
        for x in parts
    )
