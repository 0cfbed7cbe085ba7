"""Every function that compiles, at the edges of both precisions, against the function itself."""

import builtins
import cmath
import math
import re

import numpy as np
import pytest

from canopy.base import disk_cache
from canopy.tracing.rules import composites, python_math, zeros
from canopy.tracing.rules.complex_ufuncs import COMPLEX
from canopy.tracing.rules.real_ufuncs import REAL
from tests.canopy.backends.test_arithmetic import has_loop
from tests.canopy.tracing import edges
from tests.canopy.tracing.test_numpy import expressions

ULPS = 4
SHARE = 7  # one in so many sites, for NumPy's slow functions

# A part of a complex product may be far smaller than the rounding errors of its terms.
CANCELS = re.compile(r"\*|multiply|square|prod|1 / \(?np|cmath.log")
TIES = re.compile(r"max|min|clip|sort|ptp|\*\* b|power")

OPERATORS = """
a + b; a - b; a * b; a / b; a ** b; -a; abs(a); 1 / a; a / 3; 0 - a; 1 - a; 2 ** a; 10.0 ** a
a ** 0; a ** 1; a ** 2; a ** 3; a ** -1; a ** -2; a ** 0.5; a ** -0.5; a ** 1.5; a ** 70
"""
REAL_OPERATORS = "a // b; a % b; a // 0.1; divmod(a, 1); a ** 6; a ** -5; a ** 23; a ** -64"
COMPLEX_OPERATORS = "a / 1j; a / (2 + 1j); a / b.real; a.real / b; a ** b.real; a ** 1j"
OF_ARRAYS = """
np.array([a, b]) ** 0.5; np.array([a, b]) ** b; np.array([a, b]) / b"""
# Each passes through an infinity, or would in another order.
THROUGH_INFINITY = """
1 / (np.exp(a) + 1); 1 / np.cosh(a); np.exp(-abs(a) / abs(b).clip(max=0)); 1 / abs(a / b)
"""
COMPOSITES = """
np.round(a); np.round(a, 2); np.around(a, -1); np.angle(a); np.angle(a, deg=True); np.isclose(a, b)
np.allclose(a, b); np.array_equal(a, b); np.isin(a, [b, 1]); np.diff([a, b]); np.average([a, b])
np.select([a == b], [a], b); np.polyval([2, 0], a); np.linalg.norm([a, b]); np.mean([a, b])
np.linalg.norm([a, b], 1); np.linalg.norm([a, b], np.inf); np.sum([a, b]); np.prod([a, b])
"""
REAL_COMPOSITES = """
np.clip(a, -1, b); np.searchsorted([-1, 0, np.inf], a); np.nan_to_num(a); np.sinc(a); np.ptp([a, b])
np.divmod(a, b); np.std([a, b]); np.var([a, b]); np.median([a, b, a]); np.sort([a, b])
np.argmax([a, b]); np.argmin([a, b]); np.bincount([int(a > b)], minlength=2)
"""
# Those of `math` and `cmath` that do not take just `(a)`.
CALLS = """
math.atan2(a, b); math.pow(a, b); math.pow(a, 3); math.pow(a, 0.5); math.pow(a, -2); math.fmod(a, b)
math.copysign(a, b); math.log(a); math.log(a, b); math.log(a, 10); math.log(8, b); math.hypot(a)
math.hypot(a, b); math.hypot(a, b, 12); math.dist((a, b, a), (0, 0, 0)); math.isclose(a, b)
math.isclose(a, 1, abs_tol=b); math.isclose(a, 2, rel_tol=b); cmath.rect(a, b); complex(a, b)
"""


def calls(table, dtype):
    ufuncs = (x for x in table if isinstance(x, np.ufunc) and has_loop(x, dtype))
    return [f"np.{x.__name__}({', '.join('ab'[: x.nin])})" for x in ufuncs]


def python_calls(module):
    names = (x.__name__ for x in python_math.RULES if x in vars(module).values())
    names = [f"{module.__name__}.{name}(".removeprefix("builtins.") for name in names]
    return [f"{name}a)" for name in names if name not in expressions_named(CALLS)]


def expressions_named(text):
    return {x[: x.index("(") + 1] for x in expressions(text)}


def of_python_numbers(text):
    return f"(lambda a, b: {text})(a.item(), b.item())"


