"""Grid's measured runs. All of them take a minute, and are the benchmark `grid_errors`."""

import json
from pathlib import Path

import pytest

import canopy
from canopy import study
from programs.papers import grid

MEASURED = Path(__file__).parents[4] / "shared" / "data" / "measured"
RUNS = list(grid.measured_runs())


def error(name, slices, side, hosts, settings=None):
    [run] = [
        x for x in RUNS if (x.machine, x.slices, x.side, x.hosts) == (name, slices, side, hosts)
    ]
    machine = canopy.Machine.load(name).with_settings(settings or {})
    return grid.emulated_seconds(machine, run) / run.seconds - 1


def test_each_prediction_stands_beside_its_measurement(tmp_path):
    found = study.reproduce(grid.reproduce, {"most_hosts": 2, "most_side": 16}, machine="daint")
    heading, *rows = found.table
    assert [(row[2], row[-1]) for row in rows] == [("1", "fitted"), ("2", "partly fitted")] * 2
    errors = [float(row[4]) / float(row[3]) - 1 for row in rows if row[-1] != "fitted"]
    median, worst = found.claims[-2:]
    assert median.value == pytest.approx(sum(map(abs, errors)) / 2, abs=1e-3)
    assert worst.value == pytest.approx(max(errors, key=abs), abs=1e-3)
    assert median.holds and worst.holds
    assert median.role == worst.role == "partly fitted"
    assert heading[3] in str(found)
    found.plot(tmp_path / "grid.png")


@pytest.mark.parametrize(("rule", "role"), [("packet", "partly fitted"), ("flow", "predicted")])
def test_only_the_rule_that_was_chosen_on_the_runs_makes_them_partly_fitted(rule, role):
    run = next(x for x in RUNS if x.machine == "daint" and x.hosts > 1)
    assert grid.role_of(run, canopy.Machine.load("daint").with_settings({grid.RULE: rule})) == role


@pytest.mark.parametrize(("name", "point"), [("daint", (12, 32, 16)), ("tesseract", (16, 24, 8))])
def test_a_preset_states_its_worst_error(name, point):
    worst = error(name, *point)
    assert abs(worst) <= grid.WORST_WITHIN
    assert f"{worst:+.0%}".replace("-", "−") in canopy.Machine.load(name).spec.accuracy.known_error


@pytest.mark.parametrize("wrong", [{"host.interfaces": 1}, {"host.interface.bandwidth": "inf"}])
def test_a_wrong_model_fails(wrong):
    right, off = (abs(error("daint", 1, 32, 64, settings)) for settings in (None, wrong))
    assert right < grid.WORST_WITHIN < off


def test_daint_states_the_error_of_the_rule_that_its_runs_ruled_out():
    worst = error("daint", 12, 48, 64, {"transfers.switching": "flow"})
    assert worst < -grid.WORST_WITHIN
    assert f"−{-worst:.0%}" in canopy.Machine.load("daint").spec.accuracy.known_error


def test_a_report_repeats_the_known_error():
    with grid.job_for(canopy.Machine.load("lumi"), RUNS[0]) as job:
        grid.hop_once(job, RUNS[0])
    assert job.machine.spec.accuracy.known_error in job.report().notes[-1]
    assert job.report().bytes == 4 * 2 * 16**3 // 2 * 12 * 4  # half spinors, as Grid's


@pytest.mark.parametrize(
    ("machine", "options", "words"),
    [("qcdoc", {}, "no measurements of Grid on qcdoc"), (None, {"most_side": 8}, "that small")],
)
def test_what_was_not_measured_is_refused(machine, options, words):
    with pytest.raises(canopy.CanopyError, match=words):
        study.reproduce(grid.reproduce, options, machine=machine)


@pytest.mark.skipif(not MEASURED.exists(), reason="needs the published figures")
@pytest.mark.parametrize(("name", "file"), [("daint", "grid-daint"), ("lumi", "blind-grid-lumi")])
def test_the_times_are_the_published_ones(name, file):
    published = {
        (run["nodes"], x["L"], slices): 672
        * slices
        * x["L"] ** 4
        * run["ranks"]
        / run["nodes"]
        / x[key]
        for run in json.loads((MEASURED / f"{file}.json").read_text())["runs"]
        for x in run.get("Gflops_per_node_best", ())
        for key, slices in (("wilson", 1), ("dwf", 12))
        if x["L"] >= 16
    }
    ours = {(x.hosts, x.side, x.slices): 1e9 * x.seconds for x in RUNS if x.machine == name}
    assert ours == pytest.approx(published, rel=1e-3)
