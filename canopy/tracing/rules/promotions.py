"""Note each call that makes a double of a site's single-precision value."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from canopy.ir.operations import F32, F64
from canopy.tracing.notices.widening import Promotion
from canopy.tracing.signals import user_line
from canopy.tracing.tracer import Tracer
from canopy.tracing.values.lifting import leaves
from canopy.tracing.values.mixed import Case
from canopy.tracing.values.symbolic import Symbolic
from canopy.tracing.values.traced import Traced, part_of


def watched(tracer: Tracer, function: Any, args: Any, call: Callable[[], Any]) -> Any:
    """What `call` gives, which applies `function` to the `args`."""
    given = [args[0], *leaves(args[2])] if function is operator.setitem else list(leaves(args))
    if not any(isinstance(x, Traced) and x.part_dtype == F32 for x in given):
        return call()
    wide = [(x.dtype, x.parts() if isinstance(x, Traced) else []) for x in filter(_widens, given)]
    result = call()
    made = args[0] if function is operator.setitem else result
    if wide and isinstance(made, Traced) and made.part_dtype == F64:
        # If one of them is a site's own, the result would have been a double anyway.
        refs = tuple(ref for _, parts in wide for ref in parts)
        tracer.promotions.append(Promotion(wide[0][0], refs, tuple(made.parts()), user_line()))
    return result


def _widens(value: Any) -> bool:
    if isinstance(value, Symbolic):
        is_typed = not (value.weak or isinstance(value, Case))
    else:
        is_typed = isinstance(value, np.ndarray | np.number) and value.dtype.kind in "iufc"
    return is_typed and part_of(np.result_type(value.dtype, F32)) == F64
