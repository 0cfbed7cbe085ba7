import numpy as np
import pytest

import canopy
from programs import cg
from programs.gauge_files import write_gauge
from tests.programs.qcd import dense

CHROMA = [0.034234, 0.694755, 0.034269, 0.00598865, 0.00166017, 0.000545867, 0.00018601, 6.4102e-05]
SMALL = (2, 2, 2, 4)


def run(engine="compiled", nodes=4, **options):
    job = canopy.Job(nodes=nodes, engine=engine)
    return cg.main(job, **options), job.report()


def test_the_pion_correlator_is_chromas(shared):
    gauge = shared / "data/gauge/chroma_gfix.cfg1"
    options = {"kappa": 0.11, "time_boundary": "dirichlet", "source": (0, 0, 0, 1)}
    result, _ = run(nodes=16, gauge=gauge, pion=True, **options)
    assert result["pion"] == pytest.approx(CHROMA, rel=1e-5)
    assert result["residual"] <= 1e-10


@pytest.mark.parametrize(
    ("boundary", "phase", "more"),
    [
        ("antiperiodic", -1, {}),
        ("periodic", 1, {}),
        ("dirichlet", 0, {}),
        ("antiperiodic", -1, {"collapse": True}),
        ("antiperiodic", -1, {"precision": "mixed", "collapse": True, "sources": 12}),
        ("antiperiodic", -1, {"precision": "mixed", "two_rows": True, "sources": 5}),
        ("dirichlet", 0, {"two_rows": True}),
    ],
)
def test_the_correlator_is_that_of_the_dense_inverse(tmp_path, boundary, phase, more):
    links, kappa, source = (
        dense.random_su3(np.random.default_rng(2), (*SMALL, 4)),
        0.13,
        (1, 0, 1, 2),
    )
    plaquette, trace = dense.plaquette(links), np.einsum("...ii", links).real.mean() / 3
    write_gauge(tmp_path / "u", SMALL, links, format="ildg", plaquette=plaquette, link_trace=trace)
    options = {"kappa": kappa, "time_boundary": boundary, "source": source, **more}
    result, _ = run(gauge=tmp_path / "u", pion=True, **options)

    links[:, :, :, -1, 3] *= phase
    hopping = dense.hopping_matrix(links)
    inverse = np.linalg.inv((np.eye(len(hopping)) - kappa * hopping) / (2 * kappa))
    columns = inverse.reshape(*SMALL, 12, *SMALL, 12)[(..., *source, slice(None))]
    assert result["pion"] == pytest.approx((abs(columns) ** 2).sum(axis=(0, 1, 2, 4, 5)), rel=1e-8)
    assert result["plaquette"] == pytest.approx(plaquette, abs=1e-14)
    assert result["residual"] <= 1e-10


@pytest.mark.parametrize("options", [{"precision": "mixed"}, {"two_rows": True}])
def test_a_quicker_operator_takes_about_as_many_iterations_and_moves_fewer_bytes(options):
    (plain, whole), (quick, less) = run(lattice=SMALL), run(lattice=SMALL, **options)
    assert quick["residual"] <= 1e-10 and quick["iterations"] <= plain["iterations"] + 3
    assert less.bytes < 0.95 * whole.bytes


def test_sources_at_once_give_the_same_bits_counts_and_times(monkeypatch):
    monkeypatch.setattr("canopy.job.wavefront.FEWEST_BYTES", 1)
    (alone, one), (abreast, five) = (run(lattice=SMALL, pion=True, sources=n) for n in (1, 5))
    assert alone == abreast
    assert (one.transfers, one.emulated_seconds) == (five.transfers, five.emulated_seconds)


def test_a_mixed_solve_can_be_predicted():
    options = {"lattice": SMALL, "iterations": 2, "precision": "mixed", "two_rows": True}
    cg.main(job := canopy.Job(nodes=4, predict=True), **options)
    assert job.report().emulated_seconds == run(**options)[1].emulated_seconds


@pytest.mark.parametrize("collapse", [False, True])
def test_both_engines_solve_alike_with_the_same_transfers(collapse):
    options = {"lattice": SMALL, "iterations": 2, "collapse": collapse}
    (slow, on_actors), (fast, compiled) = run("actors", **options), run(**options)
    assert slow["residual"] == pytest.approx(fast["residual"], rel=1e-12)
    for figure in ("remote_reads", "transfers", "bytes", "flops", "emulated_seconds"):
        assert getattr(on_actors, figure) == getattr(compiled, figure) > 0


def test_the_result_is_the_same_on_any_number_of_nodes():
    assert run(nodes=1, lattice=(4, 4, 4, 6))[0] == run(nodes=12, lattice=(4, 4, 4, 6))[0]


@pytest.mark.parametrize("precision", ["double", "single"])
def test_a_fixed_number_of_iterations_runs_on_past_convergence(precision):
    result, report = run(lattice=SMALL, iterations=400, precision=precision)
    assert result["iterations"] == report.tasks["descend"].sweeps == 400
    assert 1e-18 < result["residual"] < 1e-6  # the true residual stops at rounding, unlike CG's own


def test_the_report_leaves_out_the_set_up():
    assert not {"randomize", "plaquettes", "impose_phases"} & set(run(lattice=SMALL)[1].tasks)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_iterations": 3}, "after 3 iterations"),
        ({"precision": "single", "tolerance": 1e-12}, "rounding in complex64"),
        ({"precision": "mixed", "max_iterations": 20}, "after 20 iterations"),
        ({"precision": "mixed", "tolerance": 1e-20}, "rounding in complex128"),
        ({"kappa": 1e100}, "NaN or an overflow in iteration"),
        ({"kappa": 1e200}, "NaN or an overflow in iteration"),
    ],
)
def test_no_convergence_is_an_error(options, cause):
    with pytest.raises(canopy.ConvergenceError, match=cause):
        run(lattice=SMALL, **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"lattice": (4, 4, 4)}, "four extents"),
        ({"lattice": (4, 4, 4, 5)}, "even extents"),
        ({"lattice": SMALL, "source": (0, 0, 0, 4)}, "not a site"),
        ({"lattice": SMALL, "gauge": "file"}, "not both"),
        ({"kappa": float("nan")}, "kappa"),
        ({"tolerance": 0.0}, "tolerance"),
        ({"iterations": -1}, "negative"),
        ({"sources": 13, "pion": True}, "from 1 to 12"),
        ({"sources": 2}, "Without --pion"),
        ({"two_rows": True, "collapse": True}, "not both"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(canopy.CanopyError, match=cause):
        run(**options)
