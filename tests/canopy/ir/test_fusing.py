"""A fused multiply-add changes last bits, but makes no NaN and flips no decision close by."""

import numpy as np
import pytest

from canopy.ir import fusing
from canopy.ir.builder import Builder
from canopy.ir.interpreter import State, interpret
from canopy.ir.operations import F64, Parameter
from canopy.ir.program import Program, Total
from canopy.ir.verifier import verify
from canopy.lattice.geometry import Geometry
from tests.canopy.tracing.harness import evaluate, sample

EXACT = [
    lambda a, b, c, ac: np.sqrt(a * a - b * b),
    lambda a, b, c, ac: np.sqrt(a * c - ac),
    lambda a, b, c, ac: np.sqrt((a * a - b * b) * c * 3 / a),
    lambda a, b, c, ac: np.sqrt(2.5 * (a * a - b * b) + (a - b)),
    lambda a, b, c, ac: np.log(abs(a * c - b * c)),
    lambda a, b, c, ac: np.sign(a * c - b * c),
    lambda a, b, c, ac: a * c - b * c > 0,
    lambda a, b, c, ac: np.floor(a * c - b * c),
    lambda a, b, c, ac: (1e30 * (a * c - ac)).astype(np.int64),
    lambda a, b, c, ac: bool(a * c - ac),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", EXACT)
def test_an_exact_zero_stays_one(function, dtype):
    a, c = (sample(dtype, seed=seed, grid=(100,)) for seed in (0, 1))
    ((computed, expected),) = evaluate([function], a, a, c, a * c)
    np.testing.assert_array_equal(computed, expected)


def test_sums_far_from_a_square_root_are_fused():
    graph = Builder()
    sums = [graph.emit(Parameter(F64, 0))]
    for n in range(1, 6):
        factor = graph.emit(Parameter(F64, n))
        sums.append(graph.add(F64, -graph.mul(F64, sums[-1], factor), factor))
    state = State(Geometry((1,), (True,)), np.arange(1), [], scalars=[0.5, 0.1, 0.2, 0.3, 0.4, 0.6])
    for root, expected in (sums[-1], sums[1:]), (graph.apply("sqrt", F64, sums[-1]), sums[1:-2]):
        before = Program(graph, totals=(Total(root, F64, "sum"),))
        verify(after := fusing.fused(before))
        assert [n for n, op in enumerate(after.graph.ops) if op.name == "fma"] == expected
        assert interpret(after, state).totals == interpret(before, state).totals