class Expected:
    """What an expression gives in Python, and how compiled code may be at fault."""

    def __init__(self, text, a, b):
        self.text, self.function, self.a, self.b = text, edges.function_of(text), a, b
        values, self.raises = edges.in_python(self.function, a, b)
        is_small = self.at_sites(abs(values + 0j) < 1e18, np.all)
        self.is_usual = self.is_moderate() & ~self.raises & is_small
        if values.dtype.kind == "c" and a.dtype.kind == "f" and "**" in text:
            self.is_usual &= a >= 0  # Python's root of -1 is complex
            values = values.real
        self.values = (
            np.where(abs(values) < 2**63, values, 0).astype(int)
            if values.dtype == object
            else values
        )
        self.wanted = ~self.raises  # the sites at which compiled code must give the value

    def wrong_failures(self):
        """A program must fail wherever Python raises, and nowhere that all is ordinary."""
        if ".item()" not in self.text:
            return []
        fails = edges.failures(self.function, self.a, self.b)
        self.wanted = ~fails
        missed = self.report("does not raise", self.raises & ~fails)
        return missed + self.report("fails", fails & self.is_usual)

    def missed_by(self, ours, with_signs):
        a, b, theirs = self.a, self.b, self.values
        wrong = edges.differs(ours, theirs, ULPS, by_parts=not CANCELS.search(self.text))
        wrong = self.at_sites(wrong) | (
            self.at_sites(is_whole(theirs) & (ours != theirs)) & is_whole(a) & is_whole(b)
        )
        if with_signs and theirs.dtype.kind in "fc":
            signs = [np.signbit(x(ours)) != np.signbit(x(theirs)) for x in (np.real, np.imag)]
            # NumPy's own code varies in the larger of two zeros, and in this root.
            varies = (a.dtype.kind == "f") & (a == 0) & ((b == 0) | (b == 0.5))
            varies &= bool(TIES.search(self.text))
            flipped = self.at_sites((ours == theirs) & np.any(signs, axis=0))
            wrong |= flipped & self.is_moderate() & ~varies
        return self.report("differs", wrong & self.wanted, ours, theirs)

    def is_moderate(self):
        parts = np.abs([self.a.real, self.a.imag, self.b.real, self.b.imag])
        return np.all((parts == 0) | ((parts > 1e-9) & (parts < 1e9)), axis=0)

    def at_sites(self, flags, join=np.any):
        return join(np.reshape(flags, (len(self.a), -1)).astype(bool), axis=1)

    def report(self, what, wrong, *columns):
        rows = [[x[n].tolist() for x in (self.a, self.b, *columns)] for n in np.flatnonzero(wrong)]
        return [f"{self.text} {what} at {len(rows)} sites: {rows[:3]}"] if rows else []


def is_whole(values):
    return (values == np.rint(values + 0j)) & (abs(values + 0j) < 5000)


def assert_agree(texts, a, b, monkeypatch):
    """With each kind of builder. Only a strict one keeps the signs of zeros."""
    monkeypatch.setattr(disk_cache, "software", lambda: None)  # no trace is to be stored
    with np.errstate(all="ignore"):
        cases = [Expected(text, a, b) for text in texts]
        faults = []
        for strict in False, True:
            monkeypatch.setattr(
                zeros, "watch", lambda tracer, *_, x=strict: setattr(tracer, "shows_zeros", x)
            )
            faults += [fault for case in cases for fault in case.wrong_failures()]
            columns = (
                [getattr(x, name) for x in cases] for name in ("function", "values", "wanted")
            )
            for case, values in zip(cases, edges.compiled(a, b, *columns), strict=True):
                faults += case.missed_by(values, with_signs=strict)
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
def test_ufuncs_and_operators(dtype, monkeypatch):
    table, more = (REAL, REAL_OPERATORS) if dtype[0] == "f" else (COMPLEX, COMPLEX_OPERATORS)
    texts = calls(table, dtype) + expressions(OPERATORS + more + OF_ARRAYS + THROUGH_INFINITY)
    assert_agree(texts, *edges.edges(dtype), monkeypatch)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
def test_composites(dtype, monkeypatch):
    texts = expressions(COMPOSITES) + expressions(REAL_COMPOSITES) * (dtype[0] == "f")
    assert_agree(texts, *(x[::SHARE] for x in edges.edges(dtype)), monkeypatch)


def test_every_composite_has_its_edges_tried():
    tried = re.findall(r"np\.(\w+)\(", COMPOSITES + REAL_COMPOSITES)
    assert {x.__name__ for x in composites.RULES} <= {*tried}


@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_pythons_functions(dtype, monkeypatch):
    if dtype == "f8":
        texts = python_calls(math) + python_calls(builtins) + expressions(CALLS + REAL_OPERATORS)
    else:
        texts = python_calls(cmath) + expressions(COMPLEX_OPERATORS) + ["complex(a, b)"]
    texts = list(map(of_python_numbers, texts + expressions(OPERATORS)))
    assert_agree(texts, *edges.edges(dtype), monkeypatch)
