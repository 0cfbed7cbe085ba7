import contextlib
import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import canopy

EXAMPLES = Path(__file__).parents[1] / "examples"


def load(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


@pytest.fixture(scope="module")
def cylinder():
    return load("cylinder")


@pytest.fixture(scope="module")
def swendsen_wang():
    return load("swendsen_wang")["main"]


def counts(job):
    report = job.report()
    return report.sweeps, report.remote_reads, report.remote_writes, report.transfers, report.flops


@pytest.mark.parametrize("engine", ["auto", "actors"])
@pytest.mark.parametrize("multithreading", [False, True])
def test_a_task_global_fails_only_with_multithreading_and_its_cure_never(engine, multithreading):
    main = load("task_globals")["main"]
    result = main(canopy.Job(nodes=4, engine=engine, multithreading=multithreading))
    assert (result["wrong_with_global"] > 0) == multithreading
    assert result["wrong_with_contextvar"] == 0


def forces_on_whole_arrays(cylinder, diameter, omega, steps):
    c, weights, speed = cylinder["C"], cylinder["WEIGHTS"], cylinder["SPEED"]

    def equilibrium(density, u):
        cu = u @ c.T
        return weights * density * (1 + 3 * cu + 4.5 * cu**2 - 1.5 * (u**2).sum(-1, keepdims=True))

    field, solid = cylinder["start"](canopy.Job(), diameter)
    f, back = field.to_numpy(), [c.tolist().index(x) for x in (-c).tolist()]
    walls = np.stack([np.roll(solid, step, (0, 1)) & ~solid for step in c], -1)
    padded = np.tile(equilibrium(1, np.array([speed, 0])), (*np.add(solid.shape, 2), 1))
    for _ in range(steps):
        padded[1:-1, 1:-1] = f
        moved = [np.roll(padded[..., q], c[q], (0, 1))[1:-1, 1:-1] for q in range(9)]
        f = np.where(walls, f[..., back], np.stack(moved, -1))
        yield -2 * (f * walls).sum((0, 1)) @ c
        density = f.sum(-1, keepdims=True)
        f += omega * (equilibrium(density, f @ c / density) - f)


def test_the_cylinder_feels_the_force_of_whole_arrays_on_both_engines(cylinder):
    *_, force = forces_on_whole_arrays(cylinder, diameter=2, omega=1 / 0.56, steps=3)
    jobs = [
        canopy.Job(nodes=(5, 2), engine=x) for x in ("actors", "compiled")
    ]  # cut at the cylinder
    for job in jobs:
        result = cylinder["main"](job, diameter=2, reynolds=10, steps=3)
        assert result["drag"] == pytest.approx(force[0] / 0.01, rel=1e-10)
    assert counts(jobs[0]) == counts(jobs[1])


def test_the_cylinder_sheds_a_vortex_street(cylinder, tmp_path):
    path = tmp_path / "wake.png"
    result = cylinder["main"](canopy.Job(engine="compiled"), diameter=8, steps=3600, picture=path)
    # An unbounded stream has about 0.165, 1.35 and 0.33. A narrow box and a coarse grid add to all.
    assert 0.16 < result["strouhal"] < 0.19
    assert 1.3 < result["drag"] < 1.8
    assert 0.25 < result["lift_amplitude"] < 0.5
    with Image.open(path) as picture:
        red, _, blue = np.asarray(picture.convert("RGB"), int)[150:250, 450:750].T
    assert (red > blue + 60).sum() > 200 and (blue > red + 60).sum() > 200  # far behind it


def test_the_lattices_ripple_and_noise_are_not_taken_for_vortices(cylinder):
    steps = np.arange(2400)
    lift = np.sin(2 * np.pi * steps / 500)
    smooth = cylinder["without_ripple"](lift + 0.4 * (-1) ** steps)
    assert np.ptp(smooth) / 2 == pytest.approx(1, rel=1e-3)
    noise = np.random.default_rng(0).uniform(-0.15, 0.15, len(smooth))
    assert cylinder["shedding_period"](smooth + noise) == pytest.approx(500, rel=0.01)


def test_a_slow_wake_is_steady_and_one_that_is_too_fast_is_refused(cylinder):
    job = canopy.Job(engine="compiled")
    result = cylinder["main"](job, diameter=4, reynolds=20)
    assert result["strouhal"] is None and result["lift_amplitude"] < 0.01
    with pytest.raises(canopy.ConvergenceError, match="unstable"):
        cylinder["main"](job, diameter=4, reynolds=1e5)


def assert_within_errors(result, **exact):
    for name, value in exact.items():
        assert abs(result[name] - value) < 4 * result[f"{name}_error"] < 0.15, name


def test_clusters_sample_the_exact_sum_over_a_small_lattice(swendsen_wang):
    spins = np.reshape(list(itertools.product((1, -1), repeat=16)), (-1, 4, 4))
    energy = -(spins * (np.roll(spins, 1, 1) + np.roll(spins, 1, 2))).sum((1, 2))
    weights = np.exp(-0.4 * energy)
    assert_within_errors(
        swendsen_wang(canopy.Job(engine="compiled"), size=4, beta=0.4, updates=700),
        energy=np.average(energy / 16, weights=weights),
        magnetization=np.average(abs(spins.mean((1, 2))), weights=weights),
    )


def test_clusters_give_onsagers_magnetization(swendsen_wang):
    result = swendsen_wang(canopy.Job(engine="compiled"), size=24, beta=0.5, updates=150)
    assert_within_errors(result, magnetization=(1 - np.sinh(2 * 0.5) ** -4) ** (1 / 8))


def test_clusters_show_their_progress(swendsen_wang, monkeypatch):
    shown = []
    monkeypatch.setattr(canopy, "progress", lambda _: contextlib.nullcontext(shown.append))
    swendsen_wang(canopy.Job(engine="compiled"), size=4, warmup=5, updates=20)
    assert shown == [update / 25 for update in range(1, 26)]


def test_clusters_are_the_same_on_both_engines(swendsen_wang):
    jobs = [canopy.Job(nodes=4, threads=3, engine=x) for x in ("actors", "compiled")]
    slow, fast = (swendsen_wang(job, size=4, warmup=0, updates=20) for job in jobs)
    assert slow == fast and jobs[0].report().flops > 0
    assert counts(jobs[0]) == counts(jobs[1])
