"""Each predictable slip gives one clear error, whichever engine meets it."""

import gc
import math
import warnings

import numpy as np
import pytest
import trio

import canopy
from canopy import CanopyError
from tests.canopy.common import copy, numbered, value

pytestmark = pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")


@pytest.fixture(scope="module", autouse=True)
def no_coroutines_left_for_later_tests():
    yield
    with warnings.catch_warnings(action="ignore"):
        gc.collect()


@pytest.fixture(params=["actors", "compiled", "auto"])
def job(request):
    return canopy.Job(engine=request.param, nodes=2)


def refusal(job, *args, **kwargs):
    with pytest.raises(CanopyError) as caught:
        job.sweep(*args, **kwargs)
    assert "does not compile" not in str(caught.value)
    assert job.report().sweeps == 0
    return str(caught.value)


async def do(site, u, slip):
    return slip(site, u)


@pytest.mark.parametrize(
    "slip",
    [
        lambda site, u: site.read(u),
        lambda site, u: (1, site.read(u)),
        lambda site, u: [site.read(u), None][1],
        lambda site, u: site.read(u) + 1,
        lambda site, u: 2.0 * site.read(u, (1,)),
        lambda site, u: np.ones(2) @ site.read(u),
        lambda site, u: -site.read(u),
        lambda site, u: site.read(u) > 0,
        lambda site, u: 1 / (site.read(u) == 1),
        lambda site, u: 1 if site.read(u) else 0,
        lambda site, u: site.read(u)[0],
        lambda site, u: site.read(u).real,
        lambda site, u: f"{site.read(u):.2f}",
        lambda site, u: np.sqrt(site.read(u)),
        lambda site, u: math.sqrt(site.read(u)),
        lambda site, u: site.write(u, site.read(u)),
        lambda site, u: site.write(u, [site.read(u[0]), 1]),
        lambda site, u: site.write(u, 1, at=site.read(u)),
        lambda site, u: site.gather(u, site.grid.neighbors).sum(),
        lambda site, u: sum(site.gather(u, site.grid.neighbors)),
        lambda site, u: len(site.gather(u, site.grid.neighbors)),
        lambda site, u: value(site, u),
        lambda site, u: value(site, u) * 2,
        lambda site, u: np.sqrt(value(site, u)),
        lambda site, u: site.write(u, value(site, u)),
        lambda site, u: site.write(u, [value(site, u[0]), 1]),
        lambda site, u: site.write(u, np.ones(2) * value(site, u)),
        lambda site, u: [copy(site, u, u), None][1],
    ],
)
def test_a_forgotten_await(job, slip):
    assert "not awaited" in refusal(job, do, job.grid(4).field(2), slip)


@pytest.mark.parametrize("engine", ["actors", "auto"])
def test_a_helper_that_is_never_awaited_in_a_task_that_does_not_trace(engine):
    async def forgetful(site, u, log):
        log.append(1)
        copy(site, u, u, (1,))

    job = canopy.Job(engine=engine)
    assert "not awaited" in refusal(job, forgetful, job.grid(4).field(), [])


def test_a_helper_that_reads_nothing_is_not_called_a_read(job):
    async def helper(site):
        return 1

    message = refusal(job, do, job.grid(4).field(), lambda site, u: helper(site))
    assert "await helper(site)" in message


@pytest.mark.parametrize("dtype", [float, np.int8, np.dtype("f4")])
def test_a_type_in_place_of_a_field_s_shape(dtype):
    with pytest.raises(CanopyError, match=r"grid.field\(dtype="):
        canopy.Job().grid(4).field(dtype)


def test_other_warnings_and_older_coroutines_are_no_slip():
    async def tidy(site, log):
        log.append(gc.collect())
        warnings.warn("mind the gap", stacklevel=1)

    job, cycle = canopy.Job(), [value(None, None)]
    grid = job.grid(1)
    with pytest.warns(UserWarning, match="mind the gap"):
        job.sweep(tidy, [], over=grid)
        cycle.append(cycle)
        del cycle
        job.sweep(tidy, [], over=grid)


@pytest.mark.parametrize("call", [lambda site, u: site.write(u, 1), lambda site, u: site.random()])
def test_one_await_too_many(job, call):
    async def eager(site, u):
        await call(site, u)

    assert "right:  site.write" in refusal(job, eager, job.grid(4).field())


