"""Types, views and order in memory, where they matter at one site that no spot check sees."""

import math
import numbers
import operator

import numpy as np
import pytest

import canopy
from canopy.engines.compiled import spot_check
from tests.canopy.tracing.edges import function_of
from tests.canopy.tracing.harness import Cases, Run, without_source

FORTRAN = np.asfortranarray([[1.0, 2], [3, 4]])
TWICE = [FORTRAN, FORTRAN]
LEAST = -(2**63)


@pytest.fixture(autouse=True)
def unchecked(monkeypatch):
    monkeypatch.setattr(spot_check, "CHECKED_SITES", 0)


def at_one_site(function, unusual, usual, engine="compiled"):
    """`function(value, site)` there."""

    async def task(site, u, out):
        site.write(out, function(await site.read(u), site))

    run = Run(engine, np.array([usual] * 7 + [unusual]), np.zeros(8), grid=(8,))
    run.sweep(task)
    return run.arrays()[1][-1]


@pytest.mark.parametrize(
    ("text", "unusual", "expected"),
    [
        ("max(a, 0.1) * np.float32(3)", -1.0, np.float32(0.1) * np.float32(3)),
        ("(a if a > 0 else 2**53 + 1) % 2", -1.0, 1),
        ("(a if a > 0 else 100) + np.int8(100)", -1.0, -56),
        ("(a if a > 0 else True) + (a < 0)", -1.0, 1),
        ("isinstance(min(a, 3), int)", 9.0, 1),
        ("int(a) == 2.0**53", 2**53 + 1, 0),
        ("int(a) > float(a)", 2**53 + 1, 1),
        ("float(a) > int(a)", 2**63 - 1, 1),
        ("complex(a) != int(a)", 2**53 + 1, 1),
        ("a == 2.0**53", 2**53 + 1, 1),
        ("((1j * a) * np.float32(0.1)).imag", 3.0, np.float32(3) * np.float32(0.1)),
        ("math.floor(a) % 2", 2**53 + 1, math.floor(np.int64(2**53 + 1)) % 2),
    ],
)
def test_each_number_keeps_the_rules_of_its_type(text, unusual, expected):
    assert at_one_site(function_of(text), unusual, type(unusual)(2)) == expected


@pytest.mark.parametrize(
    ("text", "unusual", "error"),
    [
        ("1 / max(a, 0.0)", -1.0, ZeroDivisionError),
        ("7 % [a, 0][int(a < 0)]", -1.0, ZeroDivisionError),
        ("(1j / a).imag", 0.0, ZeroDivisionError),
        ("(a if a > 0 else 10.0) ** 400", -1.0, OverflowError),
        ("(a if a > 0 else 300) + np.int8(1)", -1.0, OverflowError),
        ("max(a, 0).item()", -1.0, AttributeError),
        ("(1 if a > 0 else 1.0) << 1", -1.0, TypeError),
        ("(1.0 if a > 0 else 1j) < 2", -1.0, TypeError),
        ("np.array([a], int)[0]", np.nan, ValueError),
        ("np.zeros(1, np.int8).fill(a) or 0", 300, OverflowError),
        ("np.copyto(np.zeros(1, int), 1 if a > 0 else 0.5) or 0", -1.0, TypeError),
    ],
)
def test_python_raises_where_it_would(text, unusual, error):
    with pytest.raises(error):
        at_one_site(function_of(text), unusual, type(unusual)(2))


@pytest.mark.parametrize("text", ["-int(a)", "abs(int(a))", "int(a) // -1"])
def test_the_least_int_has_a_negative(text):
    assert at_one_site(function_of(f"{text} / 4"), LEAST, 1, "auto") == 2.0**61


nines = Cases()  # each gives 9 where `v` is [1, -1]


@nines
def view_without_axes(v, site):
    first = v[0, ...]
    if v[1] < 0:
        v[0] = 9
    return first


@nines
def array_through_retry(v, site):
    same = site.retry(lambda: (site.random() < 0.5, v))
    if v[1] < 0:
        same[0] = 9
    return v[0]


@nines
def one_array_twice_from_a_trial(v, site):
    a, b = site.retry(lambda: (site.random() < 0.5, (site.random(2),) * 2))
    if v[1] < 0:
        a[0] = 9
    return b[0]


@nines
def order_of_a_constant(v, site):
    return 3 * FORTRAN.flatten("A")[1] if v[1] < 0 else 0.0


@nines
def order_of_a_sum(v, site):
    return 3 * (FORTRAN + 0 * v[0]).ravel("K")[1] if v[1] < 0 else 0.0


@nines
def order_of_one_arm(v, site):
    m = FORTRAN * v[0]
    return 3 * (m if v[1] < 0 else m.copy()).ravel("K")[1]


@nines
def reshape_that_must_copy(v, site):
    m = 9 * FORTRAN * v[0]
    if v[1] < 0:
        m.reshape(-1)[0] = 0
    return m[0, 0]


@nines
def first_power_is_the_matrix(v, site):
    m = np.diag(v)
    if v[1] < 0:
        np.linalg.matrix_power(m, 1)[0, 0] = 9
    return m[0, 0]


@nines
def same_array(v, site):
    return 9 * ((v if v[1] < 0 else v.copy()) is v)


@nines
def matched_by_class(v, site):
    match v if v[1] < 0 else None:
        case np.ndarray():
            return 9
    return 0


@nines
def matched_by_abstract_class(v, site):
    match v[0] if v[1] < 0 else None:
        case numbers.Real():
            return 9
    return 0


@nines
def one_constant_by_two_names(v, site):
    return 9 * (TWICE[0] is TWICE[1] and operator.is_(TWICE[0], FORTRAN)) if v[1] < 0 else 0


@pytest.mark.parametrize("prepare", [lambda f: f, without_source], ids=["source", "prompt"])
@pytest.mark.parametrize("function", nines)
def test_views_copies_and_order_are_numpys(function, prepare):
    assert at_one_site(prepare(function), [1.0, -1.0], [1.0, 1.0], "auto") == 9


@pytest.mark.parametrize("function", [view_without_axes, array_through_retry, order_of_a_sum])
def test_what_can_be_modelled_compiles(function):
    assert at_one_site(function, [1.0, -1.0], [1.0, 1.0]) == 9


def test_what_cannot_be_modelled_is_refused_with_a_way_out():
    with pytest.raises(canopy.CanopyError, match=r"Change a \.copy\(\)"):
        at_one_site(one_array_twice_from_a_trial, [1.0, -1.0], [1.0, 1.0])
