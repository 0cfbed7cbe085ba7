"""Random expressions, each beside its value as NumPy gives it, site by site.

`python -m tests.canopy.algebra.generated COUNT` tries more than the test suite does.
"""

import random
import sys
from typing import Any, NamedTuple

import numpy as np

import canopy
from tests.canopy.common import noise, shifted

PAULI = np.array([[0, -1j], [1j, 0]], np.complex64)
GRIDS = [
    ((6,), ("periodic",)),
    ((3, 4), ("open", "periodic")),
    ((2, 4, 3), ("periodic", "open", "open")),
]
FORMS = [
    *(((), dtype) for dtype in ("bool", "int32", "float32", "float64", "complex128")),
    *(((2,), dtype) for dtype in ("int64", "float64", "complex64")),
    *(((2, 2), dtype) for dtype in ("float64", "complex128")),
]
CONSTANTS = [0, 3, -1, 0.75, 1j, -1j, 2 - 1j, True, np.float32(1.5), np.float64(-0.3), np.int8(2)]
CONSTANTS += [PAULI, np.eye(2), np.array([[0.3, -1.2], [0.7, 2.1]]), np.array([1.5, -2.5])]
# Where a small error of an operand would be a large one of the result, it is kept away from there.
UNARY = """
    -x; +x; ~x; abs(x); x.real; x.imag; x.conj(); np.conj(x); x.T; x.mT; (1 * x)**2
    (1 + abs(x))**-0.5
    np.exp(x / (1 + abs(x))); np.sqrt(1 + abs(x)); np.log(2 + abs(x)); np.sin(x.real / (1 + abs(x)))
    x[0]; x[..., 1]; x[::-1]; x[None]; x[[1, 0]]; np.trace(x); np.einsum("i...->...", x)
    x.astype(complex); x.astype(np.complex64); np.square(x); np.clip(x.real, -1, 2.5); np.ravel(x)
    np.linalg.det(x); np.linalg.matrix_power(x, 3); np.swapaxes(x, 0, -1); np.triu(x, k=1)
"""
BINARY = """
    x + y; x - y; x * y; x @ y; x / (1 + abs(y)); x * x - y * x; np.add(x, y); np.multiply(x, y)
    np.maximum(x.real, y.real); np.hypot(x.real, y.imag); np.stack([x, y]); np.outer(x, y)
    np.kron(x, y)
    np.where(x.real > y.real + 0.0123, x, y); x & y; x ^ y; x.real < y.real + 0.0123
"""
UNARY, BINARY = (
    [x.strip() for line in text.split("\n") for x in line.split(";") if x.strip()]
    for text in (UNARY, BINARY)
)


class Pair(NamedTuple):
    ours: Any
    array: Any  # None for a constant
    outside: Any
    text: str
    is_single: bool = False


class Generator:
    def __init__(self, job, seed):
        self.random = random.Random(seed)
        shape, self.boundary = self.random.choice(GRIDS)
        self.grid = job.grid(shape, self.boundary)
        self.made = [self.field(seed + n) for n in range(3)]

    def field(self, seed):
        shape, dtype = self.random.choice(FORMS)
        array, outside = noise(self.grid.shape + shape, dtype, seed), noise(shape, dtype, seed + 9)
        if array.dtype.kind == "i":
            array, outside = array % 3, outside % 3
        field = self.grid.from_numpy(array, outside)
        return Pair(
            field, array, outside[()], f"<{dtype}{shape}>", dtype in ("float32", "complex64")
        )

    def grow(self):
        """Add an expression of those so far, unless NumPy would refuse it."""
        choice, x = self.random.random(), self.random.choice(self.made[-3:])
        if choice < 0.25:
            step = tuple(self.random.randint(-2, 2) for _ in self.grid.shape)
            array = shifted(x.array, step, self.boundary, x.outside)
            text = f"{x.text}.shift({step})"
            self.made.append(x._replace(ours=x.ours.shift(step), array=array, text=text))
            return
        constant = self.random.choice(CONSTANTS)
        other = self.random.choice(
            [Pair(constant, None, constant, repr(constant)), *self.made[-4:]]
        )
        operands = [x, x] if choice < 0.5 else self.random.sample([x, other], 2)
        text = self.random.choice(UNARY if choice < 0.5 else BINARY)
        if (pair := self.applied(text, operands)) is not None:
            self.made.append(pair)

    def applied(self, text, operands):
        function = eval(f"lambda x, y: {text}", {"np": np})

        def at(site):
            """On arrays, even of no axes, which Python's own numbers take for nothing else."""
            values = (
                x.outside if site is None or x.array is None else x.array[site] for x in operands
            )
            pairs = zip(values, operands, strict=True)
            return function(*(v if x.array is None else np.asarray(v) for v, x in pairs))

        try:
            outside = at(None)
        except (TypeError, ValueError, IndexError, AttributeError):
            return None
        if np.size(outside) > 8 or np.asarray(outside).dtype == np.float16:
            return None
        values = list(map(at, np.ndindex(self.grid.shape)))
        array = np.reshape(values, self.grid.shape + np.shape(outside))
        try:
            ours = function(*(x.ours for x in operands))
        except canopy.CanopyError as error:
            if "looks like a value for each" in str(error):
                return None
            raise
        is_single = any(x.is_single for x in operands) or array.real.dtype == np.float32
        texts = ", ".join(x.text for x in operands)
        return Pair(ours, array, outside, f"({text})({texts})", is_single)


def check(job, seed):
    generator = Generator(job, seed)
    while len(generator.made) < 9:
        generator.grow()
    ours, array, _, text, is_single = generator.made[-1]
    grid, pick = generator.grid, generator.random
    scale = max(1, *(np.abs(x.array * 1.0).max() for x in generator.made))
    close = {
        "atol": scale * (1e-4 if is_single else 1e-12),
        "rtol": 0,
        "err_msg": f"{seed}: {text}",
    }
    assert (ours.shape, ours.dtype) == (array.shape[grid.ndim :], array.dtype), close["err_msg"]
    mask = np.ones(grid.shape, bool)
    if pick.random() < 0.4:
        mask = noise(grid.shape, bool, seed)
        ours = ours[grid.subset(mask)]
    array = array * mask.reshape(mask.shape + (1,) * len(ours.shape))
    if pick.random() < 0.6:
        np.testing.assert_allclose(ours.to_numpy() * 1.0, array * 1.0, **close)
    else:
        axes = tuple(mu for mu in range(grid.ndim) if pick.random() < 0.6)
        np.testing.assert_allclose(ours.sum(axis=axes), array.sum(axis=axes), **close)


if __name__ == "__main__":
    for seed in range(int(sys.argv[1])):
        for engine in "actors", "compiled":
            try:
                check(canopy.Job(engine=engine, nodes=1 + seed % 4), seed)
            except Exception as error:
                print(seed, engine, error)
