import gc
import itertools
import json
import weakref
from collections import defaultdict

import pytest

import canopy
from canopy import study
from canopy.study import tape
from tests.canopy.job import limited


async def pull(site, u):
    site.write(u, await site.read(u, (1,)) + 1)


async def push(site, u):
    site.write(u, 1.0, (1,))


def recorded(**options):
    job = canopy.Job(**options)
    return job, study.record(job)


def spans_by_thread(path):
    threads = defaultdict(list)
    for event in json.loads(path.read_text())["traceEvents"]:
        if event["ph"] == "X":
            threads[event["tid"]].append(event)
    return threads


@pytest.mark.parametrize(("task", "step"), [(pull, -1), (push, 1)])
def test_traffic_runs_the_way_that_the_values_do(task, step):
    job, recording = recorded(nodes=4)
    u = job.grid(8).field()
    for _ in range(3):
        job.sweep(task, u)
    expected = [{"source": i, "target": (i + step) % 4, "bytes": 24} for i in range(4)]
    assert recording.to_dict()["traffic"] == expected


def test_traffic_on_many_nodes_is_binned(monkeypatch):
    monkeypatch.setattr(tape, "MAX_BINS", 2)
    job, recording = recorded(nodes=4)
    job.sweep(pull, job.grid(8).field())
    traffic = [tuple(entry.values()) for entry in recording.to_dict()["traffic"]]
    assert traffic == [(0, 0, 8), (0, 2, 8), (2, 0, 8), (2, 2, 8)]


def test_the_plot_names_a_straggler_and_blames_no_idle_port(tmp_path):
    job, recording = recorded(nodes=16)
    limited.heavy_hub(job)
    recording.plot(tmp_path / "run.svg")
    text = (tmp_path / "run.svg").read_text(encoding="utf-8")
    assert "limit: straggler, node 5" in text and "bottleneck" not in text


def test_the_busiest_resource_is_the_reports_bottleneck(stencil):
    machine = canopy.Machine.load("acpmaps").with_settings({"crossbar.bus.bandwidth": 1e3})
    job, recording = recorded(machine=machine, nodes=64)
    stencil(job)
    busiest, report = recording.to_dict()["load"][0], job.report()
    assert busiest["resource"] == report.bottleneck
    assert busiest["load"] == pytest.approx(report.bottleneck_load)
    assert "bus" in report.bottleneck.split()


