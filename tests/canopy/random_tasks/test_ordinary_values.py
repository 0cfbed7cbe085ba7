"""Randomly written tasks give the same values, draws and counts on both engines.

The IR's interpreter gives those values too.
"""

import math

import numpy as np
import pytest

import canopy
from canopy.lattice.handles import domain_of
from tests.canopy.random_tasks.grammar import Grammar
from tests.canopy.tracing.harness import Pair, sample

REALS, INTEGERS, VECTORS = ["a", "b", "c"], ["i", "j"], ["u", "w"]
PLACES = ["None", "(0, 1)", "(-1, 0)", "(2, -3)"]

# Every real stays of modest size and no function is steep, so that rounding stays rounding.
GRAMMAR = {
    "real": [
        *("({real} + {real})", "({real} - 0.3)", "(np.sin({real}) * {real})", "(-{real})"),
        *("({real} / (2 + np.cos({real})))", "np.exp(-abs({real}))", "math.atan({real})"),
        *("np.log(1 + {real} ** 2)", "math.sqrt(1 + abs({real}))", "float({real})"),
        *("max({real}, {real})", "np.minimum({real}, 0.6)", "np.tanh(0.1 * {integer})"),
        *("({real} if {truth} else {real})", "np.where({truth}, {real}, 0.25)[()]"),
        *("np.sin({vector} @ {vector}).real", "{vector}[{integer} % 3].real", "abs({complex})"),
        *("helper(site, {real})", "TABLE[{integer} % 12]", "[{real}, 0.5][{integer} & 1]"),
        "site.retry(lambda: trial(site, {real}))",
    ],
    "complex": ["np.exp(1j * {real})", "complex({real}, 0.5)", "({complex} * z / (1 + abs(z)))"],
    "integer": [
        *("({integer} + {integer})", "({integer} * 3 % 7)", "({integer} // 2)", "(-{integer})"),
        *("({integer} ^ 5)", "int({truth})", "min({integer}, 4)", "int({integer})"),
        *("({integer} if {truth} else 2)", "int(5 * site.random())", "({integer} and {integer})"),
    ],
    "truth": [
        *("({real} > 0.123)", "({integer} <= {integer})", "({integer} in (0, 2, 3))"),
        *("({truth} and {truth})", "({truth} or {truth})", "(not {truth})", "(-0.77 < b < 0.66)"),
    ],
    "vector": [
        *("({vector} + {vector})", "(np.cos({real}) * {vector})", "{vector}[::-1]"),
        *("np.array([{real}, 0, {real}])", "({vector} if {truth} else {vector})"),
        *("np.cross(np.sin({vector}), {vector})", "np.roll({vector}, 1)"),
    ],
}
ATOMS = {
    "real": [*REALS, *REALS, "alpha", "site.random()", "site.normal()", "0.7"],
    "complex": ["z"],
    "integer": [*INTEGERS, *INTEGERS, "site.coords[1]", "step", "1"],
    "truth": ["(a > 0.011)", "(i > j)", "(site.random() < 0.5)", "(step > 0)", "flag"],
    "vector": [*VECTORS, "site.random(3)"],
}
STATEMENTS = [
    *(f"{name} = {{real}}" for name in REALS),
    *(f"{name} = {{integer}} % 9" for name in INTEGERS),
    *("a += np.sin({real})", "a, b = b, a", "z = {complex}", "flag = {truth}"),
    *("u = {vector}", "w = np.sin({vector})", "u *= 0.5", "w[{integer} % 3] = {real}"),
    *("site.write(x, {real})", "site.add(x, {real})", "site.write(n, {integer} % 9)"),
    *("site.write(v, {vector})", "site.write(v[1], {real})", "site.write(f, {truth})"),
    *("b = await site.read(x, {place})", "j = await site.read(n, {place})"),
]
PRELUDE = """
TABLE = np.linspace(-1, 1, 12)
def helper(site, value):
    if value > 0.31:
        return value - site.random()
    return np.cos(value)
def trial(site, value):
    number = site.random()
    return number < 0.7, number * value
async def task(site, x, n, v, y, f, alpha, step):
    a, b, c = await site.gather(x, [None, (1, 0), (0, -1)])
    i, j = await site.gather(n, [None, (1, 1)])
    u, w = await site.read(v), np.ones(3, v.dtype)
    z, flag = await site.read(y), await site.read(f)
"""


class Author(Grammar):
    def __init__(self, seed):
        super().__init__(seed, GRAMMAR, {**ATOMS, "place": PLACES})

    def block(self, length, depth, exits):
        return [f"    {line}" for _ in range(length) for line in self.statement(depth, exits)]

    def statement(self, depth, exits):
        rng, kind = self.rng, self.rng.random()
        if depth == 0 or kind < 0.6:
            return [self.fill(rng.choice(STATEMENTS), 2)]
        if kind < 0.88:
            lines = [self.fill("if {truth}:", 1), *self.block(rng.randint(1, 2), depth - 1, exits)]
            lines += [self.fill(f"    {rng.choice(exits)}", 1)] * (rng.random() < 0.4)
            head = rng.choice([None, "else:", "elif {truth}:"])
        else:
            inner = [*exits, "break", "continue"]
            lines = ["for j in range(2):", *self.block(rng.randint(1, 3), depth - 1, inner)]
            head = rng.choice([None, None, "else:"])
        return lines + ([self.fill(head, 1), *self.block(1, depth - 1, exits)] if head else [])

    def source(self):
        exits = ["return {real}, {integer}, u", "return None"]
        lines = [*self.block(5, 2, exits), "    return a + b + abs(z) + flag, i + j, u - w"]
        return PRELUDE + "\n".join(lines) + "\n"


def check(seed, path=None):
    """With a `path` the task has a source file."""
    author = Author(seed)
    text, scope = author.source(), {"np": np, "math": math}
    real = author.rng.choice([np.float64, np.float64, np.float32])
    whole = author.rng.choice([np.int8, np.int32, np.int64])
    kinds = [(real, ()), (whole, ()), (real, (3,)), (np.result_type(real, 1j), ()), (bool, ())]
    shape = author.rng.choice([(4, 6), (3, 5), (1, 17)])
    if path is not None:
        path.write_text(text)
    exec(compile(text, path or "<prompt>", "exec"), scope)
    print(text)
    arrays = [sample(*kind, seed + n, shape) for n, kind in enumerate(kinds)]
    pair = Pair(*arrays, grid=shape, tolerance=2e-4 if real is np.float32 else 1e-10)
    for step in range(2):
        pair.sweep(scope["task"], 0.4 - step, step)
        assert pair.interpreted is not None


@pytest.mark.parametrize("seed", range(14))
def test_with_source(seed, tmp_path):
    check(seed, tmp_path / "task.py")


@pytest.mark.parametrize("seed", range(100, 106))
def test_without_source(seed):
    check(seed)


@pytest.mark.parametrize("width", [16, 32, 64])
@pytest.mark.parametrize("seed", range(200, 202))
def test_each_vector_width(width, seed, tmp_path, monkeypatch):
    monkeypatch.setenv("CANOPY_VECTOR_BYTES", str(width))
    assert domain_of(canopy.Job().grid((16, 16))).layout.lanes * 4 == width
    check(seed, tmp_path / "task.py")
