"""Give a call's result the form that NumPy would give it.

A rule says only what the elements are. NumPy itself, called on samples that have the operands'
types and lie in memory as they do, says all the rest: the type, whether the result is a view, the
order of its axes in memory, and whether the call is an error.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from canopy.tracing.signals import Untraceable
from canopy.tracing.tracer import ALIASES
from canopy.tracing.values.lifting import map_leaves
from canopy.tracing.values.strides import laid_out_like
from canopy.tracing.values.symbolic import Symbolic
from canopy.tracing.values.traced import Traced
from canopy.tracing.values.uniform import Uniform

# Whether these give a view depends on the order in memory, and with "A" or "K" so do their values.
_BY_ORDER = {np.ravel, np.reshape, np.ascontiguousarray}
_ABOUT_SAMPLES = (np.linalg.LinAlgError, ZeroDivisionError)


def conformed(function: Callable[..., Any], args: Any, kwargs: Any, result: Any, name: str) -> Any:
    operands: dict[int, tuple[Symbolic, Any]] = {}

    def sampled(leaf: Any) -> Any:
        if isinstance(leaf, Symbolic) and id(leaf) not in operands:
            operands[id(leaf)] = leaf, _sample(leaf)
        return operands[id(leaf)][1] if isinstance(leaf, Symbolic) else leaf

    samples, keywords = map_leaves(sampled, (args, kwargs))
    try:
        with np.errstate(all="ignore"):
            model = function(*samples, **keywords)
    except _ABOUT_SAMPLES:
        return result
    arrays = [pair for pair in operands.values() if pair[0].is_array]
    result = _like(model, result, arrays, name)
    for operand, _ in arrays:
        if isinstance(operand, Traced) and operand.order_depends_on is not None:
            orders = {x.upper() for x in (*args, *kwargs.values()) if isinstance(x, str)}
            _pass_on_doubt(operand, result, function in _BY_ORDER, bool(orders & {"A", "K"}))
    return result


def _sample(value: Symbolic) -> Any:
    if isinstance(value, Uniform):
        return value.value
    assert isinstance(value, Traced)
    sample = value.constant()
    if sample is None:
        number = int(value.dtype.kind in "fc")  # 0 is an index of any axis
        if value.is_index:
            number = value.tracer.indices.get(value.ref, 0)
        is_array = value.is_array
        sample = laid_out_like(value.refs, number, value.dtype) if is_array else value.kind(number)
    if value.is_array:
        sample.flags.writeable = value.refs.flags.writeable
    return sample


def _like(model: Any, result: Any, arrays: list[tuple[Symbolic, Any]], name: str) -> Any:
    if isinstance(model, tuple | list) and isinstance(result, tuple | list):
        parts = (_like(*pair, arrays, name) for pair in zip(model, result, strict=True))
        return getattr(model, "_make", type(model))(parts)
    if not isinstance(result, Traced):
        return result
    is_pythons = type(model) in (bool, int, float, complex)
    if np.shape(model) != result.shape or np.result_type(model) != result.dtype:
        raise Untraceable(
            f"calls {name} with types for which it does not compile", "Convert them first."
        )
    if not isinstance(model, np.ndarray):
        return Traced(result.tracer, result.refs.copy(), result.dtype, is_pythons)
    for operand, sample in arrays:
        if model is sample:
            return operand
    viewed = [operand for operand, sample in arrays if np.may_share_memory(model, sample)]
    if any(isinstance(x, Traced) and x.memory is result.memory for x in viewed):
        return Traced.array(result.tracer, result.refs, result.dtype)
    result = result.copied_like(model)
    changeable = [x for x in viewed if isinstance(x, Traced) and x.may_change]
    for array in (result, *changeable) if changeable else ():
        array.entangle(ALIASES)
    return result if changeable or model.flags.writeable else result.frozen()


def _pass_on_doubt(operand: Traced, result: Any, is_by_order: bool, reads_order: bool) -> None:
    """For an operand whose order in memory differs from site to site."""
    branch = operand.order_depends_on
    if is_by_order and reads_order:
        operand.tracer.insist_on_paths(branch)
        raise Untraceable("depends on an array's order in memory", 'Use order="C".')
    for part in result if isinstance(result, tuple | list) else [result]:
        if isinstance(part, Traced) and is_by_order:
            operand.entangle(branch)
            part.entangle(branch)
        if isinstance(part, Traced) and part.ndim > 1 and part.memory is not operand.memory:
            part.let_order_depend_on(branch)
