"""Tasks that call one function, on ordinary values and at one site on an edge of floating point."""

import cmath
import functools
import math
import random

import numpy as np

from canopy.tracing.rules.complex_ufuncs import COMPLEX
from canopy.tracing.rules.real_ufuncs import REAL
from tests.canopy.random_tasks.trial import SITES, Trial, with_one_unusual
from tests.canopy.tracing import edges, test_edges
from tests.canopy.tracing.test_numpy import expressions

ULPS = 8
TASK = """
async def task(site, first, second, out):
    a, b = await site.gather([first, second])
    site.write(out, {})
"""
WHOLE_LOGARITHMS = ["int(math.log(a, b))", "math.floor(math.log(a, 10))", "int(math.log2(a))"]


def write(seed):
    rng = random.Random(seed)
    dtype = np.dtype(rng.choice(["f4", "f8", "c8", "c16"]))
    text = rng.choice(_calls(dtype))
    usual = [1.5, 2, 3] if "acosh" in text else [0.25, 0.5, 0.75]
    a, b = (with_one_unusual(rng, usual, _unusual(rng, dtype), seed % SITES, dtype) for _ in "ab")
    if text in WHOLE_LOGARITHMS:
        base = rng.choice([2, 3, 5, 10])
        a[seed % SITES], b[seed % SITES] = base ** rng.randint(1, 15), base
    with np.errstate(all="ignore"):
        out = np.zeros_like([edges.function_of(text)(*[dtype.type(usual[0])] * 2)] * SITES)
    return Trial(TASK.format(text), [a, b, out], _is_close)


@functools.cache
def _calls(dtype):
    is_real = dtype.kind == "f"
    operators = test_edges.REAL_OPERATORS if is_real else test_edges.COMPLEX_OPERATORS
    operators = expressions(test_edges.OPERATORS + operators)
    pythons = test_edges.python_calls(math if is_real else cmath) + operators
    pythons += expressions(test_edges.CALLS) * is_real
    return [
        *test_edges.calls(REAL if is_real else COMPLEX, dtype),
        *operators,
        *expressions(test_edges.THROUGH_INFINITY),
        *map(test_edges.of_python_numbers, pythons),
        *WHOLE_LOGARITHMS * is_real,
    ]


def _unusual(rng, dtype):
    if dtype.kind == "c":
        return complex(*(_unusual(rng, np.finfo(dtype).dtype) for _ in range(2)))
    return rng.choice(edges.reals(dtype))


def _is_close(ours, theirs):
    return not edges.differs(ours, theirs, ULPS, by_parts=False).any()