@pytest.mark.parametrize("posting", ["blocking", "together"])
def test_the_trace_adds_up_to_the_report(stencil, tmp_path, capsys, posting):
    machine = canopy.Machine.load("delta").with_settings({"transfers.posting": posting})
    job, recording = recorded(machine=machine, nodes=9)
    stencil(job)
    recording.trace(tmp_path / "t.json")
    threads, report = spans_by_thread(tmp_path / "t.json"), job.report()
    seconds, moved = defaultdict(float), []
    for span in itertools.chain(*threads.values()):
        seconds[span["name"]] += span["dur"] * 1e-6
        moved += [span["args"]["bytes"]] if span["name"] == "transfer" else []
    assert (len(moved), sum(moved)) == (report.transfers, report.bytes)
    assert seconds["smooth"] + seconds["global sum"] == pytest.approx(report.emulated_seconds, 1e-4)
    for part in "compute", "switching", "communication", "waiting":
        assert seconds[part] / 9 == pytest.approx(report.time[part], 1e-3)
    for spans in threads.values():
        assert all(a["ts"] + a["dur"] < b["ts"] + 1e-4 for a, b in itertools.pairwise(spans))
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(("task", "step"), [(pull, -1), (push, 1)])
def test_arrows_join_spans_the_way_that_the_values_go(tmp_path, task, step):
    job, recording = recorded(nodes=4)
    u = job.grid(8).field()
    for _ in range(2):
        job.sweep(task, u)
    recording.trace(tmp_path / "t.json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    node_of = {x["pid"]: x["args"]["name"] for x in events if x["name"] == "process_name"}
    threads, arrows = spans_by_thread(tmp_path / "t.json"), defaultdict(list)
    for event in events:
        if event["ph"] in "sf":
            arrows[event["cat"], event["name"], event["id"]].append(event)
            spans = threads[event["tid"]]
            assert sum(x["ts"] <= event["ts"] <= x["ts"] + x["dur"] for x in spans) == 1
    assert all((a["ph"], b["ph"], b["bp"]) == ("s", "f", "e") for a, b in arrows.values())
    assert sorted((node_of[a["pid"]], node_of[b["pid"]]) for a, b in arrows.values()) == sorted(
        2 * [(f"node {i}", f"node {(i + step) % 4}") for i in range(4)]
    )


def test_the_trace_has_the_reports_rounds_and_blocks(stencil, tmp_path):
    job, recording = recorded(nodes=4, threads=3)
    stencil(job)
    recording.trace(tmp_path / "t.json")
    spans = list(itertools.chain(*spans_by_thread(tmp_path / "t.json").values()))
    rounds, transfers = ([x for x in spans if x["name"] == name] for name in ("round", "transfer"))
    assert len(rounds) == job.report().rounds
    assert sum(x["args"]["blocks"] for x in transfers) == job.report().blocks
    for transfer in transfers:
        own = (x for x in rounds if x["pid"] == transfer["pid"] and x["ts"] <= transfer["ts"])
        assert max(own, key=lambda x: x["ts"])["args"]["round"] == transfer["args"]["round"]


@pytest.mark.parametrize("limit", [1, 30, 300])
def test_a_long_trace_is_cut_and_says_so(stencil, tmp_path, capsys, limit):
    job, recording = recorded(nodes=4)
    stencil(job, steps=50)
    recording.trace(tmp_path / "t.json", max_events=limit)
    assert limit // 2 < sum(map(len, spans_by_thread(tmp_path / "t.json").values())) <= limit + 1
    assert "of 50 sweeps" in capsys.readouterr().err
    assert "cut short" in json.loads((tmp_path / "t.json").read_text())["otherData"]["cut"]


def test_only_a_few_sweeps_are_kept_in_full(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(tape, "MAX_KEPT_SWEEPS", 2)
    job, recording = recorded(nodes=2, engine="actors")
    schedules, note = [], tape.Tape.note
    monkeypatch.setattr(
        tape.Tape, "note", lambda *args: schedules.append(weakref.ref(args[2])) or note(*args)
    )
    for size in range(4, 104):
        job.sweep(pull, job.grid(size).field())
    gc.collect()
    assert len(schedules) == 100
    assert sum(schedule() is not None for schedule in schedules) == 2
    assert recording.to_dict()["traffic"][0]["bytes"] == 800
    recording.trace(tmp_path / "t.json")
    assert "2 of 100 sweeps" in capsys.readouterr().err


def test_it_starts_afresh_with_the_report(stencil, tmp_path):
    job = canopy.Job(nodes=2)
    stencil(job)
    with pytest.raises(canopy.CanopyError, match="already run sweeps"):
        study.record(job)
    job.reset_report()
    recording = study.record(job)
    stencil(job)
    job.reset_report()
    recording.trace(tmp_path / "t.json")
    assert recording.to_dict()["traffic"] == recording.to_dict()["load"] == []
    assert not spans_by_thread(tmp_path / "t.json")
    assert "data:image/png" in recording._repr_html_()


def test_a_tasks_name_stays_text(tmp_path):
    async def task(site, u):
        site.write(u, await site.read(u, (1,)))

    task.__name__ = name = r'$\frac{$ "[red]"'
    job, recording = recorded(nodes=2)
    job.sweep(task, job.grid(4).field())
    recording.plot(tmp_path / "run.svg")
    recording.trace(tmp_path / "t.json")
    assert r"$\frac{$" in (tmp_path / "run.svg").read_text()
    assert spans_by_thread(tmp_path / "t.json")[1][0]["name"] == name
    assert name in str(recording)