def test_one_read_awaited_twice(job):
    async def twice(site, u):
        read = site.read(u)
        return await read + await read

    assert "twice" in refusal(job, twice, job.grid(4).field())


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda site, u: site.write(u, np.ones(3)), "shape (3,), but it must have shape (2,)"),
        (lambda site, u: site.write(u, np.ones(1)), "shape (1,)"),
        (lambda site, u: site.add(u[0], [1, 2]), "site.add has shape (2,)"),
        (lambda site, u: site.write(u, [1, [2, 3]]), "ragged"),
        (lambda site, u: site.write(u, 1.0), "real (float64), but the field is integer"),
        (lambda site, u: site.add(u, site.random()), "but the field is integer"),
        (lambda site, u: site.write(u, 1j), "is complex"),
        (lambda site, u: site.write(u, None), "not NoneType"),
        (lambda site, u: site.write(u, u), "A field is not an array"),
        (lambda site, u: site.write(1, u), "needs a field first"),
        (lambda site, u: 2 * u, "A field was used as a value"),
        (lambda site, u: u[5], "does not fit"),
        (lambda site, u: u.assign(0), "Use site.write"),
        (lambda site, u: "done", "return value must be"),
        (lambda site, u: site.read(u, site.coords), "at=site.coords"),
        (lambda site, u: site.read(u, site.coords + site.grid.axes[0]), "at=site.coords"),
        (lambda site, u: site.read(u, site.grid.axes[0] + site.coords), "at=site.coords"),
        (lambda site, u: site.gather(u, [site.coords]), "at=site.coords"),
        (lambda site, u: site.write(u, 1, site.coords), "at=site.coords"),
        (lambda site, u: site.read(u, 1), "offset of 1 ints"),
        (lambda site, u: site.read(u, (1, 0)), "offset of 1 ints"),
        (lambda site, u: site.read(u, (0.5,)), "offset of 1 ints"),
        (lambda site, u: site.read(u, site.grid.neighbors), "offset of 1 ints"),
        (lambda site, u: site.read(u, (1,), at=0), "not both"),
        (lambda site, u: site.read(u, at=(0, 0)), "2 coordinates"),
        (lambda site, u: site.read(u, at=1.0), "one integer"),
        (lambda site, u: site.gather(u), "list of places"),
        (lambda site, u: site.gather(u, at=[None]), "at="),
        (lambda site, u: site.gather(u, [(1,)], at=[0]), "not both"),
        (lambda site, u: site.gather([u, u], [(1,)]), "2 fields but 1 places"),
        (lambda site, u: site.gather(u, site.grid.axes[0]), "site.gather(field, [step, -step])"),
        (lambda site, u: site.normal(0, 1), "mean + width * site.normal()"),
        (lambda site, u: site.normal(0.5, 2.0), "mean + width * site.normal()"),
        (lambda site, u: site.random(3, 4), "site.random((3, 4))"),
        (lambda site, u: site.random(-1), "shape of a draw"),
        (lambda site, u: site.random(10**15), "memory"),
        (lambda site, u: site.normal(dtype=int), "float64 or float32"),
        (lambda site, u: site.normal(dtype="reel"), "not a NumPy type"),
        (lambda site, u: site.work(-1), "finite count"),
        (lambda site, u: site.work("many"), "finite count"),
        (lambda site, u: site.retry(3), "plain function"),
        (lambda site, u: site.retry(lambda: True), "(accepted, value)"),
        (lambda site, u: site.retry(lambda: (True, 1), limit=0), "at least 1"),
        (lambda site, u: site.retry(lambda: (site.random() > 1, 1), limit=3), "none of 3"),
        (lambda site, u: site.retry(lambda: (True, site.read(u))), "may not call site.read"),
        (lambda site, u: site.retry(lambda: (True, site.add(u, 1))), "may not call site.add"),
    ],
)
def test_a_wrong_call_inside_a_task(job, slip, message):
    u, array = numbered(job.grid(4), (2,), int)
    assert message in refusal(job, do, u, slip)
    assert np.array_equal(u.to_numpy(), array)


def test_what_is_not_a_task(job):
    def plain(site, u):
        raise AssertionError("it must not run")

    async def generator(site, u):
        yield

    u = job.grid(4).field()
    assert "async def plain" in refusal(job, plain, u)
    assert "async def task" in refusal(job, lambda site, u: 1, u)
    assert "yield" in refusal(job, generator, u)
    assert "job.sweep(value, field)" in refusal(job, value(None, u))
    assert "async function first" in refusal(job, u, value)


