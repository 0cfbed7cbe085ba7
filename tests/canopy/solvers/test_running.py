"""Solves on each engine, in predictions, in wavefronts and on ranks; and what they cost."""

import contextlib
import gc
import weakref

import numpy as np
import pytest

import canopy
from canopy import solvers
from canopy.solvers import bar, tasks
from tests.canopy.solvers import on_ranks
from tests.canopy.solvers.systems import (
    SITES,
    chain,
    chain_matrix,
    dense,
    distance,
    fields,
    noise,
    solver,
)
from tests.launching import launch

VALUES = noise(SITES)


def problem(method, **settings):
    job, drift = canopy.Job(nodes=2, **settings), 0.0 if method == "cg" else 0.3
    b = job.grid(SITES).from_numpy(VALUES)
    return job, solver(method, chain(job, drift=drift), chain(job, drift=-drift)), b.grid.field(), b


@pytest.mark.parametrize("kind", ["plain", "preconditioned", "mixed"])
def test_both_engines_and_a_prediction_make_the_same_sweeps(method, kind):
    found = []
    for settings in {"engine": "actors"}, {"engine": "compiled"}, {"predict": True}:
        job, solve, x, b = problem(method, **settings)
        other = chain(job)
        options = {
            "preconditioned": {"preconditioner": other},
            "mixed": {"sloppy": (other, other) if method == "normal" else other},
        }
        assert solve(x, b, iterations=2, **options.get(kind, {})).iterations == 2
        report = job.report()
        found.append((x.to_numpy(), (report.sweeps, report.bytes, report.emulated_seconds)))
    (slow, on_actors), (fast, compiled), (_, predicted) = found
    assert distance(fast, slow) < 1e-5 and on_actors == compiled == predicted


def test_a_prediction_refuses_a_tolerance():
    _, solve, x, b = problem("cg", predict=True)
    with pytest.raises(canopy.PredictionError, match="iterations=N in place of tolerance"):
        solve(x, b)


def test_an_iteration_has_the_documented_sweeps_and_sums(method):
    counts = []
    for iterations in 1, 2:
        job, solve, x, b = problem(method, predict=True)
        solve(x, b, iterations=iterations)
        report = job.report()
        counts.append((report.tasks["stencil"].sweeps, report.sweeps, report.collectives))
    products, sweeps, sums = np.subtract(counts[1], counts[0])
    expected = {"cg": (1, 3, 2), "normal": (2, 4, 3), "bicgstab": (2, 5, 4)}
    assert (products, sweeps - products, sums) == expected[method]


def test_compiled_solves_scale_b_trace_once_and_keep_no_field(method, monkeypatch):
    _, solve, x, b = problem(method, engine="compiled")
    expected = np.linalg.solve(chain_matrix(SITES, drift=0 if method == "cg" else 0.3), VALUES)
    made, make = [], canopy.Grid.field
    for turn, scale in enumerate([1e200, 1e-200, 3e150, 1e250, 1e-250, 1]):
        if turn == 4:
            monkeypatch.setattr("canopy.job.runner.Runner.describe", None)  # all are repeats
            monkeypatch.setattr(
                canopy.Grid, "field", lambda *args: made.append(weakref.ref(f := make(*args))) or f
            )
        b.assign(scale * VALUES)
        gc.disable()
        try:
            solve(x, b)
            assert not any(field() for field in made)
        finally:
            gc.enable()
        assert distance(x.to_numpy() / scale, expected) < 1e-9
    assert made


@pytest.mark.parametrize("is_fused", [False, True])
def test_a_plain_function_is_never_in_a_wavefront(monkeypatch, is_fused):
    monkeypatch.setattr("canopy.job.wavefront.FEWEST_BYTES", 1)
    job, _, x, b = problem("cg", engine="compiled")

    def plain(out, r):
        assert job.sweep(tasks.norm_squared, r) >= 0
        chain(job)(out, r)

    class Fused(solvers.Operator):
        wavefront = True

        def apply(self, out, x):
            assert hasattr(chain(job)(out, x), "value")

    with job.wavefront():
        solution = solvers.cg(Fused() if is_fused else plain, x, b, preconditioner=plain)
        assert job.sweep(tasks.norm_squared, b).value == pytest.approx(VALUES @ VALUES)
    assert solution.residual <= 1e-10
    assert distance(chain_matrix(SITES) @ x.to_numpy(), VALUES) <= 1e-10


def test_only_a_slow_outermost_solve_shows_a_bar(monkeypatch):
    bars = []

    @contextlib.contextmanager
    def progress(name):
        bars.append((name, fractions := []))
        yield fractions.append

    monkeypatch.setattr(bar, "progress", progress)
    (_, x, b), apply = fields(VALUES[None]), dense(chain_matrix(SITES))
    for delay in 1e9, 0:
        monkeypatch.setattr(bar, "DELAY_SECONDS", delay)
        assert not bars
        solvers.bicgstab(
            apply,
            x,
            b,
            from_zero=True,
            preconditioner=lambda out, r: solvers.cg(apply, out, r, iterations=2),
        )
    ((name, fractions),) = bars
    assert name == "BiCGStab" and 0 < fractions[0] < fractions[-1] == 1


def test_ranks_solve_together():
    done = launch(3, "-m", on_ranks.__name__)
    assert done.returncode == 0 and not done.stderr, done.stderr
