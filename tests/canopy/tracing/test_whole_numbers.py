"""Flat indices, and powers of Python's ints, give the actors' values, types and errors."""

import numpy as np
import pytest

from tests.canopy.tracing.harness import SHAPE, Pair, Run, evaluate, sample


def test_flat_indices_in_every_mode_and_order():
    functions = [
        lambda a: np.ravel_multi_index(a, (4, 3, 5), mode="wrap"),
        lambda a: np.ravel_multi_index((a[0], 2, a[2]), [4, 3, 5], "clip", "F"),
        lambda a: np.ravel_multi_index((a, a[:, None] > 0), (7, 2), mode=("wrap", "raise")),
        lambda a: np.ravel_multi_index([abs(a[0]).astype("u1")], 10),
        lambda a: np.array(np.unravel_index(a + 9, (2, 5, 2))),
        lambda a: np.unravel_index(int(a[0]) + 9, (4, 5), order="F")[1],
        lambda a: np.unravel_index(np.argmax(np.outer(a, a[:2])), (3, 2))[0],
    ]
    for computed, expected in evaluate(functions, sample("i4", (3,), grid=(40,))):
        np.testing.assert_array_equal(computed, expected)


def test_a_sites_own_index_cannot_fail():
    async def task(site, x):
        index = np.ravel_multi_index(site.coords, site.grid.shape)
        site.write(x, await site.read(x, at=np.unravel_index(index, SHAPE, order="F")) + index)

    pair = Pair(sample(int))
    pair.sweep(task)
    assert "fails" not in pair.compiled.job.graph(task, *pair.compiled.fields)


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x, y: np.ravel_multi_index((x, y), (4, 5)), ValueError),
        (lambda x, y: np.ravel_multi_index((x - 1, y), SHAPE), ValueError),
        (lambda x, y: np.ravel_multi_index((x, y), (4, 6, 2)), ValueError),
        (lambda x, y: np.ravel_multi_index((x, y), SHAPE, mode="reflect"), ValueError),
        (lambda x, y: np.ravel_multi_index((x / 2, y), SHAPE), TypeError),
        (lambda x, y: np.unravel_index(x * y, (3, 5)), ValueError),
        (lambda x, y: np.unravel_index(x - y, SHAPE), ValueError),
        (lambda x, y: np.unravel_index(x, SHAPE, order="K"), ValueError),
        (lambda x, y: x ** (y - 1), ZeroDivisionError),
        (lambda x, y: (-1) ** (x - y) << 1, TypeError),
    ],
)
def test_the_error_is_the_actors(function, error):
    async def task(site):
        function(*site.coords)

    with pytest.raises(error):
        Run("compiled").sweep(task)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: (-1) ** (x - y),
        lambda x, y: 2 ** (x - y) + pow(-3, y - x),
        lambda x, y: (x - 5) ** (2 - y) // 2,
        lambda x, y: (y + 1) ** (-1 - x),
        lambda x, y: x ** (x * (2 - y)),
        lambda x, y: 10 ** (-40 * y + x),
    ],
)
def test_a_power_of_ints_is_a_float_where_the_exponent_is_negative(function):
    async def task(site, value, is_int):
        power = function(*site.coords)
        site.write(value, power)
        site.write(is_int, isinstance(power, int))

    pair = Pair(sample(), sample(bool))
    pair.sweep(task)
    np.testing.assert_array_equal(pair.compiled.arrays()[0], pair.actors.arrays()[0])


def test_a_power_still_serves_where_only_an_int_will_do():
    async def task(site, level):
        step = 2 ** int(await site.read(level))
        site.write(level, step + await site.read(level, at=(site.coords[0] + step, 0)))

    Pair(abs(sample(int))).sweep(task)


@pytest.mark.parametrize(
    "power", [lambda n: 2**n, lambda n: 1 + 3**n if n else 0, lambda n: np.array([2**n, 1])]
)
def test_a_returned_power_is_an_int_beside_a_phase_of_either_sign(power):
    async def task(site, counts, phases):
        site.write(phases, (-1) ** (site.coords[0] - site.coords[1]))
        return power(int(await site.read(counts)))

    total = Pair(abs(sample(int)), sample()).sweep(task)
    assert np.asarray(total).dtype == int


def test_a_power_of_either_sign_compiles_in_a_result_that_is_a_float_anyway():
    async def task(site, x):
        return (-1) ** (site.coords[0] - site.coords[1]) * max(float(await site.read(x)), 0)

    Pair(sample()).sweep(task)
