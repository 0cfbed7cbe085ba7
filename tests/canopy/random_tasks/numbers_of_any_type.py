"""Tasks that mix Python's numbers with NumPy's, and may raise or write to one place.

Only the last step can round, or meet a zero's sign. So the engines must agree bit for bit.
"""

import math

import numpy as np

from tests.canopy.random_tasks.grammar import Grammar, listed
from tests.canopy.random_tasks.trial import SITES, Trial, indented, with_one_unusual

NUMBERS = """
({number} + {number}); ({number} - {number}); (-{number}); (+{number}); abs({number})
({number} * 2); (0.5 * {number}); ({number} * np.float32(2)); (np.int8(2) * {number})
(1.0 / abs({number})); ({number} / 4); ({number} // {divisor}); ({number} % {divisor})
max({number}, {number}); min({number}, {number}); max({number}, 0.0); min({number}, 1)
({number} if {truth} else {number}); ({number} if {truth} else {constant})
({number} or {number}); ({number} and {number}); [{number}, {number}][bool({truth})]
({constant}, {number}, {constant})[k % 3]; dict(enumerate([{number}, {constant}]))[k % 2]
float({number}); int({number}); round({number}); math.floor({number}); math.trunc({number})
np.float32({number}); np.float64({number}); np.abs({number}); np.maximum({number}, {constant})
np.where({truth}, {number}, {number})[()]; np.array([{number}, {number}])[k % 2]; {truth}
({number}).item(); ({number}).real; sum([{number}, {number}]); either({truth}, {number})
site.retry(lambda: (site.random() < 0.7, {number})); stored({number}, np.{whole})
(int({number}) >> 1); (~{integer}); ({integer} & {integer}); ({integer} << 2); ({integer} ** 2)
({integer} * Kind.PAIR); np.array([{number}, {number}, {number}, {number}, {number}])[k % 5]
TABLE.get({number}, 0); np.searchsorted([0, 2.5], {number})
complex({number}).real; (1j + {number}).real; (complex(x, y) - {number}).real
"""
TRUTHS = """
({number} < {number}); ({number} <= {number}); ({number} == {number}); ({number} != {constant})
({constant} > {number}); (int(n) == {number}); ({number} >= int(n)); (not {number})
({truth} and {truth}); ({truth} or {truth}); ({truth} is True); ({number} in (0, 2.5, {number}))
isinstance({number}, float); isinstance({number}, int); (type({number}) is {type})
hasattr({number}, "dtype"); (complex(y) == {number}); (0 < {number} < 3)
"""
STATEMENTS = """
p = {number}; q = {number}; p += {number}; q -= {number}; p, q = q, p
if {truth}:↵    p = {number}; if {truth}:↵    q = {constant}↵else:↵    p = {number}
for m in range(2):↵    if {truth}:↵        p = {constant}↵        break↵    p = p + m
"""
FAULTS = """
if {truth}:↵    raise KeyError("mine"); assert {truth} or {truth}, "mine"; p = (1, 2)[int({number})]
site.write(out, 1.0, at=0); if {truth}:↵    site.write(out[1], 2.0, at=k)
"""
LAST_STEPS = """
{number}; p; p + 0.1; p + np.float32(0.1); 1.0 / abs(p); (1j + p).real + np.float32(0.1); p % 7
KINDS.index(type(p)); KINDS.index(type(p + q)); KINDS.index(type(1j * p)); p < q; p == q
"""
RULES = {"number": listed(NUMBERS), "truth": listed(TRUTHS)}
ATOMS = {
    "constant": listed("0; 1; -1; 3; 300; 0.0; 2.5; -0.5; True; 2.0**53; 2.0**63; np.float32(1.5)"),
    "divisor": listed("2; -1; 0.5; int(k); float(y); k; np.float32(2)"),
    "integer": listed("int(n); int(k); k; n; bool(k); site.coords[0]"),
    "number": listed("x; y; h; n; k; p; q; p; q; float(x); int(n); site.coords[0]; 1; 0.5"),
    "truth": listed("(x < 0); (x > y); (h >= 2); (n > 4); (k == 0); (float(y) > 1)"),
    "type": listed("float; int; bool; np.float64; np.float32"),
    "whole": listed("int8; uint8; int32; int64"),
}
HEAD = """
import enum
Kind = enum.IntEnum("Kind", "ONE PAIR")
TABLE = {0.5: 1, 3: 2.5, 2.0**53: True}
KINDS = [bool, int, float, complex, *(np.dtype(x).type for x in "?bBhiIlLefdFD")]
def either(flag, value):
    if flag:
        return 0
    return value
def stored(value, dtype):
    array = np.zeros(1, dtype)
    array[0] = value
    return array[0]
async def task(site, doubles, single, long, byte, out):
    (x, y), h, n, k = await site.gather([doubles, single, long, byte])
    p, q = x, 1
"""
FIELDS = [  # the type, the usual values, and the unusual ones
    ("f8", [0.5, 1, 2.25, 3], [0, -1, -2.5, 300, 2.0**53, -(2.0**63), 1e300, math.inf, math.nan]),
    ("f4", [0.25, 1, 2, 3.5], [0, -1, 2.0**24, 1e30, -math.inf, math.nan]),
    ("i8", [1, 2, 5, 12], [0, -1, 2**24 + 1, 2**53 + 1, 2**62, 2**63 - 1, -(2**63)]),
    ("i1", [1, 2, 3, 4], [0, -1, 127, -128]),
]


def write(seed):
    grammar = Grammar(seed, RULES, ATOMS)
    rng, site = grammar.rng, seed % SITES
    x, y, *others = (
        with_one_unusual(rng, usual, rng.choice(unusual + usual), site, dtype)
        for dtype, usual, unusual in (FIELDS[0], *FIELDS)
    )
    lines = [grammar.fill(rng.choice(listed(STATEMENTS)), 2) for _ in range(rng.randint(1, 2))]
    if rng.random() < 0.1:
        lines += [grammar.fill(fault, 1) for fault in rng.sample(listed(FAULTS), 2)]
    lines += [f"site.write(out[0], {grammar.fill(rng.choice(listed(LAST_STEPS)), 2)})"]
    lines += ["site.write(out[1], q)"]
    arrays = [np.column_stack([x, y]), *others, np.zeros((SITES, 2))]
    return Trial(HEAD + indented(lines), arrays)
