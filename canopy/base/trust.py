"""The code that may be handed a stand-in for an unknown value, since it is known not to test it.

All is told by identity, and nothing by its name.
"""

import builtins
import cmath
import functools
import inspect
import math
import sys
from collections.abc import Iterable
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift divmod"
_OVERLOADS = {
    *(f"__{side}{name}__" for name in _OPERATORS.split() for side in ("", "r", "i")),
    *(f"__{name}__" for name in ("lt", "le", "gt", "ge", "eq", "ne")),
    *("__array_ufunc__", "__array_function__", "__array_wrap__", "__array_finalize__"),
}
_REAL_FUNCTIONS = "sqrt cbrt exp log log2 log10 sin cos tan tanh fabs pow"


class Functions:
    """Some of a few modules' functions, as they were when it was made. `in` asks for identity."""

    def __init__(self, names: str, *modules: ModuleType) -> None:
        found = (getattr(module, name, None) for module in modules for name in names.split())
        self._by_id = {id(function): function for function in found if function is not None}

    def __contains__(self, function: object) -> bool:
        return id(function) in self._by_id


class Defined:
    """Some of the functions that one module defines. It is imported only if a program does that."""

    def __init__(self, names: str, module: str) -> None:
        self._names, self._module = names.split(), module

    def __contains__(self, function: object) -> bool:
        if type(function) is not FunctionType or self._module not in sys.modules:
            return False
        is_own = function.__globals__ is vars(sys.modules[self._module])
        return is_own and function.__code__.co_name in self._names


def _stock(names: str) -> Functions:
    """Of the builtins. One that has been replaced is left out."""
    own = (x for x in names.split() if getattr(vars(builtins)[x], "__module__", "") == "builtins")
    return Functions(" ".join(own), builtins)


# Each gives a NaN for a NaN, or a new container that holds it.
CASTS = _stock("float complex")
MATH = Functions(_REAL_FUNCTIONS, math, cmath)
OF_ITEMS = _stock("list tuple sum")
FSUM = Functions("fsum", math)
OTHER_BUILTINS = _stock("abs pow dict")
MEANS = Defined("mean fmean", "statistics")
NUMPY = Functions(f"{_REAL_FUNCTIONS} abs sum mean array float32 float64 complex128", np)
NUMPY_PAIRS = Functions("pow round", np)  # whose second argument is no `out`

ROUND, MAP, PRINT = _stock("round"), _stock("map"), _stock("print")
CONTAINERS = _stock("list dict")
NEW_ARRAYS = Functions("zeros ones empty full", np)
REFLECTION = _stock("locals globals vars eval exec")

RICH_PRINT = Defined("print", "rich")
_LOGGING = Defined("debug info warning error critical log", "logging")


def only_logs(function: Any) -> bool:
    """Whether it is a call of `logging` whose record no code of a user's gets to see."""
    is_method = type(function) is MethodType
    if (function.__func__ if is_method else function) not in _LOGGING:
        return False
    logging = sys.modules["logging"]
    loggers = [function.__self__ if is_method else logging.root]
    if not isinstance(loggers[0], logging.Logger):
        return False
    for logger in loggers:
        loggers += filter(None, [logger.parent])
    handlers = [x for logger in loggers for x in logger.handlers]
    formatters = filter(None, (getattr(x, "formatter", None) for x in handlers))
    parts = (*loggers, *handlers, *formatters, logging.getLogRecordFactory())
    return all(_home(x) == "logging" and not getattr(x, "filters", ()) for x in parts)


def is_plain(value: Any) -> bool:
    """Whether arithmetic with the value runs none of a user's code."""
    if not _has_stock_operators(type(value)):
        return False
    if issubclass(type(value), np.ndarray):
        return not value.dtype.hasobject
    return not issubclass(type(value), tuple | list) or all(map(is_plain, value))


def reaches_operators(roots: Iterable[Any]) -> bool:
    """Whether these objects hold, or their code names, anything with arithmetic of a user's."""
    stack, seen = list(roots), {}
    while stack:
        value = stack.pop()
        if id(value) in seen:
            continue
        seen[id(value)], kind = value, type(value)
        if not _has_stock_operators(value if issubclass(kind, type) else kind, comparisons=False):
            return True
        if issubclass(kind, tuple | list | set | dict):
            stack += value.values() if issubclass(kind, dict) else value
        elif issubclass(kind, np.ndarray) and value.dtype.hasobject:
            return True
        elif kind is MethodType:
            stack += value.__func__, value.__self__
        elif kind is FunctionType and not _is_library(value.__module__):
            codes = [value.__code__]
            for code in codes:
                codes += filter(inspect.iscode, code.co_consts)
            if any(code.co_name in _OVERLOADS for code in codes[1:]):
                return True
            words = [word for code in codes for word in code.co_names]
            named = list(map(value.__globals__.get, words))
            stack += named + [vars(x).get(y) for x in named if type(x) is ModuleType for y in words]
            stack += free_variables(value).values()
        elif kind not in (FunctionType, ModuleType) and not _is_library(_home(value)):
            stack += (*getattr(value, "__dict__", {}).values(), kind)
    return False


def free_variables(function: FunctionType) -> dict[str, Any]:
    """Those that have been assigned."""
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            found[name] = cell.cell_contents
        except ValueError:
            continue
    return found


def _home(value: Any) -> str:
    return (value if issubclass(type(value), type) else type(value)).__module__


def _has_stock_operators(kind: type, comparisons: bool = True) -> bool:
    names = _OVERLOADS if comparisons else _OVERLOADS - {"__eq__", "__ne__"}
    return all(_is_library(x.__module__) or names.isdisjoint(vars(x)) for x in kind.__mro__)


@functools.lru_cache(maxsize=1024)
def _is_library(module: str | None) -> bool:
    package = str(module).partition(".")[0]
    return package in ("numpy", "scipy", "canopy") or package in sys.stdlib_module_names