def test_what_belongs_to_another_job_or_grid(job):
    async def closure(site):
        return await site.read(foreign)

    grid, twin, far = job.grid(4), job.grid(4), canopy.Job().grid(4)
    u, foreign = grid.field(), far.field()
    assert "another job" in refusal(job, value, foreign)
    assert "another job" in refusal(job, copy, u, target=[foreign])
    assert "another job" in refusal(job, closure, over=grid)
    assert "another job" in refusal(job, value, u, over=far.even)
    assert "grid.map" in refusal(job, copy, u, twin.field())
    assert "grid.map" in refusal(job, value, u, over=twin)
    for source, target in [(grid, twin), (twin, grid), (far, far)]:
        assert "needs a map" in refusal(job, value, u, source.map(target, lambda x: x))


def test_bad_arguments_of_sweep(job):
    u = job.grid(4).field()
    assert "over=grid" in refusal(job, value, np.ones(4))
    assert "grid.subset" in refusal(job, value, u, over=np.ones(4, bool))
    assert "grid.subset" in refusal(job, value, u, over=u)
    for how in ("mean", max, ["sum"], None):
        assert '"sum", "max" or "min"' in refusal(job, value, u, reduce=how)


def test_the_wrong_number_of_arguments_is_the_task_s_own_type_error(job):
    u = job.grid(4).field()
    with pytest.raises(TypeError, match=r"copy\(\) missing 1 required"):
        job.sweep(copy, u)
    with pytest.raises(TypeError, match="unexpected keyword argument 'ovr'"):
        job.sweep(value, u, ovr=u.grid)


@pytest.mark.parametrize("text", ["Read the manual", "Field 'x' is no coroutine"])
def test_a_task_s_own_type_error_is_not_taken_for_a_slip(job, text):
    async def complain(site):
        raise TypeError(text)

    with pytest.raises(TypeError, match=text):
        job.sweep(complain, over=job.grid(2))


def test_absurd_sizes_are_refused_at_once(job):
    async def count(site):
        return 1

    vast, small = job.grid((10**4,) * 3), job.grid(4)
    for make in (
        vast.field,
        lambda: small.field((10**200, 10**200)),
        lambda: vast.from_numpy(np.broadcast_to(0.0, vast.shape)),
        lambda: vast.subset(lambda *coords: True),
        lambda: vast.map(small, lambda *coords: 0),
    ):
        with pytest.raises(CanopyError, match="memory"):
            make()
    assert "sites" in refusal(job, count, over=vast)


HELPERS = """
import math
async def fine(site, u):
    return await site.read(u[0])
async def buggy(site, u):
    return None * await site.read(u[0])
async def twice(pending):
    return 2 * await pending
def one_argument(x): ...
async def task(site, u):
    {}
"""


def raised(job, line, in_trio=False):
    scope = {}
    exec(HELPERS.format(line), scope)
    sweep = scope["task"], job.grid(4).field(2)
    with pytest.raises((CanopyError, TypeError, AttributeError)) as caught:
        trio.run(job.sweep_async, *sweep) if in_trio else job.sweep(*sweep)
    return caught.value


@pytest.mark.parametrize("in_trio", [False, True])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("math.sqrt(\n        fine(site, u)\n    )", "not awaited"),
        ("x = {'a': fine(site, u)}; x['a'] * 2", "not awaited"),
        ("a, b = fine(site, u)", "not awaited"),
        ("sum(fine(site, u) for _ in range(2))", "not awaited"),
        ("await site.read(u) + 1; 2 * fine(site, u)", "not awaited"),
        ("math.trunc(site.read(u))", "not awaited"),
        ("u(site.coords)", "A field was used"),
        ("len(u)", "A field was used"),
        ("f'{u:.2f}'", "A field was used"),
        ("u[0] + 1", "A field was used"),
        ("u.real", "A field was used"),
    ],
)
def test_a_slip_is_told_from_its_operands(job, line, message, in_trio):
    assert message in str(raised(job, line, in_trio))


@pytest.mark.parametrize(
    "line",
    [
        "sum([await x for x in (buggy(site, u), buggy(site, u))])",
        "await (buggy(site, u) if site.grid.ndim else fine(site, u))",
        "await twice(buggy(site, u))",
        "await twice(fine(site, u)) + None",
        "await site.read(u[0]) + None",
        "await fine(site, u, 3)",
        "site.write(u)",
        "one_argument(u, 2)",
        "one_argument(u) + 1",
        "u.shape + 1",
        "(await site.read(u)).nothing",
    ],
)
def test_a_bug_beside_a_read_or_a_field_stays_the_task_s_own(job, line):
    assert not isinstance(raised(job, line), CanopyError)
