import numpy as np
import pytest

import canopy
from programs import flow
from programs.gauge_files import open_gauge
from programs.qcd import gradient_flow, links
from tests.programs.formats.gauge.fields import all_links
from tests.programs.qcd import dense
from tests.programs.qcd import whole_fields as whole

LATTICE = (4, 4, 4, 8)  # that of MILC's file, so that all share their kernels
KEYS = ("energy_temporal", "energy_spatial", "charge")
# From MILC's regression outputs, wilson_flow.wilson.2 and wilson_flow.symanzik.2.
MILC_AT_0 = 1.0578659327458, 1.030934998403563, 0.09554287095824406
MILC_AT_1 = {
    "wilson": (0.04943445691703316, 0.03297478460438698, 0.0004799888742834227),
    "symanzik": (0.0419356489459576, 0.02742531139858422, 0.0001064621400328506),
}


def run(engine="compiled", **options):
    return flow.main(canopy.Job(engine=engine), **options)


def at(result, index):
    return [result[key][index] for key in KEYS]


def stored(path, array):
    job = canopy.Job()
    links.save(job, job.grid(array.shape[:4]).from_numpy(array), path, None, "double")
    return path


@pytest.mark.parametrize("action", MILC_AT_1)
def test_the_flow_is_milcs(shared, action):
    result = run(gauge=shared / "data/gauge/milc_lat.sample.l4448.foreign", action=action)
    assert result["time"] == [n / 16 for n in range(17)]
    assert at(result, 0) == pytest.approx(MILC_AT_0, rel=1e-10)
    assert at(result, -1) == pytest.approx(MILC_AT_1[action], rel=1e-10)
    assert result["t0"] is result["w0"] is None


@pytest.mark.parametrize("action", MILC_AT_1)
def test_the_flow_commutes_with_a_gauge_transformation(tmp_path, action):
    u, g = whole.random_links(LATTICE), dense.random_su3(np.random.default_rng(1), LATTICE)
    first, second = (
        run(gauge=stored(tmp_path / "in", x), action=action, time=0.2, save=tmp_path / name)
        for name, x in (("first", u), ("second", whole.transformed(u, g)))
    )
    assert at(second, -1) == pytest.approx(at(first, -1), rel=1e-11)
    plain, turned = (all_links(open_gauge(tmp_path / name)) for name in ("first", "second"))
    np.testing.assert_allclose(turned, whole.transformed(plain, g), atol=1e-12)


def test_the_scheme_is_of_third_order_even_with_a_short_last_step():
    ends = [at(run(lattice=LATTICE, step=step, time=0.41), -1)[0] for step in (0.04, 0.02, 0.002)]
    assert (ends[0] - ends[2]) / (ends[1] - ends[2]) == pytest.approx(8, rel=0.15)


@pytest.mark.parametrize(
    ("step", "time", "times"),
    [
        (0.1, 0, [0]),
        (0.1, 0.35, [0, 0.1, 0.2, 0.3, 0.35]),
        (0.01, 0.07, [n / 100 for n in range(8)]),
        (50, 0.05, [0, 0.05]),
    ],
)
def test_the_last_step_ends_at_the_time(capsys, step, time, times):
    result = run(lattice=LATTICE, step=step, time=time)
    assert result["time"] == times
    assert {len(result[key]) for key in KEYS} == {len(times)}
    assert not capsys.readouterr().err


def test_the_scales_are_those_of_a_known_curve():
    times = np.arange(65) / 16
    energies = 0.2 / (1 + times / 4)  # t²E = 0.2 t² / (1 + t/4)
    t0, w0 = gradient_flow.scales(times, energies)
    t = w0**2
    assert 0.2 * t0**2 / (1 + t0 / 4) == pytest.approx(0.3, rel=1e-7)
    assert 0.2 * t**2 * (2 + t / 4) / (1 + t / 4) ** 2 == pytest.approx(0.3, rel=1e-5)
    assert gradient_flow.scales(times[:21], energies[:21]) == (None, pytest.approx(w0, rel=1e-5))
    with pytest.raises(canopy.CanopyError, match="ascend from 0"):
        gradient_flow.scales(times[1:], energies[1:])


def test_the_scales_are_found_and_drawn(tmp_path):
    result = run(lattice=LATTICE, plot=tmp_path / "flow.svg")
    energy = np.add(result["energy_temporal"], result["energy_spatial"])
    linear = np.interp(result["t0"], result["time"], np.square(result["time"]) * energy)
    assert linear == pytest.approx(0.3, rel=0.01)
    assert f"{result['w0']:.4f}" in (tmp_path / "flow.svg").read_text()


def test_the_actors_flow_a_lattice_of_odd_extents_downhill(tmp_path):
    u = whole.random_links((3, 1, 1, 3))
    run("actors", gauge=stored(tmp_path / "in", u), time=0.05, save=tmp_path / "out")
    assert whole.action(all_links(open_gauge(tmp_path / "out"))) < whole.action(u) - 1


@pytest.mark.parametrize("action", MILC_AT_1)
def test_the_stable_step_is_stable_and_a_larger_one_is_stopped(tmp_path, capsys, action):
    step, options = gradient_flow.STABLE_STEP[action], {"lattice": LATTICE, "action": action}
    energies = run(step=step, time=100 * step, **options)["energy_spatial"]
    assert (np.diff(energies[10:]) < 0).all() and not capsys.readouterr().err
    with pytest.raises(canopy.ConvergenceError, match=f"at most {step}"):
        run(step=1.2 * step, time=100 * step, save=tmp_path / "u", **options)
    assert "unstable" in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_a_damaged_file_is_refused(tmp_path):
    path = stored(tmp_path / "u", whole.random_links(LATTICE))
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    with pytest.raises(canopy.CanopyError, match="checksum"):
        run(gauge=path)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(({"step": x}, "step must be") for x in (0.0, -0.1, np.nan, np.inf)),
        *(({"time": x}, "time must be") for x in (-1.0, np.nan, np.inf)),
        ({"step": 1e-320}, "more than 1,000,000"),
        ({"action": "iwasaki"}, "wilson or symanzik"),
        ({"lattice": (4, 4, 4)}, "four extents"),
        ({"lattice": LATTICE, "gauge": "u"}, "not both"),
        ({"gauge": "u", "save": "u"}, "different files"),
        ({"gauge": "absent"}, "No such file"),
        ({"plot": "flow.doc"}, "must end in"),
    ],
)
def test_bad_options_are_refused(monkeypatch, tmp_path, options, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(canopy.CanopyError, match=cause):
        run(**options)
