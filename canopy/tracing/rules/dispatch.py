"""The one place where a call on symbolic values is given a meaning.

A call on constants runs now. A call on parameters runs on the host before each sweep. Any other
call becomes part of the graph, if it has a rule.
"""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from canopy.ir.operations import F32
from canopy.lattice import values
from canopy.tracing.guards import Slot
from canopy.tracing.rules import (
    composites,
    contractions,
    elementwise,
    flat_indices,
    indexing,
    linalg,
    promotions,
    python_math,
    python_numbers,
    reductions,
    shaping,
    zeros,
)
from canopy.tracing.rules.conforming import conformed
from canopy.tracing.signals import Untraceable
from canopy.tracing.tracer import Tracer
from canopy.tracing.values.lifting import MAX_ARRAY, cast, convert, leaves, lift, map_leaves, plain
from canopy.tracing.values.symbolic import OPERATORS, Symbolic, conjugate
from canopy.tracing.values.traced import Traced
from canopy.tracing.values.uniform import Uniform

Function = Callable[..., Any]

# These may give a view or write in place, so even a constant array must go through its rule.
_ON_REFS: dict[Any, Function] = {
    **shaping.RULES,
    operator.getitem: indexing.get_item,
    conjugate: python_math.RULES[conjugate],
}
_RULES: dict[Any, Function] = {
    **_ON_REFS,
    **reductions.RULES,
    **composites.RULES,
    **contractions.RULES,
    **flat_indices.RULES,
    **linalg.RULES,
    **python_math.RULES,
}
_WRITING: dict[Any, Function] = {operator.setitem: indexing.set_item}
_WRITING |= {function: _RULES[function] for function in (np.fill_diagonal, np.copyto)}
_SIZED_BY_INTS = {np.zeros, np.ones, np.eye, np.identity, np.arange}
_DESCRIBING = {
    np.shape,
    np.ndim,
    np.size,
    np.result_type,
    np.iscomplexobj,
    np.isrealobj,
    np.isscalar,
}


