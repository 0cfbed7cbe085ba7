"""A trace holds for as long as what it read stays the same, and for no longer."""

import collections
import contextvars
import enum
import functools
import gc
import types
import weakref

import numpy as np
import pytest

from canopy.backends.cpu.kernel import CpuKernel
from canopy.engines.compiled import spot_check
from canopy.lattice.handles import view_of
from tests.canopy.tracing.harness import Pair, Run, sample

WORLD = """
number, whole, zero = 2.0, 2, 0.0
array, large = np.array([1.0, 2.0]), np.ones(5000)
items, table, chosen = [1.0, 2.0], {"a": 1.0}, {1}
nested = ({"deep": [np.ones(2)]},)
module = types.ModuleType("other")
module.value = 1.0
variable = contextvars.ContextVar("variable")
class Base:
    factor = 3.0
    def method(self): return 1.0
    @property
    def derived(self): return 2 * self.own
class Thing(Base):
    def __init__(self): self.own = 1.0
class Choice(enum.Enum):
    ONE = [1.0]
Phase = enum.Enum("Phase", "WATER ICE")
Sunder, Cell = enum.Enum("Sunder", "ONE"), collections.namedtuple("Cell", "w", defaults=[array])
Phase.WATER.density = Sunder.ONE._rho_ = 1.0
keyed, unused, square = {1: 0}, {1.0: 0}, np.array([[1.0, 2], [3, 4]])
thing, other = Thing(), Thing()
def helper(x=1.0, *, y=1.0): return x * y
helper.extra = 1.0
def make(value):
    def get(): return value
    def put(new):
        nonlocal value
        value = new
    return get, put
get, put = make(1.0)
bound = functools.partial(helper, y=2.0)
@functools.cache
def cached(): return number
def or_else(function):
    try: return function()
    except (LookupError, ZeroDivisionError): return -1.0
"""


@pytest.fixture
def unchecked(monkeypatch):
    """Without the check on a few sites, only the guards stand between a change and an error."""
    monkeypatch.setattr(spot_check, "CHECKED_SITES", 0)


@pytest.fixture
def kernels(monkeypatch):
    made, make = [], CpuKernel.__init__
    monkeypatch.setattr(CpuKernel, "__init__", lambda *args: made.append(make(*args)))
    return made


def world(expression):
    modules = (types, collections, contextvars, enum, functools)
    scope = {"np": np, "__name__": "world", **{module.__name__: module for module in modules}}
    exec(f"{WORLD}\nasync def task(site, x): return ({expression}) * await site.read(x)", scope)
    return scope


CHANGES = [
    ("number", "number += 1"),
    ("number", "number = number * 1j"),
    ("sum(range(whole))", "whole += 1"),
    ("np.copysign(1, zero)", "zero = -zero"),
    ("array[1]", "array[1] += 1"),
    ("array.sum()", "array = np.append(array, 1)"),
    ("array[site.coords[0] % 2]", "array *= 2"),
    ("large[site.coords[0]]", "large[:] += 1"),
    ("large.sum()", "large[-1] += 1"),
    ("items[0]", "items[0] += 1"),
    ("sum(items)", "items.append(3.0)"),
    ("table['a']", "table['a'] += 1"),
    ("table.get(len(table), 0) + len(table)", "table[len(table) + 1] = 5"),
    ("sum(chosen)", "chosen.add(max(chosen) + 1)"),
    ("nested[0]['deep'][0][1]", "nested[0]['deep'][0][1] += 1"),
    ("module.value", "module.value += 1"),
    ("thing.own", "thing.own += 1"),
    ("thing.derived", "thing.own += 1"),
    ("thing.factor", "Base.factor += 1"),
    ("thing.factor", "Thing.factor = Thing.factor + 1"),
    ("thing.factor", "thing.factor = thing.factor + 1"),
    ("Thing().factor", "Base.factor += 1"),
    ("Choice.ONE.value[0]", "Choice.ONE.value[0] += 1"),
    ("Phase.WATER.density", "Phase.WATER.density += 1"),
    ("getattr(Phase.ICE, 'new', 0)", "Phase.ICE.new = getattr(Phase.ICE, 'new', 0) + 1"),
    ("Sunder.ONE._rho_", "Sunder.ONE._rho_ += 1"),
    ("Cell().w[0]", "array += 1"),
    ("Cell().w[0]", "Cell.__new__.__defaults__ = (Cell().w + 1,)"),
    ("Cell(1).w", "Cell.w = property(lambda self, k=Cell(1).w: k + 1)"),
    ("len(helper.__qualname__)", "helper.__qualname__ += 's'"),
    ("1 + bool(thing)", "Base.__bool__ = lambda self, k=bool(thing): not k"),
    ("next(iter(keyed)) * np.int8(100) * 2", "keyed, unused = unused, keyed"),
    ("square.flatten('A')[1]", "square = np.array(square, order='CF'[square.flags.carray])"),
    ("getattr(thing, 'new', 0)", "thing.new = getattr(thing, 'new', 0) + 1"),
    ("thing.method()", "Base.method = lambda self, k=thing.method(): k + 1"),
    ("Thing().method()", "Thing.method = lambda self, k=thing.method(): k + 1"),
    ("1 + (thing is other)", "other = Thing() if thing is other else thing"),
    ("helper()", "helper = lambda k=helper(): k + 1"),
    ("helper()", "helper.__defaults__ = (helper() + 1,)"),
    ("helper()", "helper.__kwdefaults__['y'] += 1"),
    ("helper()", "helper.__code__ = eval(f'lambda x, *, y: {helper() + 1}').__code__"),
    ("helper.extra", "helper.extra += 1"),
    ("get()", "put(get() + 1)"),
    ("bound()", "bound.keywords['y'] += 1"),
    ("abs(-2)", "abs = lambda x, k=abs(-2): k + 1"),
    ("variable.get(1.0)", "variable.set(variable.get(1.0) + 1)"),
    ("or_else(variable.get)", "variable.set(variable.get(1.0) + 1)"),
    ("cached() + number", "number += 1"),
    ("cached()", "number += 1; cached.cache_clear()"),
    ("or_else(lambda: 2 / (whole - 3))", "whole += 1"),
]


