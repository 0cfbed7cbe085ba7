import pickle
import re

import numpy as np
import pytest
import trio

import canopy
from canopy import collectives


@pytest.fixture
def names():
    job = canopy.Job(engine="actors")
    grid = job.grid((4, 6))
    fields = {"x": grid.field(), "v": grid.field(3), "m": grid.field((2, 2), complex)}
    fields |= {"n": grid.field(dtype=int), "twin": job.grid((4, 6)).field()}
    fields |= {"other": job.grid(5).field(), "foreign": canopy.Job().grid((4, 6)).field()}
    modules = {"np": np, "pickle": pickle, "collectives": collectives}
    return {"job": job, "grid": grid, "array": np.ones((4, 6)), **fields, **modules}


@pytest.mark.parametrize(
    ("wrong", "message", "right"),
    [
        ("x + twin", "one grid", "collectives.all_to_all(job, twin, x)"),
        ("x += other", "grid.map", ""),
        ("x.assign(twin)", "one grid", ""),
        ("np.vdot(x, foreign)", "two jobs", "np.vdot(x, grid.from_numpy(foreign.to_numpy()))"),
        ("x.assign(1, over=twin.grid.even)", "one grid", ""),
        ("v + m", "float64 of shape (3,) and y is complex128 of shape (2, 2)", ""),
        ("m @ v", "x @ y does not work", ""),
        ("x += v", "has shape (3,), but it must have shape ()", ""),
        ("v.assign(m[0])", "must have shape (3,)", ""),
        ("np.vdot(v, m)", "one shape", ""),
        ("np.vdot(x, array)", "from_numpy", "np.vdot(x, grid.from_numpy(array))"),
        ("x *= 1j", "is complex", "x *= abs(1j)"),
        ("n /= 2", "is real", ""),
        ("~x", "NumPy says", ""),
        ("(2 * v)[3]", "out of bounds", ""),
        ("(2 * v)[0.5]", "only integers", ""),
        ("(2 * v)[{0}]", "no index", ""),
        ("x * array", "x[None, None] * array", "x[None, None] * array, x * grid.from_numpy(array)"),
        ("x += array", "looks like a value for each", ""),
        ("x + [1, [2]]", "ragged", ""),
        ("array += x", "only into a field", ""),
        ("bool(x > 0)", "neither true nor false", "np.all(x > 0), np.any(x > 0)"),
        ("0 < x < 1", "neither true nor false", "(x > 0) & (x < 1)"),
        ("max(x, 2 * x)", "neither true nor false", "np.maximum(x, 2 * x)"),
        ("np.where(x == 0, 1, x)", "np.equal", "np.where(np.equal(x, 0), 1, x)"),
        (
            "x[x > 0] = 0",
            "no set of sites",
            "x.assign(np.where(x < 0, 0, x)); x[grid.subset(x < 0)]",
        ),
        ("x[n != 3] += 1", "np.equal", "x[grid.subset(~np.equal(n, 3))] += 1"),
        ("x[n == 3] = x", "np.equal", ""),
        ("(2 * x)[n == 3]", "np.equal", ""),
        ("np.where(True, x, -x)", "np.all(flag)", "np.where(np.all(True), x, -x).copy()"),
        ("np.ones((4, 6, 2, 2)) @ m", "looks like a value for each", ""),
        ("np.cross(np.ones((4, 6, 3)), v)", "looks like a value for each", ""),
        ("np.einsum(m, [0, 1], [1, 0])", "as text", 'np.einsum("ij->ji", m)'),
        ("(2 * v)[0] = x", "holds no values", "(2 * v).copy()[0] = x"),
        ("x.shift(1)", "offset of 2 ints", "x.shift(-grid.axes[0])"),
        ("x.shift((0.5, 0))", "offset of 2 ints", ""),
        ("x[grid.even].shift((0, 1))", "cannot be shifted", "x.shift((0, 1))[grid.even]"),
        ("x[grid.even] = x[grid.odd]", "one set", ""),
        ("x.assign(1, over=array > 0)", "grid.subset", "x.assign(1, over=grid.subset(array > 0))"),
        ("x.sum(axis=2)", "lattice axes", ""),
        ("x.sum(axis=grid.axes[0])", "numbers of lattice axes", ""),
        ("x.sum(axis=(0, -2))", "each once", ""),
        ("m.sum(axis=(2, 3))", "np.einsum", 'np.einsum("ij->", m)'),
        ("x.mean(0, over=grid.even)", "takes all axes", ""),
        ("np.sum(x, keepdims=True)", "only np.sum(x, axis)", ""),
        ("np.max(x, 0)", "only np.max(x)", ""),
        ("m.max()", "abs(x)", "abs(m).max()"),
        ("np.roll(x, 1)", "x.shift", ""),
        ("np.dot(v, v)", "np.vdot", "np.vdot(v, v), v @ v"),
        ("np.fft.fftn(x)", "canopy.fft", ""),
        ("np.std(x)", "to_numpy", "np.std(x.to_numpy())"),
        ("np.add.reduce(x)", "x.sum()", ""),
        ("np.add(x, x, dtype=complex)", "astype", ""),
        ("x.astype('nonsense')", "not a NumPy type", ""),
        ("x.astype(str)", "must be bool, integer, real or complex", ""),
        ("np.asarray(2 * x)", "not an array", ""),
        ("pickle.dumps(2 * x)", "cannot be pickled", ""),
    ],
)
def test_a_mistake_is_named_before_any_sweep_and_its_remedy_works(names, wrong, message, right):
    with pytest.raises(canopy.CanopyError, match=re.escape(message)):
        exec(wrong, names)
    assert names["job"].report().sweeps == 0
    exec(right, names)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x += 1", "A field was used as a value"),
        ("np.vdot(x, x)", "A field was used as a value"),
        ("x.shift(1)", "A field was used as a value"),
        ("x.copy()", "A field was used as a value"),
        ("await site.read(x) * x", "A field"),
        ("x.assign(x)", "Use site.write"),
        ("site.grid.coords", "use site.coords"),
        ("await site.read(doubled)", "an expression's .copy()"),
    ],
)
def test_a_task_has_no_field_algebra(job, line, message):
    x, names = job.grid(4).field(), {"np": np}
    exec(f"async def task(site, x, doubled):\n    {line}", names)
    with pytest.raises(canopy.CanopyError, match=re.escape(message)):
        job.sweep(names["task"], x, 2 * x)


async def test_in_a_trio_program_the_actors_need_a_thread():
    x = canopy.Job(engine="actors").grid(3).field()
    with pytest.raises(canopy.CanopyError, match="to_thread"):
        x += 1
    await trio.to_thread.run_sync(x.assign, x + 2)
    assert x.to_numpy().tolist() == [2, 2, 2]


def test_a_statement_that_fails_at_a_site_changes_nothing(job):
    matrices = np.array([np.eye(2), np.zeros((2, 2)), 2 * np.eye(2)])
    m = job.grid(3).from_numpy(matrices)
    with pytest.raises(np.linalg.LinAlgError) as caught:
        m.assign(np.linalg.inv(m))
    assert caught.value.__notes__ == ["in task x = linalg.inv(x), at site (1,)"]
    assert np.array_equal(m.to_numpy(), matrices)
