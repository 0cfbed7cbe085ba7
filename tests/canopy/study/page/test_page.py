"""What can be told of a page without a browser."""

import html
import json
import os
import pickle
import re

import numpy as np
import pytest

import canopy
from canopy import study
from canopy.cli import main
from canopy.study.page import document
from tests.launching import launch

LIMIT = 5_000_000


async def pull(site, u):
    site.write(u, await site.read(u, (1,)))


def written(result, tmp_path):
    result.html(tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < LIMIT
    return (tmp_path / "page.html").read_text()


def data_of(page):
    return json.loads(re.search(r'id="data">(.*?)</script>', page)[1])


def left_out(page):
    return html.unescape(re.search(r'<section id="left-out".*?</section>', page)[0])


def test_a_small_run_leaves_nothing_out(stencil, tmp_path):
    job = canopy.Job(nodes=4)
    recording = study.record(job)
    stencil(job)
    page = written(recording, tmp_path)
    assert "Nothing." in left_out(page)
    assert not re.search(r"https?:|url\(|@import|src=\"(?!data:)", page)


@pytest.mark.parametrize("coalescing", [None, "distinct", "hops=2", "buffer_bytes=16"])
@pytest.mark.parametrize("options", [{"threads": 3}, {"multithreading": False}], ids=str)
def test_the_replays_of_all_nodes_add_up_to_the_report(stencil, tmp_path, options, coalescing):
    job = canopy.Job(nodes=4, coalescing=coalescing, **options)
    recording = study.record(job)
    stencil(job, lattice=(6, 6), steps=1)
    (sweep,) = data_of(written(recording, tmp_path))["sweeps"]
    rounds = [x for replay in sweep["replays"] for x in replay["runs"][0]["rounds"]]
    report = job.report()

    def total(key):
        return sum(x[key] for x in rounds)

    assert (len(rounds), total("started"), total("ended")) == (report.rounds, 36, 36)
    assert total("suspended") == total("resumed") == report.suspensions
    assert (total("reads"), total("sent")) == (report.remote_reads, report.transfers)
    if coalescing != "hops=2":  # a replay ends at the first stop
        assert total("bytes") == report.bytes
    if coalescing is None:
        assert sum(pool["transfers"] for x in rounds for pool in x["pools"]) == report.transfers


def test_a_long_timeline_keeps_each_nodes_shares(tmp_path):
    job = canopy.Job(nodes=2, multithreading=False)
    recording = study.record(job)
    job.sweep(pull, job.grid(4000, owners="cyclic").field())
    page = written(recording, tmp_path)
    (timeline,) = data_of(page)["sweeps"][0]["timelines"]
    for row in timeline["rows"]:
        ends = [0, *(end * row["tick"] for end in row["ends"])]
        exact = sum(ends[n + 1] - ends[n] for n, kind in enumerate(row["kinds"]) if kind == 2)
        share = sum(parts[2] for parts in row["bins"]) / 100 / len(row["bins"])
        expected = job.report().by_node.communication[row["node"]]
        assert exact + share * (timeline["seconds"] - ends[-1]) == pytest.approx(expected, 0.01)
    assert "later spans" in left_out(page) and "later rounds" in left_out(page)


def test_thousands_of_nodes_and_sweeps_fit(tmp_path):
    job = canopy.Job(machine="fugaku", nodes=4096, predict=True)
    recording = study.record(job)
    u = job.grid(1 << 30).field()
    for _ in range(3000):
        job.sweep(pull, u)
    omitted = left_out(written(recording, tmp_path))
    assert "of 3,000 steps" in omitted and "16 nodes" in omitted and "even sample" in omitted


def test_many_tasks_with_long_names_fit(tmp_path):
    async def task(site, u):
        await pull(site, u)

    job = canopy.Job(nodes=2, predict=True)
    recording = study.record(job)
    u = job.grid(4).field()
    for number in range(100):
        task.__name__ = f"{number}{'<' * 20_000}"
        job.sweep(task, u)
    assert "The source of 60 tasks" in left_out(written(recording, tmp_path))


def test_of_a_huge_function_the_lines_that_cost_are_shown(tmp_path):
    source, padding = tmp_path / "huge.py", f"    # {'<&>' * 100}\n" * 2000
    source.write_text(
        f"async def task(site, u):\n{padding}    site.write(u, await site.read(u, (1,)))\n"
    )
    exec(compile(source.read_text(), str(source), "exec"), scope := {})
    job = canopy.Job(nodes=2)
    recording = study.record(job)
    job.sweep(scope["task"], job.grid(4).field())
    page = written(recording, tmp_path)
    assert "await site.read(u, (1,))" in page and "1,998 lines" in left_out(page)


def test_a_page_that_is_too_large_gets_less_of_everything(stencil):
    found = study.compare(stencil, {"lattice": (128, 128)}, nodes=4, explain=True)
    whole = document.page_of(found._filler())
    smaller = document.page_of(found._filler(), len(whole) // 3).decode()
    assert len(smaller) <= len(whole) // 3
    assert data_of(smaller)["sweeps"][0]["replays"]
    assert len(left_out(smaller)) > len(left_out(whole.decode()))


def test_a_task_that_does_not_trace_has_its_lines_and_its_replay(tmp_path):
    seen = []

    async def noisy(site, u):
        seen.append(await site.read(u, (1,)))

    job = canopy.Job(nodes=2)
    recording = study.record(job)
    job.sweep(noisy, job.grid(4).field())
    page = written(recording, tmp_path)
    assert job.report().tasks["noisy"].engine == "actors" and len(seen) == 4
    assert "seen.append(await site.read(u, (1,)))" in page
    assert data_of(page)["sweeps"][0]["replays"][0]["runs"][0]["rounds"][0]["suspended"] == 1


def test_a_straggler_among_many_nodes_is_in_every_view(tmp_path):
    async def lopsided(site, u):
        site.work(1e6 * (site.coords[0] == 201))

    job = canopy.Job(machine="ideal", nodes=300)
    recording = study.record(job)
    job.sweep(lopsided, job.grid(300).field())
    page = written(recording, tmp_path)
    assert 201 in [row["node"] for row in data_of(page)["sweeps"][0]["timelines"][0]["rows"]]
    assert 'title="node 201"' in page and '<td class="left">201</td>' in page


def test_the_links_that_carry_data_are_those_that_are_coloured(tmp_path):
    job = canopy.Job(machine="delta", nodes=4)
    recording = study.record(job)
    grid = job.grid(8)
    job.sweep(pull, grid.field(), over=grid.subset(np.arange(8) < 2))
    paths = re.findall(r'<path d="([^"]*)" class="load-(\d)"', written(recording, tmp_path))
    strokes = [(x.split("L"), load) for path, load in paths for x in path.split("M")[1:]]
    coloured = sum(start != stop and load != "0" for (start, stop), load in strokes)
    assert coloured == sum(x["kind"] == "link" for x in recording.to_dict()["load"]) > 0
    assert coloured < sum(start != stop for (start, stop), _ in strokes)


def test_a_job_with_no_sweep_has_a_page(tmp_path):
    assert "no sweep" in written(study.record(canopy.Job(nodes=2)), tmp_path)
    assert "no sweep" in written(study.compare(lambda job: None, nodes=2), tmp_path)


def test_recording_a_comparison_changes_no_figure(stencil, tmp_path):
    def figures(found):
        return re.sub(r'"wall_seconds": [^,]*', "", json.dumps(found.to_dict()))

    plain, usual, explained = (
        study.compare(stencil, nodes=4, explain=x) for x in (False, None, True)
    )
    assert figures(plain) == figures(usual) == figures(explained)
    assert data_of(written(explained, tmp_path))["sweeps"][0]["replays"]
    assert "explain=True" in written(usual, tmp_path) and "srcdoc" in usual._repr_html_()
    copy = pickle.loads(pickle.dumps(explained))
    assert copy == explained
    for found in plain, copy:
        assert "Speed-up from multithreading" in written(found, tmp_path)


def test_a_failure_keeps_the_old_file(tmp_path, monkeypatch):
    recording, path = study.record(canopy.Job()), tmp_path / "page.html"
    with pytest.raises(canopy.CanopyError, match="Cannot write"):
        recording.html(tmp_path / "missing" / "page.html")
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", lambda _: os.close(-1))
    with pytest.raises((OSError, canopy.CanopyError)):
        recording.html(path)
    assert [(x, x.read_text()) for x in tmp_path.iterdir()] == [(path, "old")]


def test_ranks_give_the_replay_of_one_process(tmp_path):
    line = "-m", "canopy", "run", "jacobi", "--size", "8x8", "--iterations", "2", "--nodes", "2"
    done = launch(2, *line, "--html", "ranks.html", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert main([*line[2:], "--html", str(tmp_path / "alone.html")]) == 0
    ranks, alone = ((tmp_path / f"{name}.html").read_text() for name in ("ranks", "alone"))
    assert data_of(ranks) == data_of(alone)
    assert data_of(ranks)["sweeps"][0]["replays"]
