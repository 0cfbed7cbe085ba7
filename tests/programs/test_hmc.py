import math

import numpy as np
import pytest

import canopy
from programs import heatbath, hmc
from programs.qcd import dynamics, links
from tests.programs.qcd import whole_fields as whole

SMALL, LARGER = (4, 4, 2, 2), (4, 4, 4, 8)
BETA = 5.7


def run(nodes=1, seed=0, **options):
    return hmc.main(canopy.Job(nodes=nodes, engine="compiled", seed=seed), **options)


def phase_space():
    job = canopy.Job(engine="compiled")
    u = job.grid(SMALL).from_numpy(whole.random_links(SMALL))
    return job, u, u.grid.from_numpy(np.random.default_rng(1).standard_normal((*SMALL, 4, 8)))


def hamiltonian(u, momenta):
    return (momenta.to_numpy() ** 2).sum() / 2 + BETA / 6 * whole.action(u.to_numpy())


def test_a_trajectory_is_reversible():
    job, u, momenta = phase_space()
    first_links, first_momenta = u.to_numpy(), momenta.to_numpy()
    dynamics.omelyan(job, u, momenta, BETA, 1.0, 7)
    assert np.abs(u.to_numpy() - first_links).mean() > 0.2
    momenta.assign(-momenta.to_numpy())
    dynamics.omelyan(job, u, momenta, BETA, 1.0, 7)
    np.testing.assert_allclose(u.to_numpy(), first_links, atol=1e-13)
    np.testing.assert_allclose(momenta.to_numpy(), -first_momenta, atol=1e-12)


def test_the_error_in_the_energy_falls_with_the_square_of_the_step():
    def change(steps):
        job, u, momenta = phase_space()
        before, own = hamiltonian(u, momenta), job.sweep(dynamics.energy, u, momenta, BETA)
        dynamics.omelyan(job, u, momenta, BETA, 1.0, steps)
        found = job.sweep(dynamics.energy, u, momenta, BETA) - own
        assert found == pytest.approx(hamiltonian(u, momenta) - before, abs=1e-10)
        return found

    assert change(20) / change(40) == pytest.approx(4, rel=0.03)


def test_a_coarse_integrator_still_samples_what_the_heat_bath_does():
    options = {"lattice": SMALL, "beta": 4.5, "warmup": 50}
    found = run(trajectories=1500, steps=2, **options)
    expected = heatbath.main(canopy.Job(), sweeps=400, **options)
    assert 0.3 < found["acceptance"] < 0.8
    assert abs(found["exp_minus_dh"] - 1) < 3 * found["exp_minus_dh_error"] < 0.2
    error = math.hypot(found["plaquette_error"], expected["plaquette_error"])
    assert abs(found["plaquette"] - expected["plaquette"]) < 3 * error < 0.01


@pytest.mark.parametrize("start", ["cold", "hot"])
def test_trajectories_are_accepted_from_the_first(start):
    """With half the usual steps, ΔH is what they give on 16 times the volume."""
    steps = hmc.DEFAULTS["steps"] // 2
    result = run(lattice=LARGER, beta=6.2, start=start, warmup=0, trajectories=15, steps=steps)
    assert result["acceptance"] > 0.6


@pytest.mark.parametrize("length", [30.0, 1e200])
def test_a_wild_trajectory_is_rejected_and_leaves_the_links(tmp_path, capsys, length):
    options = {"lattice": SMALL, "warmup": 0, "steps": 2, "length": length}
    run(trajectories=1, save=tmp_path / "first", **options)
    result = run(trajectories=6, save=tmp_path / "last", **options)
    assert result["acceptance"] == result["exp_minus_dh"] == 0 < result["plaquette"] < 1
    assert (tmp_path / "first").read_bytes() == (tmp_path / "last").read_bytes()
    assert "more --steps than 2" in capsys.readouterr().err


def test_no_change_of_energy_overflows():
    weights = dynamics.weight(np.array([np.nan, np.inf, 1e300, 0, -1e300]))
    assert weights[:4].tolist() == [0, 0, 0, 1] and 1 < weights[4] ** 2 < np.inf


def test_a_resumed_chain_is_the_same_bit_for_bit_on_other_nodes(tmp_path):
    options = {"lattice": SMALL, "beta": BETA, "warmup": 2, "steps": 2, "seed": 7}
    unbroken = run(trajectories=12, save=tmp_path / "whole", **options)
    assert 0 < unbroken["acceptance"] < 1
    run(trajectories=3, checkpoint=tmp_path / "c", **options)
    files = {"checkpoint": tmp_path / "c", "save": tmp_path / "rest", "plot": tmp_path / "p.svg"}
    assert run(nodes=2, trajectories=12, resume=True, **files) == unbroken
    assert (tmp_path / "rest").read_bytes() == (tmp_path / "whole").read_bytes()
    assert "trajectory" in (tmp_path / "p.svg").read_text()


def test_a_checkpoint_is_not_continued_as_another_chain(tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    run(lattice=SMALL, warmup=0, trajectories=2, checkpoint=ours)
    heatbath.main(canopy.Job(), lattice=SMALL, warmup=0, sweeps=1, checkpoint=theirs)
    saved = ours.read_bytes(), theirs.read_bytes()
    for program, path, options, cause in [
        (heatbath, ours, {}, "not of the heat bath.\nThe program hmc saved it"),
        (hmc, theirs, {}, "The program heatbath saved it"),
        (hmc, ours, {"steps": 5}, "has steps 12, not 5"),
        (hmc, ours, {"trajectories": 1}, "has made 2 trajectories"),
    ]:
        with pytest.raises(canopy.CanopyError, match=cause):
            program.main(canopy.Job(), checkpoint=path, resume=True, **options)
    assert (ours.read_bytes(), theirs.read_bytes()) == saved


def test_both_engines_make_the_same_chain():
    options = {"lattice": SMALL, "start": "hot", "warmup": 0, "trajectories": 1, "steps": 1}
    slow, fast = hmc.main(canopy.Job(engine="actors"), **options), run(**options)
    for key in ("plaquette", "acceptance", "exp_minus_dh"):
        assert slow[key] == pytest.approx(fast[key], rel=1e-10)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"steps": 0}, "steps must be"),
        ({"trajectories": 0}, "trajectories must be"),
        ({"warmup": -1}, "warmup must be"),
        ({"beta": math.nan}, "beta must be"),
        ({"length": 0.0}, "length must be"),
        ({"length": math.nan}, "length must be"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(canopy.CanopyError, match=cause):
        run(**options)


def test_a_chain_that_never_moves_claims_no_error():
    result = run(lattice=SMALL, steps=1, length=3.0, trajectories=8, warmup=0)
    assert (result["acceptance"], result["plaquette_error"]) == (0, None)


def test_a_precision_is_never_guessed(tmp_path):
    u = links.blank(job := canopy.Job(), SMALL, "double")
    with pytest.raises(canopy.CanopyError, match='"double" or "single"'):
        links.save(job, u, tmp_path / "u", None, 64)
    assert not list(tmp_path.iterdir())
