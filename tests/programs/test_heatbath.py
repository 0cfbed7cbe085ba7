import signal
import subprocess
import sys

import numpy as np
import pytest

import canopy
from programs import gauge, heatbath

SMALL = (4, 4, 2, 2)


def run(engine="compiled", nodes=2, seed=0, **options):
    return heatbath.main(canopy.Job(nodes=nodes, engine=engine, seed=seed), **options)


def single_plaquette(beta):
    """⟨Re Tr U / 3⟩ for one SU(3) matrix, which sums the series up to order β⁴."""
    a, b = np.meshgrid(*[np.linspace(0, 2 * np.pi, 64, endpoint=False)] * 2)
    haar = (np.sin((a - b) / 2) * np.sin((2 * a + b) / 2) * np.sin((a + 2 * b) / 2)) ** 2
    trace = (np.cos(a) + np.cos(b) + np.cos(a + b)) / 3
    return np.average(trace, weights=haar * np.exp(beta * trace))


@pytest.mark.parametrize(("beta", "precision"), [(0, "double"), (0.5, "single"), (2, "double")])
def test_the_plaquette_follows_the_strong_coupling_series(beta, precision):
    result = run(lattice=(8, 8, 8, 8), beta=beta, warmup=10, sweeps=60, precision=precision)
    u = single_plaquette(beta)
    assert u == pytest.approx(beta / 18 + beta**2 / 216 - 5 * beta**4 / 93312, abs=2e-4)
    assert result["plaquette_error"] < 3e-4
    assert abs(result["plaquette"] - (u + 4 * u**5)) < 4 * result["plaquette_error"]


def test_hot_and_cold_starts_meet_near_the_published_plaquette():
    options = {"lattice": (8, 8, 8, 8), "beta": 6.0, "warmup": 40, "sweeps": 40, "overrelax": 2}
    for start in ("hot", "cold"):
        assert run(start=start, **options)["plaquette"] == pytest.approx(0.5942, abs=2e-3)


def test_both_engines_make_the_same_chain_with_the_same_transfers():
    jobs = [canopy.Job(nodes=4, engine=engine) for engine in ("actors", "compiled")]
    options = {"lattice": (4, 2, 2, 2), "start": "hot", "warmup": 0, "sweeps": 1, "overrelax": 1}
    slow, fast = (heatbath.main(job, beta=2.0, **options) for job in jobs)
    for key in ("plaquette", "polyakov_loop"):
        assert slow[key] == pytest.approx(fast[key], rel=1e-9)
    for figure in ("remote_reads", "transfers", "flops", "emulated_seconds"):
        assert getattr(jobs[0].report(), figure) == getattr(jobs[1].report(), figure) > 0


@pytest.mark.parametrize("precision", ["double", "single"])
def test_a_resumed_chain_is_the_same_bit_for_bit_on_other_nodes(tmp_path, precision):
    options = {"lattice": SMALL, "beta": 5.5, "overrelax": 1, "warmup": 2, "precision": precision}
    whole = run(seed=7, sweeps=9, save=tmp_path / "whole", **options)
    run(seed=7, sweeps=3, checkpoint=tmp_path / "c", **options)
    resumed = run(nodes=6, sweeps=9, checkpoint=tmp_path / "c", resume=True, save=tmp_path / "rest")
    assert resumed == whole
    assert (tmp_path / "rest").read_bytes() == (tmp_path / "whole").read_bytes()


KILLED_IN_A_WRITE = """
import os, signal, sys
import canopy
from canopy.job.checkpoint import members
from programs import heatbath
from programs.qcd import chain

chain.SAVING_SHARE = float("inf")
write, calls = members._write_sites, iter(range(3))

def die_in_the_fourth_save(file, *args):
    crc = write(file, *args)
    if next(calls, None) is None:
        file.flush()
        os.kill(os.getpid(), signal.SIGKILL)
    return crc

members._write_sites = die_in_the_fourth_save
heatbath.main(canopy.Job(), lattice=(4, 4, 2, 2), warmup=0, sweeps=8, checkpoint=sys.argv[1])
"""


def test_a_kill_in_the_middle_of_a_write_loses_nothing(tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_A_WRITE, tmp_path / "c"], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert len(canopy.load_checkpoint(tmp_path / "c", canopy.Job())["plaquettes"]) == 3
    assert run(checkpoint=tmp_path / "c", resume=True) == run(lattice=SMALL, warmup=0, sweeps=8)


@pytest.mark.parametrize(("name", "format"), [("u.nersc", "nersc"), ("u.ildg", "ildg")])
def test_a_saved_field_has_the_last_plaquette_and_starts_another_chain(tmp_path, name, format):
    last = run(lattice=SMALL, warmup=3, sweeps=1, save=tmp_path / name)
    read = gauge.main(canopy.Job(), file=tmp_path / name)
    assert (read["format"], read["plaquette"]) == (format, last["plaquette"])
    from_file = run(start=str(tmp_path / name), warmup=0, sweeps=1)["plaquette"]
    assert from_file < run(lattice=SMALL, warmup=0, sweeps=1)["plaquette"] - 0.02


def test_the_plot_is_drawn(tmp_path):
    run(lattice=SMALL, warmup=2, sweeps=6, plot=tmp_path / "history.svg")
    assert "Polyakov loop" in (tmp_path / "history.svg").read_text()


def test_a_checkpoint_is_neither_overwritten_nor_continued_as_another_chain(tmp_path):
    path = tmp_path / "c"
    run(lattice=SMALL, warmup=0, sweeps=2, seed=1, checkpoint=path)
    saved = path.read_bytes()
    for options, cause in [
        ({}, "exists already"),
        ({"resume": True, "beta": 5.0}, "has beta 6.0, not 5.0"),
        ({"resume": True, "start": "hot"}, "has start cold, not hot"),
        ({"resume": True, "lattice": (4, 4, 4, 4)}, "has lattice"),
        ({"resume": True, "sweeps": 1}, "has made 2 sweeps"),
        ({"resume": True, "seed": 3}, "seed"),
    ]:
        with pytest.raises(canopy.CanopyError, match=cause):
            run(checkpoint=path, **options)
    assert path.read_bytes() == saved


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"beta": -1.0}, "beta"),
        ({"sweeps": 0}, "sweeps"),
        ({"lattice": (4, 4, 4, 1)}, "even extents"),
        ({"start": "warm"}, "cold, hot or a gauge file"),
        ({"resume": True}, "needs --checkpoint"),
        ({"resume": True, "checkpoint": "missing"}, "No such file"),
        ({"save": "no/such/folder"}, "Cannot write"),
        ({"plot": "history.doc"}, "must end in"),
    ],
)
def test_bad_options_are_refused(monkeypatch, tmp_path, options, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(canopy.CanopyError, match=cause):
        run(**options)
