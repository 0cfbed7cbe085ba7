"""Notice the calls that would show what the graph's builder does to zeros.

It folds `0 * x` and `x + 0`, and gives a constant zero no sign. A task that makes such a call is
traced once more, by a strict builder.
"""

import cmath
import math
import operator
from typing import Any

import numpy as np

from canopy.tracing.tracer import Tracer
from canopy.tracing.values.lifting import leaves
from canopy.tracing.values.traced import Traced

_SEE_SIGNS = {np.arctan2, np.angle, np.copysign, np.signbit, math.atan2, math.copysign}
_SEE_SIGNS |= {cmath.phase, cmath.polar, cmath.sqrt, cmath.log, np.linalg.qr}
_POWERS = {np.power, operator.pow}
_CUT = {np.sqrt, np.log, *_POWERS}  # on complex numbers
_SEE_NANS = {np.isnan, np.isinf, np.isfinite, np.fmax, np.fmin, np.nan_to_num}
_SEE_NANS |= {getattr(x, name) for x in (math, cmath) for name in ("isnan", "isinf", "isfinite")}
_WATCHED = _SEE_SIGNS | _CUT | _SEE_NANS


def watch(tracer: Tracer, function: Any, args: Any) -> None:
    if function not in _WATCHED or (function in _CUT and not _meets_cut(function, args)):
        return
    varies = any(isinstance(x, Traced) and not x.is_constant() for x in leaves(args))
    if tracer.graph.has_dropped_a_factor or (varies and function not in _SEE_NANS):
        tracer.shows_zeros = True


def _meets_cut(function: Any, args: Any) -> bool:
    if function in _POWERS and len(args) > 1 and _kinds(args[1]) <= {*"biu"}:
        return False
    return "c" in _kinds(args)


def _kinds(value: Any) -> set[str]:
    return {np.dtype(getattr(x, "dtype", type(x))).kind for x in leaves(value)}