@pytest.mark.parametrize(("expression", "change"), CHANGES)
def test_a_change_between_sweeps_is_seen(expression, change, unchecked):
    scope, pair, last = world(expression), Pair(sample()), None
    for _ in range(3):
        result = pair.sweep(scope["task"])
        assert result != last
        exec(change, scope)
        last = result


def test_a_cache_whose_default_changes_keeps_its_old_values():
    scale = [1.0]

    @functools.cache
    def scaled(x, scale=scale):
        return x * scale[0]

    async def task(site, x):
        return scaled(await site.read(x))

    run = Run("auto", sample())
    first = run.sweep(task)
    scale[0] = 5.0
    assert run.sweep(task) == first


def test_arguments_that_come_to_share_a_field(unchecked):
    async def task(site, x, a, b):
        site.write(a, await site.read(b, (0, 1)) + 1)
        site.add(b, 10)

    runs = [Run(engine, sample()) for engine in ("compiled", "actors")]
    for run in runs:
        a, b = run.fields[0], run.grid.field()
        for pair in ((a, b), (a, a), (b, a), (b, b)):
            run.sweep(task, *pair)
        run.fields.append(b)
    np.testing.assert_allclose(runs[0].arrays(), runs[1].arrays())


LONG_LIST, TABLE = [n / 7 for n in range(20)], np.arange(40.0).reshape(20, 2)


@pytest.mark.parametrize(
    ("make", "use"),
    [
        (lambda n: n / 4 - 1, lambda p, x: np.exp(-p) * x + max(p, 0.0) + float(p) ** 2),
        (lambda n: complex(n, 1), lambda p, x: p.conjugate() * x + abs(p)),
        (lambda n: np.float32(n), lambda p, x: p * x),
        (lambda n: n, lambda p, x: x * np.sin(0.1 * p) + p + x / (p + 1)),
        (lambda n: n, lambda p, x: (int(x) + p) % 2),
        (lambda n: n, lambda p, x: x * LONG_LIST[p] + TABLE[p, 1] + TABLE[p][0]),
        (lambda n: np.eye(2) * n, lambda p, x: p.T @ [x, 1] + np.linalg.eigvalsh(p)),
        (lambda n: np.arange(9.0) + n, lambda p, x: p[int(x)]),
        (lambda n: {"a": [n / 2, 1]}, lambda p, x: np.array(p["a"]) * x),
        (lambda n: n / 3, lambda p, x: x if x > p else p),
    ],
)
def test_a_new_argument_compiles_nothing(make, use, kernels, unchecked):
    async def task(site, x, parameter):
        return use(parameter, await site.read(x))

    pair = Pair(sample())
    for n in range(6):
        pair.sweep(task, make(n))
    assert len(kernels) == 1


def test_a_number_that_keeps_changing_becomes_a_parameter(kernels, unchecked):
    scope, pair = world("number * thing.own * array[0]"), Pair(sample())
    for _ in range(6):
        pair.sweep(scope["task"])
        exec("number += 1; thing.own += 1; array += 1", scope)
    assert len(kernels) == 2


def test_a_branch_on_an_argument_has_a_kernel_for_each_way(kernels, unchecked):
    async def task(site, x, step):
        return await site.read(x, site.grid.axes[step % 2]) * (2 if step > 3 else site.coords[0])

    pair = Pair(sample())
    for step in range(10):
        pair.sweep(task, step)
    assert len(kernels) == 4


def test_tracing_does_not_keep_a_field_alive():
    async def task(site, x, y):
        if await site.read(x) > 0:
            site.write(y, await site.read(x, (0, 1)))

    run = Run("compiled", sample())
    field = run.grid.field()
    storage = weakref.ref(view_of(field).storage)
    run.sweep(task, field)
    del field
    gc.collect()
    assert storage() is None
