"""Ufuncs on traced values, with NumPy's typing."""

import numpy as np

from canopy.ir import primitives
from canopy.ir.operations import BOOL, I64, U64, DType
from canopy.tracing import causes
from canopy.tracing.rules.complex_ufuncs import COMPLEX
from canopy.tracing.rules.real_ufuncs import REAL, Rule
from canopy.tracing.signals import Untraceable
from canopy.tracing.values.lifting import (
    convert,
    from_elements,
)
from canopy.tracing.values.traced import Traced, part_of

COMPARISONS = {*primitives.COMPARISONS.values(), np.greater, np.greater_equal}


def apply(ufunc: np.ufunc, *operands: Traced, rule: Rule | None = None) -> Traced:
    *loop, result = _loop_types(ufunc, operands)
    rules = COMPLEX if loop[0].kind == "c" else REAL
    if ufunc not in rules or len(set(loop)) > 1:
        types = " and ".join(dict.fromkeys(str(dtype) for dtype in loop))
        raise Untraceable(
            f"calls numpy.{ufunc.__name__} on {types}, which does not compile",
            "Convert to another type, or write it with arithmetic.",
        )
    tracer, shapes = operands[0].tracer, {x.shape for x in operands}
    shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else operands[0].shape
    columns = [convert(x, loop[0]).elements(shape) for x in operands]
    if ufunc is np.power and result.kind == "i":
        cause = causes.NEGATIVE_EXPONENT if all(x.weak for x in operands) else causes.CAUGHT
        for exponent in columns[1]:
            tracer.require(tracer.graph.apply("le", result, 0, exponent), cause)
    rule, dtype = rule or rules[ufunc], part_of(loop[0])
    elements = [rule(tracer.graph, dtype, *args) for args in zip(*columns, strict=True)]
    return from_elements(tracer, elements, shape, result)


def weak(value: Traced) -> Traced:
    """`value`, a 64-bit scalar, as a Python number."""
    return Traced(value.tracer, value.refs.copy(), value.dtype, weak=True)


def refined(careful: Traced, textbook: Traced) -> Traced:
    """The values of `careful`, with the type and the cost of `textbook`."""
    pairs = zip(careful.parts(textbook.shape), textbook.parts(), strict=True)
    refs = [textbook.graph.refined(textbook.part_dtype, *pair) for pair in pairs]
    return from_elements(textbook.tracer, refs, textbook.shape, textbook.dtype, textbook.weak)


def _loop_types(ufunc: np.ufunc, operands: tuple[Traced, ...]) -> tuple[DType, ...]:
    if ufunc.nout != 1:
        raise Untraceable(
            f"calls numpy.{ufunc.__name__}, which does not compile", "Write it with arithmetic."
        )
    integers = all(x.dtype.kind in "biu" for x in operands)
    if ufunc in COMPARISONS and integers and any(x.weak for x in operands):
        wide = U64 if any(x.dtype == U64 for x in operands) else I64
        return wide, wide, BOOL
    if all(x.weak for x in operands):
        return tuple(ufunc.resolve_dtypes((*(x.dtype for x in operands), None)))
    given = (x.kind if x.weak and x.dtype != BOOL else x.dtype for x in operands)
    return tuple(ufunc.resolve_dtypes((*given, None)))
