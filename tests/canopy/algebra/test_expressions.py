import gc
import inspect
import weakref

import numpy as np
import pytest
import scipy.special

import canopy
from tests.canopy.algebra import generated
from tests.canopy.common import model_figures, noise, numbered, shifted

GAMMA = np.array([[0, -1j], [1j, 0]])


def filled(grid, shape=(), dtype=float, seed=0):
    array = noise(grid.shape + shape, dtype, seed)
    return grid.from_numpy(array), array


def test_generated_expressions_equal_numpys(job):
    for seed in range(50):
        generated.check(job, seed)


def test_every_shift_brings_the_value_from_where_it_says(job):
    boundary = "open", "periodic"
    grid = job.grid((3, 4), boundary)
    x, array = numbered(grid, outside=-1)
    for step in np.ndindex(9, 3):
        step = np.subtract(step, (4, 1))
        assert np.array_equal(x.shift(step).to_numpy(), shifted(array, step, boundary, -1))


@pytest.mark.parametrize("steps", [(1, -1), (-2, 1), (1, 1, -3), (2, -1, 1)])
def test_shifts_that_pass_an_open_edge_lose_what_lies_there(job, steps):
    x, array = numbered(job.grid(6, "open"), outside=-1)
    for step in steps:
        x, array = x.shift(step), shifted(array, [step], ["open"], -1)
    assert x.to_numpy().tolist() == array.tolist()


def test_coordinates_are_an_expression(job):
    grid = job.grid((3, 4), ("open", "periodic"))
    x, y = grid.coords
    rows, columns = np.indices(grid.shape)
    assert np.array_equal((10 * x + y).to_numpy(), 10 * rows + columns)
    assert np.array_equal(
        (10 * x + y).shift((1, -1)).to_numpy(), 10 * rows + 10 + (columns - 1) % 4
    )
    assert np.array_equal((x == y).to_numpy(), rows == columns)


@pytest.mark.parametrize("symbol", "+ - * // % ** & | ^ << >> / @".split())  # noqa: SIM905
def test_each_operator_works_in_place(job, symbol):
    grid, dtype = job.grid(5), float if symbol in "/@" else int
    arrays = {name: noise((5, 2, 2), int, n).astype(dtype) % 3 + 1 for n, name in enumerate("xy")}
    fields = {name: grid.from_numpy(array) for name, array in arrays.items()}
    x = fields["x"]
    for names in arrays, fields:
        exec(f"x {symbol}= y + 1", names)
    assert fields["x"] is x
    np.testing.assert_allclose(x.to_numpy(), arrays["x"], rtol=1e-15)
    assert list(job.report().tasks) == [f"x {symbol}= y + a"]


def test_a_statement_sees_its_target_as_it_was(job):
    x, array = numbered(job.grid(7))
    x += x.shift(1)
    assert x.to_numpy().tolist() == (array + np.roll(array, -1)).tolist()


def test_parts_and_sets_change_in_one_sweep_each(job):
    grid = job.grid((4, 2))
    (x, a), (y, b) = filled(grid, (3,)), filled(grid, (3,), seed=1)
    even = np.indices(grid.shape).sum(axis=0) % 2 == 0
    x[0] += y[1]
    x[1:] *= 2
    x[2] = y[0]
    x[grid.even] -= y
    x[grid.odd] = 2 * x
    x += y[grid.odd]
    x[1].assign(7, over=grid.even)
    a[..., 0] += b[..., 1]
    a[..., 1:] *= 2
    a[..., 2] = b[..., 0]
    a[even] -= b[even]
    a[~even] = 2 * a[~even] + b[~even]
    a[even, 1] = 7
    np.testing.assert_allclose(x.to_numpy(), a, rtol=1e-15)
    assert job.report().sweeps == 7


def test_assign_takes_one_sites_value_or_all_of_them(job):
    grid = job.grid(4)
    x = grid.field((2, 2), complex)
    x.assign([[1, 2], [3, 4j]])
    assert x.to_numpy().tolist() == [[[1, 2], [3, 4j]]] * 4
    x.assign(np.eye(2), over=grid.odd)
    x.assign(whole := noise((4, 2, 2)), over=grid.subset(lambda n: n == 0))
    x[0, 0].assign(lambda n: 10 * n, over=grid.subset(lambda n: n == 2))
    expected = [whole[0], np.eye(2), [[20, 2], [3, 4j]], np.eye(2)]
    assert np.array_equal(x.to_numpy(), expected)


