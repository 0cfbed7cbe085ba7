"""Run one task on both engines, and compare all that a user can see."""

import inspect
import re
import textwrap
import warnings

import numpy as np
import pytest

import canopy
from tests.canopy.ir.harness import interpreted, numbers

SHAPE = (4, 6)
COUNTS = ("remote_reads", "transfers", "bytes", "flops", "emulated_seconds")


def sample(dtype=float, shape=(), seed=0, grid=SHAPE):
    """Values of both signs, a few units large."""
    rng, dtype, shape = np.random.default_rng(seed), np.dtype(dtype), grid + shape
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind in "iu":
        return rng.integers(-9 * (dtype.kind == "i"), 10, shape).astype(dtype)
    imaginary = 1j * rng.normal(size=shape) if dtype.kind == "c" else 0
    return (rng.normal(size=shape) + imaginary).astype(dtype)


class Run:
    """A job with one field for each array. A sweep passes the fields first."""

    def __init__(self, engine, *arrays, grid=SHAPE, nodes=2):
        self.job = canopy.Job(engine=engine, nodes=nodes, seed=7, workers=1)
        self.grid = self.job.grid(grid)
        self.fields = [self.grid.from_numpy(array) for array in arrays]

    def sweep(self, task, *args, **kwargs):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            return self.job.sweep(task, *self.fields, *args, **{"over": self.grid, **kwargs})

    def arrays(self):
        return [field.to_numpy() for field in self.fields]

    def only_task(self):
        (figures,) = self.job.report().tasks.values()
        return figures


class Pair:
    """One job on both engines. Each sweep checks that they, and the IR's interpreter, agree."""

    def __init__(self, *arrays, tolerance=None, engine="compiled", **options):
        single = any(array.dtype.char in "fF" for array in arrays)
        self.tolerance = tolerance or (2e-5 if single else 1e-11)
        self.compiled = Run(engine, *arrays, **options)
        self.actors = Run("actors", *arrays, **options)

    def sweep(self, task, *args, **kwargs):
        runs, run = (self.compiled, self.actors), self.compiled
        self.interpreted = interpreted(
            run.job, task, *run.fields, *args, **{"over": run.grid, **kwargs}
        )
        computed, expected = (run.sweep(task, *args, **kwargs) for run in runs)
        assert_close(computed, expected, self.tolerance)
        assert_close(*(tuple(run.arrays()) for run in runs), self.tolerance)
        if self.interpreted is not None:
            value, fields = self.interpreted
            assert_close(computed or None if value is None else computed, value, self.tolerance)
            assert_close(tuple(map(numbers, fields)), tuple(fields.values()), self.tolerance)
        assert self.compiled.job.random_epoch == self.actors.job.random_epoch
        ours, theirs = ([getattr(run.job.report(), name) for name in COUNTS] for run in runs)
        assert ours == pytest.approx(theirs)
        return computed


def assert_close(computed, expected, tolerance=1e-11):
    if isinstance(expected, tuple):
        for pair in zip(computed, expected, strict=True):
            assert_close(*pair, tolerance)
    elif expected is None:
        assert computed is None
    else:
        assert np.shape(computed) == np.shape(expected)
        if np.asarray(expected).dtype.kind in "fc":
            np.testing.assert_allclose(computed, expected, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(computed, expected)


def without_source(function):
    """`function` as if it had been typed at a prompt."""
    text = re.sub(r"\A(@.*\n)+", "", textwrap.dedent(inspect.getsource(function)))
    defined = {}
    exec(text, function.__globals__, defined)
    return defined[function.__name__]


class Cases(list):
    """A decorator that collects tasks for `pytest.mark.parametrize`."""

    def __call__(self, task):
        self.append(pytest.param(task, id=task.__name__))
        return task


def evaluate(functions, *arrays):
    """For each function of one site's values: what compiled code gives, and what NumPy gives.

    The first axis of each array runs over the sites. It checks the types of the results.
    """
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sites = list(zip(*arrays, strict=True))
        values = [[function(*(x.copy() for x in site)) for site in sites] for function in functions]
    expected = [np.array(column) for column in values]
    types = [type(column[0]) in (bool, int, float, complex) for column in values]
    run = Run("compiled", *arrays, grid=(len(sites),), nodes=1)
    inputs, outputs = run.fields, [run.grid.from_numpy(np.zeros_like(x)) for x in expected]

    async def task(site):
        alike = []
        for function, output, is_pythons in zip(functions, outputs, types, strict=True):
            value = function(*await site.gather(inputs))
            site.write(output, value)
            typed = np.asarray(value).dtype == output.dtype and np.shape(value) == output.shape
            alike.append(typed and is_pythons != hasattr(value, "dtype"))
        return alike

    with np.errstate(all="ignore"):
        alike = run.job.sweep(task, over=run.grid)
    assert [f for f, count in zip(functions, alike, strict=True) if not count] == []
    return [(output.to_numpy(), x) for output, x in zip(outputs, expected, strict=True)]
