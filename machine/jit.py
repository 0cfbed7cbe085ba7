"""Compile a function with numba on its first call, so that importing it stays cheap."""

import functools
import types
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from .jit_cache import enable_cache

P = ParamSpec("P")
R = TypeVar("R")


def jit(function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` lazily. The `jit` functions that it calls are inlined."""
    return _lazily(function, nogil=True)


def bare_jit(function: Callable[P, R]) -> Callable[P, R]:
    """`jit` for a function that makes no array, so that numba need not count references."""
    return _lazily(function, nogil=True, _nrt=False)


def _lazily(function: Callable[P, R], **options: bool) -> Callable[P, R]:
    def dispatcher(**extra: bool) -> Any:
        import numba

        scope = function.__globals__ | {x: y._inlined() for x, y in _callees(function).items()}
        linked = types.FunctionType(function.__code__, scope, None, function.__defaults__)
        return numba.njit(no_cfunc_wrapper=True, **options, **extra)(linked)

    @functools.cache
    def compiled() -> Any:
        entry = dispatcher()
        enable_cache(entry, _sources(function))
        return entry

    @functools.cache
    def inlined() -> Any:
        """Python cannot call this form, which spares numba a wrapper and a file."""
        return dispatcher(no_cpython_wrapper=True, forceinline=True)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        result: R = compiled()(*args, **kwargs)
        return result

    call._compiled, call._inlined = compiled, inlined  # type: ignore[attr-defined]
    return call


def _callees(function: Callable[..., Any]) -> dict[str, Any]:
    named = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    return {name: callee for name, callee in named.items() if hasattr(callee, "_inlined")}


def _sources(function: Callable[..., Any]) -> set[str]:
    """The files of `function` and of all that it calls."""
    called = (_sources(callee.__wrapped__) for callee in _callees(function).values())
    return {function.__code__.co_filename}.union(*called)