def test_an_array_or_a_scalar_is_still_copied_in_with_no_sweep(job):
    x = job.grid(4).field(4)
    x.assign(2)
    x.assign(np.eye(4))
    assert job.report().sweeps == 0


def test_an_expression_has_its_fields_later_values_and_its_arrays_first_ones(job):
    x, array = numbered(job.grid(3), (2,))
    weights = np.array([0.5, 3])
    expression = weights * x
    weights[:] = 0
    x += 1
    assert job.report().sweeps == 1
    assert np.array_equal(expression.to_numpy(), [0.5, 3] * (array + 1))


def test_a_copy_is_a_field_of_its_own(job):
    x, array = numbered(job.grid(3, "open"), (2,), np.float32, outside=5)
    copy, part, doubled = x.copy(), np.copy(x[1]), (2 * x).copy()
    x.assign(0)
    assert np.array_equal(copy.shift(1).to_numpy(), shifted(array, [1], ["open"], 5))
    assert np.array_equal(part.to_numpy(), array[:, 1])
    assert np.array_equal(doubled.shift(1).to_numpy(), shifted(2 * array, [1], ["open"], 0))
    assert doubled.dtype == np.float32
    assert np.ones_like(x, int).to_numpy().tolist() == [[1, 1]] * 3
    assert (np.zeros_like(1j * x).dtype, np.shape(x)) == (np.complex64, (2,))


def test_a_python_complex_times_a_double_is_still_numpys(job):
    x, array = numbered(job.grid(3))
    single = x.astype(np.complex64)
    for ours, theirs in [((2j * x).conj(), -2j * array), (1j / x * single, np.full(3, 1j))]:
        np.testing.assert_allclose(ours.to_numpy(), theirs, strict=True)


def test_a_ufunc_may_have_two_results_or_an_out(job):
    x, array = numbered(job.grid(5), dtype=int)
    quotient, rest = np.divmod(x, 3)
    assert np.add(10 * quotient, rest, out=x) is x
    assert x.to_numpy().tolist() == (array // 3 * 10 + array % 3).tolist()


def test_a_ufunc_that_does_not_compile_runs_on_the_actors():
    x, array = filled(canopy.Job().grid(5))
    assert np.array_equal(scipy.special.j0(x).to_numpy(), scipy.special.j0(array))


def test_two_ufuncs_of_one_name_stay_two():
    import numba

    x, array = numbered(canopy.Job().grid(3))
    double, triple = (numba.vectorize(["f8(f8)"])(lambda t: c * t).ufunc for c in (2, 3))  # noqa: B023
    assert np.array_equal((double(x) + triple(x)).to_numpy(), 5 * array)


def test_a_set_from_an_expression_keeps_its_sites(job):
    x, array = numbered(job.grid(6))
    large = x.grid.subset(x > 3)
    x[large] -= 5
    x[large] *= 2
    assert np.array_equal(x.to_numpy(), np.where(array > 3, 2 * (array - 5), array))


def test_long_and_much_shared_expressions_need_no_more_than_their_steps():
    x, array = numbered(canopy.Job(engine="actors").grid(2))
    long, inverse = x, 0.4
    for _ in range(1500):
        long = long + x
    for _ in range(60):
        inverse = inverse * (2 - x * inverse)
    assert np.array_equal(long.to_numpy(), 1501 * array)
    assert inverse.to_numpy() == pytest.approx(1 / array)


async def by_hand(site, out, psi, links, kappa):
    step = site.grid.axes[0]
    ahead, behind, link = await site.gather([psi, psi, links[1]], [step, -step, -step])
    hopped = GAMMA @ ahead @ await site.read(links[1]) + 1j * behind @ link.conj().T
    site.write(out, (await site.read(psi)) ** 2 - kappa * hopped)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"multithreading": False},
        {"coalescing": "modern"},
        {"predict": True},
        {"engine": "actors"},
    ],
    ids=str,
)
def test_a_statement_costs_what_the_task_does(settings):
    def run(is_statement):
        job = canopy.Job(**{"engine": "compiled", "nodes": (2, 1)} | settings)
        grid = job.grid((6, 3))
        out, psi, links = (filled(grid, s, complex)[0] for s in [(2, 2), (2, 2), (3, 2, 2)])
        if is_statement:
            step = grid.axes[0]
            behind = (1j * psi).shift(-step) @ links.shift(-step)[1].conj().T
            out.assign(psi**2 - 0.1 * (GAMMA @ psi.shift(step) @ links[1] + behind))
        else:
            job.sweep(by_hand, out, psi, links, 0.1)
        return model_figures(job)

    assert run(True) == run(False)


