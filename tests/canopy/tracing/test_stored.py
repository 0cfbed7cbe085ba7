"""A trace from the disk is the one that the tracer would have made, or else it is not used."""

import contextlib
import os
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import scipy.linalg

import canopy
from canopy.backends.cpu.kernel import Cpu
from canopy.base import disk_cache
from canopy.engines.compiled.spot_check import SpotCheck
from canopy.tracing import attempts
from canopy.tracing.stored import shelf
from tests.canopy.common import model_figures, value
from tests.canopy.tracing.harness import Pair, Run, sample
from tests.canopy.tracing.test_guards import CHANGES, unchecked, world  # noqa: F401


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "canopy"


@contextlib.contextmanager
def work():
    """Gives a list that then has "trace" and "check" for each of those that is done."""
    done, trace, check = [], attempts.trace, SpotCheck.disagreement
    with (
        mock.patch.object(attempts, "trace", lambda *x: done.append("trace") or trace(*x)),
        mock.patch.object(SpotCheck, "disagreement", lambda *x: done.append("check") or check(*x)),
    ):
        yield done


def work_of(task, *args, run=None, **kwargs):
    with work() as done:
        (run or Run("compiled", sample())).sweep(task, *args, **kwargs)
    return done


BOTH = ["trace", "check"]
NOT_STORED = ("chosen",)  # the order of a set that is made from it may be the process's own


@pytest.mark.parametrize(("expression", "change"), CHANGES)
@pytest.mark.usefixtures("unchecked")
def test_a_like_world_finds_the_trace_and_a_changed_one_does_not(expression, change):
    first = Pair(sample()).sweep(world(expression)["task"])
    with work() as done:
        assert Pair(sample()).sweep(world(expression)["task"]) == first
    assert ("trace" in done) == any(name in expression for name in NOT_STORED)
    scope = world(expression)
    scope["or_else"](lambda: "cached()" in expression and scope["cached"]())
    exec(change, scope)
    assert Pair(sample()).sweep(scope["task"]) != first


def defined(source):
    scope = {"__name__": "edited", "np": np}
    exec(f"import enum, typing, dataclasses\n{source}", scope)
    return scope["task"]


@pytest.mark.parametrize(
    ("setup", "expression", "old", "new"),
    [
        ("", "2 * 1.5", "1.5", "2.5"),
        ("", "np.copysign(1, 0.0)", "0.0", "-0.0"),
        ("", "np.int8(100) * 2", "* 2", "* 2.0"),
        ("", "(lambda: 1 + len('ab'))()", "'ab'", "'a'"),
        ("from numpy import sin as f", "f(1.0)", "sin", "cos"),
        ("from math import sqrt as f", "isinstance(f(4), float)", "math", "cmath"),
        ("kind = np.dtype('f4')", "kind.itemsize", "f4", "f8"),
        ("class A: pass\nclass B(A): pass", "isinstance(B(), A)", "B(A)", "B"),
        ("class A: pass\nclass B: pass\nb = B()", "isinstance(b, A)", "b = B", "b = A"),
        ("class A: pass\nB = type('A', (), {**vars(A)})", "A is B", "B = type", "B = A #"),
        ("a = object(); b = object()", "a is b", "b = object()", "b = a"),
        ("f = lambda: 1; g = lambda: 1", "f is g", "g = lambda: 1", "g = f"),
        ("class P(typing.NamedTuple):\n a: int\n b: int", "P(1, 2).a", "a: int\n b", "b: int\n a"),
        ("E = enum.Enum('E', 'A B'); e = E.A", "e.value", "'A B'", "'B A'"),
        ("E = enum.Enum('E', 'A B'); e = E.A", "e is E.A", "e = E.A", "e = E.B"),
        ("E = enum.IntEnum('E', dict(A=1000, B=2))", "E.A + 0", "1000", "1001"),
        ("@dataclasses.dataclass\nclass D:\n a: float = 1.0", "D().a", "1.0", "2.0"),
        ("class Stop(Exception): pass", "issubclass(Stop, KeyError)", "(Exc", "(KeyError, Exc"),
    ],
)
@pytest.mark.usefixtures("unchecked")
def test_an_edit_is_seen(setup, expression, old, new):
    source = f"{setup}\nasync def task(site, x): return ({expression}) * await site.read(x)"
    first = Pair(sample()).sweep(defined(source))
    assert "trace" not in work_of(defined(source))
    assert Pair(sample()).sweep(defined(source.replace(old, new))) != first


def test_a_library_function_that_has_been_replaced_is_seen(monkeypatch):
    async def task(site, x):
        return np.sin(await site.read(x))

    first = Pair(sample()).sweep(task)
    monkeypatch.setattr(np, "sin", np.cos)
    assert Pair(sample()).sweep(task) != first


def test_scipys_exponential_is_stored_and_watched(monkeypatch):
    async def task(site, x, step):
        turn = scipy.linalg.expm(step * np.ones((2, 2)))
        return scipy.linalg.expm(turn * await site.read(x))

    assert work_of(task, 0.5) == BOTH
    assert work_of(task, 0.25) == []
    first = Pair(sample()).sweep(task, 0.5)
    monkeypatch.setattr(scipy.linalg, "expm", np.exp)
    assert not np.allclose(Pair(sample()).sweep(task, 0.5), first)


def test_a_replaced_method_of_the_site_is_seen(monkeypatch):
    async def task(site, x):
        return site.coords[0]

    Run("auto", sample()).sweep(task)
    monkeypatch.setattr(canopy.Site, "coords", property(lambda _: (7, 7)))
    assert Run("auto", sample()).sweep(task) == 7 * 24


