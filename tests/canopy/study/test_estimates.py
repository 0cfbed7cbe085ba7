"""Whatever shows a figure that rests on estimated flops says so, and nothing else does."""

import csv
import json

import matplotlib
import pytest

import canopy
from canopy import study


@pytest.fixture(params=[False, True], ids=["traced", "estimated"])
def estimated(request):
    return request.param


@pytest.fixture
def program(estimated):
    async def smooth(site, u, log):
        if log is not None:
            log.append(site.coords)
        site.write(u, (await site.gather(u, site.grid.neighbors)).mean())

    def main(job):
        with job.phase("relax"):
            job.sweep(smooth, job.grid(8).field(), [] if estimated else None)

    return main


def lines(shown, *starts):
    found = [x for x in repr(shown).splitlines() if x.lstrip().startswith(starts)]
    assert len(found) >= len(starts)
    return found


def drawn(shown, folder):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        shown.plot(folder / "plot.svg")
    return (folder / "plot.svg").read_text()


def test_a_report_and_its_recording(program, estimated, tmp_path):
    job = canopy.Job(nodes=2, engine="actors")
    recording = study.record(job)
    program(job)
    report = job.report()
    for line in lines(report, "flops  ", "efficiency  ", "emulated time  "):
        assert line.endswith("(estimated)") == estimated
    assert [x.count("~") for x in lines(report, "smooth  ", "relax  ")] == [
        2 * estimated,
        6 * estimated,
    ]
    assert report._repr_html_().count("(estimated)") == 4 * estimated
    assert ("estimated" in drawn(recording, tmp_path)) == estimated
    recording.trace(tmp_path / "trace.json")
    about = json.loads((tmp_path / "trace.json").read_text())["otherData"]
    assert ("estimated" in about["run"]) == estimated


def test_a_comparison(program, estimated, tmp_path):
    comparison = study.compare(program, nodes=2, engine="actors")
    marks = [x.count("(estimated)") for x in lines(comparison, "emulated time  ", "Speed-up")]
    assert marks == [2 * estimated, estimated]
    assert comparison.to_dict()["flops_estimated"] is estimated
    assert ("estimated" in drawn(comparison, tmp_path)) == estimated


def test_a_series(program, estimated, tmp_path):
    series = study.scale(program, nodes=[1, 2], multithreading=True, engine="actors")
    assert [x.count("~") for x in lines(series, "1  ", "2  ")] == [3 * estimated] * 2
    assert [x["flops_estimated"] for x in series.to_dict()["points"]] == [estimated] * 2
    series.to_csv(tmp_path / "series.csv")
    rows = csv.DictReader((tmp_path / "series.csv").read_text().splitlines())
    assert {row["flops_estimated"] for row in rows} == {str(estimated).lower()}
    assert ("estimated" in drawn(series, tmp_path)) == estimated