def test_a_value_that_is_used_twice_moves_once(job):
    x, _ = numbered(job.grid(8))
    x.assign((x.shift(1) * x.shift(1) + x.shift(2).shift(-1)).copy() + x.shift(1).shift(-1))
    assert job.report().remote_reads == 4


def test_other_numbers_offsets_and_fields_make_no_other_task(monkeypatch):
    from canopy.tracing import attempts

    traced, trace = [], attempts.trace
    monkeypatch.setattr(attempts, "trace", lambda *args: traced.append(1) or trace(*args))
    grid = canopy.Job(engine="compiled").grid(11)
    for n in range(1, 6):
        x, y = grid.field(2), grid.field(2)
        x += np.sin([[n, 1], [2, 3]]) @ y.shift(n) / n
    assert len(traced) <= 1


def test_the_report_names_each_statement(job):
    x, _ = filled(job.grid(8))
    y = x.copy()
    x -= 2.5 * (y - x.shift(1)) ** 2
    np.vdot(x, np.exp(y))
    x.assign(sum(y.shift(n) for n in range(1, 7)))
    line = inspect.currentframe().f_lineno - 1
    *short, long = job.report().tasks
    assert short == ["x = y", "x -= a * (y - x.shift(d)) ** 2", "vdot(x, exp(y))"]
    assert long == f"x = y.shift(d) + y.shif… (test_expressions.py:{line})"


def test_a_recording_shows_the_statements_source(job):
    recording = canopy.study.record(job)
    x, _ = numbered(job.grid(8))
    x += x.shift(1)
    (line,) = recording.to_dict()["lines"]
    assert "site.gather([x], [d])" in line["source"] and line["remote_reads"] == 4


def test_statements_join_a_wavefront_and_sums_are_numbers_there():
    def run(block):
        job = canopy.Job(engine="compiled")
        x, _ = filled(job.grid((512, 256)))
        y = x.copy()
        for _ in range(2):
            with block(job):
                x += 0.5 * y.shift((1, 0))
                y -= x
                sums = np.vdot(x, y), x.sum(axis=0)
                x *= 1 / sums[0]
        return sums, x.to_numpy(), model_figures(job)

    np.testing.assert_equal(run(canopy.Job.wavefront), run(lambda job: np.errstate()))


def test_a_prediction_takes_unknown_numbers():
    def run(predict):
        job = canopy.Job(nodes=4, predict=predict)
        x, _ = filled(job.grid((4, 6)), (2,), complex)
        y = x.copy()
        alpha = np.vdot(x, y) / np.linalg.norm(y)
        x += alpha * y.shift((1, 0))
        y -= x / abs(x).max()
        y.assign(x.sum() * np.sqrt(alpha.real))
        matrix = np.outer(x, y).mean()
        y.assign(
            matrix @ x + x @ matrix - np.linalg.solve(matrix, y) + np.einsum("ii,i", matrix, x)
        )
        x.assign(np.where(np.all(abs(alpha) > 0), matrix[0] - x, 2 * y))
        assert (np.conj(x) * alpha).sum(axis=0).shape == (6, 2)
        return model_figures(job)

    assert run(True) == run(False)


def test_fields_keep_their_identity():
    grid = canopy.Job().grid(2)
    x, y = grid.field(), grid.field()
    assert (x == x, x == y, x != y, x == 0, bool(x)) == (True, False, True, False, True)
    assert [x, y].index(y) == {x: 0, y: 1}[y] == 1


def test_another_class_may_define_what_a_field_does_with_it():
    class Operator:
        def __rmatmul__(self, field):
            return "mine"

    assert canopy.Job().grid(2).field() @ Operator() == "mine"


def test_a_field_outlives_the_name_of_its_job_and_no_statement_keeps_a_field():
    x, array = numbered(canopy.Job().grid(4))
    gc.collect()
    y = x.copy()
    x += y
    gone = weakref.ref(y)
    del y
    assert gone() is None
    assert np.array_equal(x.to_numpy(), 2 * array)