def call(tracer: Tracer, function: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    """Each number among the arguments has one type: `control.splitting` sees to that."""
    if isinstance(function, np.ufunc) and len(args) > function.nin:
        args, kwargs = args[: function.nin], {**kwargs, "out": args[function.nin :]}
    if kwargs.get("out") is not None:
        return _into(tracer, function, args, kwargs)
    zeros.watch(tracer, function, args)
    if F32 in tracer.precisions and not tracer.in_rule:
        call_it = functools.partial(_call, tracer, function, args, kwargs)
        result = promotions.watched(tracer, function, args, call_it)
    else:
        result = _call(tracer, function, args, kwargs)
    if not tracer.in_rule and _may_differ_in_form(function, (args, kwargs), result):
        result = conformed(function, args, kwargs, result, _name(function))
    return result.settled() if isinstance(result, Symbolic) else result


def _may_differ_in_form(function: Function, arguments: Any, result: Any) -> bool:
    """False where the result's form is NumPy's own already, or is Python's affair."""
    given = list(leaves(arguments))
    symbols = [leaf for leaf in given if isinstance(leaf, Symbolic)]
    if not symbols or not isinstance(result, Traced | tuple | list) or function in _DESCRIBING:
        return False
    if function is operator.getitem:
        return len(symbols) > 1 or not symbols[0].is_array or symbols[0] is not given[0]
    if function in OPERATORS:
        return any(symbol.is_array for symbol in symbols) or len(given) > 2
    calls_back = any(
        callable(leaf) and not hasattr(leaf, "dtype") and not isinstance(leaf, type)
        for leaf in given
    )
    return not (calls_back or is_pythons(function))


def is_pythons(function: Any) -> bool:
    return getattr(function, "__module__", None) in ("builtins", "math", "cmath")


def _call(tracer: Tracer, function: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    if function in _WRITING:
        return _WRITING[function](tracer, *args, **kwargs)
    if function in _DESCRIBING:
        return function(*map_leaves(_stand_in, args), **kwargs)
    if function in _SIZED_BY_INTS:
        args, kwargs = plain(args), plain(kwargs)
    symbols = [leaf for leaf in leaves((args, kwargs)) if isinstance(leaf, Symbolic)]
    arrays = [symbol for symbol in symbols if isinstance(symbol, Traced)]
    on_refs = function in _ON_REFS and args and _holds_refs(args[0])
    if on_refs or not all(array.is_constant() for array in arrays):
        return _by_rule(tracer, function, args, kwargs)
    if len(arrays) == len(symbols):
        return _as_constants(tracer, function(*plain(args), **plain(kwargs)))
    if arrays and function is not operator.getitem and _rule_for(function):
        return _by_rule(tracer, function, args, kwargs)  # keeps the zeros of `kappa * GAMMA`
    return _on_host(tracer, function, args, kwargs)


def _holds_refs(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(isinstance(leaf, Symbolic) for leaf in leaves(value))
    return isinstance(value, Traced)


def _stand_in(leaf: Any) -> Any:
    if not isinstance(leaf, Symbolic):
        return leaf
    return np.broadcast_to(leaf.dtype.type(0), leaf.shape) if leaf.is_array else leaf.kind(0)


def _as_constants(tracer: Tracer, result: Any) -> Any:
    """Arrays become `Traced`, so that the task can fill them with a site's values."""
    if isinstance(result, tuple | list):
        make = getattr(result, "_make", type(result))
        return make(_as_constants(tracer, part) for part in result)
    if not isinstance(result, np.ndarray):
        return result
    if type(result) is not np.ndarray:
        raise Untraceable(f"makes a {type(result).__name__}", "Use a plain array.")
    array = lift(tracer, result)
    return array if result.flags.writeable else array.frozen()


def _on_host(tracer: Tracer, function: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    guards = tracer.guards
    held: list[Uniform] = []

    def slot(leaf: Any) -> Any:
        if isinstance(leaf, Uniform):
            held.append(leaf)
            return Slot(len(held) - 1)
        if callable(leaf) and not hasattr(leaf, "dtype"):
            raise Untraceable(
                f"hands a function and a parameter to {_name(function)}",
                "Work it out before the sweep, and pass it in.",
            )
        return plain(leaf)

    template = map_leaves(slot, (args, kwargs))
    evaluate = functools.partial(_fill_in, function, template)
    passed = [uniform.name for uniform in held]
    if not kwargs and not any(isinstance(arg, tuple | list | slice) for arg in args):
        flat = [
            passed[x.position] if isinstance(x, Slot) else guards.constant(x) for x in template[0]
        ]
        expression = f"{guards.constant(function)}({', '.join(flat)})"
    else:
        expression = f"{guards.constant(evaluate)}({', '.join(passed)})"
    try:
        with np.errstate(all="ignore"):
            result = evaluate(*(uniform.value for uniform in held))
    except Exception:
        plain(held)  # the task may catch this, and other values may not raise
        raise
    for uniform in held:
        if uniform.is_array and result is uniform.value:
            tracer.guards.check(f"{expression} is {uniform.name}")
            return uniform
    is_array = type(result) is np.ndarray and values.is_numeric(result.dtype)
    if not is_array and not isinstance(result, int | float | complex | np.number | np.bool_):
        return _call(tracer, function, plain(args), plain(kwargs))
    name = guards.let(expression)
    viewed = [x for x in held if is_array and np.may_share_memory(result, x.value)]
    uniform = Uniform(
        tracer, result, name, any(x.is_argument for x in viewed), all(x.is_known for x in held)
    )
    if not is_array or viewed or uniform.size > MAX_ARRAY:
        return uniform
    return lift(tracer, uniform).copied_like(result)  # the task's own


def _fill_in(function: Function, template: Any, *given: Any) -> Any:
    args, kwargs = map_leaves(lambda x: given[x.position] if isinstance(x, Slot) else x, template)
    return function(*args, **kwargs)


def _into(tracer: Tracer, function: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    kwargs = dict(kwargs)
    out = kwargs.pop("out")
    (out,) = out if isinstance(out, tuple) else (out,)
    mask = kwargs.pop("where", True) if isinstance(function, np.ufunc) else True
    result = lift(tracer, call(tracer, function, args, kwargs))
    if result.dtype != out.dtype and not isinstance(function, np.ufunc):
        raise Untraceable(f"gives {_name(function)} an `out` of another type", "Assign the result.")
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"Cannot cast the output from {result.dtype} to {out.dtype}")
    if np.broadcast_shapes(result.shape, out.shape) != out.shape:
        raise ValueError(f"An output of shape {out.shape} cannot hold shape {result.shape}")
    if mask is not True:
        result = reductions.where(tracer, mask, cast(result, out.dtype), out)
    indexing.set_item(tracer, out, ..., cast(result, out.dtype))
    return out


def _by_rule(tracer: Tracer, function: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    rule = _rule_for(function)
    result = NotImplemented
    if rule is not None and _accepts(rule, len(args), tuple(kwargs)):
        outer, tracer.in_rule = tracer.in_rule, True
        try:
            result = rule(tracer, *args, **kwargs)
        finally:
            tracer.in_rule = outer
    if result is NotImplemented:
        how = "" if rule is None else " with these arguments"
        raise Untraceable(
            f"calls {_name(function)}{how}, which does not compile",
            "Write that step with arithmetic, `@`, np.einsum or np.where.",
        )
    return result


@functools.cache
def _accepts(rule: Function, count: int, keywords: tuple[str, ...]) -> bool:
    try:
        inspect.signature(rule).bind(*range(count + 1), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


@functools.cache
def _rule_for(function: Any) -> Function | None:
    if function in _RULES:
        return _RULES[function]
    if linalg.is_expm(function):
        return linalg.expm
    if function is operator.matmul:
        return _RULES[np.matmul]
    if function in OPERATORS:
        return functools.partial(_operator, function)
    if isinstance(function, np.ufunc):
        return functools.partial(_ufunc, function)
    if isinstance(function, type) and issubclass(function, np.number | np.bool_):
        return lambda tracer, value: _RULES[np.array](tracer, value, function)
    ufunc = getattr(function, "__self__", None)
    if not isinstance(ufunc, np.ufunc):
        return None
    if function.__name__ == "outer":
        return functools.partial(_outer, ufunc)
    if function.__name__ in ("reduce", "accumulate"):
        return functools.partial(_along_axis, getattr(reductions, function.__name__), ufunc)
    return None


def _along_axis(rule: Function, ufunc: np.ufunc, tracer: Tracer, array: Any, axis: Any = 0) -> Any:
    return rule(ufunc, tracer, array, axis)


def _operator(function: Function, tracer: Tracer, *args: Any) -> Traced:
    if function is operator.pow and isinstance(args[1], Uniform) and args[1].kind is int:
        is_short = bool(abs(args[1]) <= indexing.SHORT_AXIS)
        args = args[0], args[1].pin() if is_short else args[1]
    operands = python_numbers.without_subclasses(args)
    return python_numbers.apply_operator(function, *(lift(tracer, x) for x in operands))


def _ufunc(ufunc: np.ufunc, tracer: Tracer, *args: Any, dtype: Any = None) -> Any:
    if len(args) != ufunc.nin:
        return NotImplemented
    operands = [lift(tracer, arg) for arg in args]
    if dtype is None:
        return elementwise.apply(ufunc, *operands)
    *loop, _ = ufunc.resolve_dtypes(
        (*(x.dtype for x in operands), None), signature=(*[None] * ufunc.nin, np.dtype(dtype))
    )
    return elementwise.apply(ufunc, *map(convert, operands, loop))


def _outer(ufunc: np.ufunc, tracer: Tracer, a: Any, b: Any) -> Any:
    a, b = (cast(array, array.dtype) for array in (lift(tracer, a), lift(tracer, b)))
    return ufunc(a.reshape(a.shape + (1,) * b.ndim), b)


def _name(function: Any) -> str:
    module = getattr(function, "__module__", None) or "numpy"
    return f"{module}.{function.__name__}".removeprefix("builtins.")