@pytest.mark.usefixtures("unchecked")
def test_the_grid_the_fields_and_the_reduction_are_seen():
    async def task(site, x, other):
        grid = site.grid
        own = grid.nodes[0] * grid.shape[1] + (other.grid is grid) + 10 * len(other.grid.even)
        return own * await site.read(x, at=site.coords + grid.axes[0])

    usual = {"shape": (4, 6), "boundary": "periodic", "nodes": (2, 1), "dtype": "f8", "outside": 0}
    usual |= {"other": None, "reduce": "sum"}
    changes = [{}, {"shape": (4, 8)}, {"nodes": (1, 2)}, {"boundary": "open"}, {"dtype": "f4"}]
    changes += [{"boundary": "open", "outside": 3}, {"other": (4, 6)}, {"other": (2, 2)}]
    for change in (*changes, {"reduce": "max"}):
        shape, boundary, nodes, dtype, outside, other, reduce = (usual | change).values()
        results = []
        for engine in ("compiled", "actors"):
            job = canopy.Job(engine=engine, nodes=2)
            grid = job.grid(shape, boundary=boundary, nodes=nodes)
            x = grid.from_numpy(sample(dtype, grid=shape), outside)
            second = (job.grid(other, nodes=nodes) if other else grid).field()
            results.append(job.sweep(task, x, second, reduce=reduce))
        assert results[0] == pytest.approx(results[1], rel=1e-5), change


def test_the_counts_do_not_depend_on_what_is_stored(tmp_path, monkeypatch):
    """A factor of 1 is free while it is a constant, and a flop once it has been seen to change."""

    def flops(*factors):
        async def task(site, x):
            return factor * await site.read(x)

        run = Run("compiled", sample())
        for factor in factors:  # noqa: B007
            run.sweep(task)
        return run.job.report().flops

    assert [flops(1.0), flops(2.0, 1.0), flops(1.0), flops(1.0, 2.0, 3.0)] == [0, 48, 0, 48]
    with work() as done:
        assert [flops(2.0, 1.0), flops(1.0, 5.0)] == [48, 24]
    assert done == []


@pytest.mark.parametrize("damage", [lambda x: x[:20], lambda x: x[:-1] + b"?", lambda x: b""])
def test_damaged_files_are_made_anew(folder, damage):
    assert work_of(value) == BOTH
    for path in folder.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert [work_of(value), work_of(value)] == [BOTH, []]


def test_nonsense_under_a_good_seal_is_passed_over(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(shelf.packing, "pack", lambda *_: b"nonsense")
        work_of(value)
    assert [work_of(value), work_of(value)] == [BOTH, []]


def test_other_software_traces_again_and_other_code_is_checked_again(monkeypatch):
    monkeypatch.setenv("CANOPY_VECTOR_BYTES", "16")
    work_of(value)
    monkeypatch.setenv("CANOPY_VECTOR_BYTES", "32")
    assert [work_of(value), work_of(value)] == [["check"], []]
    monkeypatch.setattr(Cpu, "target", lambda _: "another processor")
    assert work_of(value) == ["check"]
    monkeypatch.setattr(disk_cache, "software", lambda: "another version")
    assert work_of(value) == BOTH


def test_only_a_check_that_has_passed_is_kept(monkeypatch):
    nans = Run("compiled", np.full((4, 6), np.nan))
    assert work_of(value, run=nans) == BOTH  # it compares nothing
    with monkeypatch.context() as patch:
        patch.setattr(SpotCheck, "disagreement", lambda *_: (0, 0))
        Run("auto", sample()).sweep(value)
    assert [work_of(value), work_of(value)] == [["check"], []]


def test_the_variants_of_a_task_take_only_a_few_places(folder, monkeypatch):
    async def task(site, x, word):
        return len(word) + await site.read(x)

    def traces(words):
        run = Run("compiled", sample())
        return sum(work_of(task, word, run=run).count("trace") for word in words)

    monkeypatch.setattr(shelf, "PLACES", 4)
    assert traces("abcdefg") == 7
    files = {*folder.iterdir()}
    assert [traces("abcdefg"), traces("abcdefg")] == [3, 3]
    assert {*folder.iterdir()} == files
    assert [traces("xy"), traces("xy")] == [2, 0]


def test_a_stored_trace_takes_other_offsets_and_counts_as_the_first():
    runs = [Run("compiled", sample()) for _ in range(2)]
    for run, steps in zip(runs, ([(1, 2), (3, 3)], [(3, 3), (1, 2)]), strict=True):
        done = [x for step in steps for x in work_of(value, step, run=run)]
    assert done == []
    assert model_figures(runs[0].job) == model_figures(runs[1].job)


SCRIPT = """
import sys
import canopy, helpers

async def task(site, x):
    return helpers.scaled(await site.read(x, (1,))) if site.coords[0] else 100

job = canopy.Job(engine="compiled", nodes=2)
print(job.sweep(task, job.grid(4).from_numpy([1.0, 2, 3, 4])))
print("canopy.tracing.tracer" in sys.modules)
"""


def test_a_second_process_needs_no_tracer_until_a_helper_is_edited(tmp_path):
    def output(factor):
        (tmp_path / "helpers.py").write_text(f"def scaled(x): return {factor} * x")
        line = [sys.executable, "-B", tmp_path / "script.py"]
        environment = os.environ | {"PYTHONHASHSEED": "random"}
        return subprocess.check_output(line, text=True, env=environment).split()

    (tmp_path / "script.py").write_text(SCRIPT)
    assert [*map(output, (2, 2, 3))] == [["116.0", "True"], ["116.0", "False"], ["124.0", "True"]]
