import importlib.util

import pytest

import canopy
from canopy import study
from canopy.study import tape

ENGINES = [{"engine": "actors"}, {"engine": "compiled"}, {"predict": True}]


async def two_ahead(site, u):
    return await site.read(u, (2,))


async def wide(site, u, v):
    near = await site.read(u, (1,))
    far = await two_ahead(site, u)
    site.add(v, near + far, (-1,))


def line_of(function, offset):
    return function.__code__.co_firstlineno + offset


def counts(recording):
    keys = "remote_reads", "repeats", "remote_writes", "bytes"
    return {x["line"]: tuple(x[key] for key in keys) for x in recording.to_dict()["lines"]}


@pytest.mark.parametrize("options", ENGINES, ids=str)
@pytest.mark.parametrize("unfolded", [1, 64])
def test_the_lines_add_up_over_all_sweeps(options, unfolded, monkeypatch):
    monkeypatch.setattr(tape, "_MAX_UNFOLDED", unfolded)
    job = canopy.Job(nodes=4, **options)
    recording = study.record(job)
    grids = job.grid(16), job.grid(20)
    fields = [(grid.field(), grid.field()) for grid in grids]
    for u, v in 3 * fields:
        job.sweep(wide, u, v)
    # Each node reads the next one's first value once from each line, and its second value once.
    n, found = 4 * 6, counts(recording)
    near, far, change = line_of(wide, 1), line_of(two_ahead, 1), line_of(wide, 3)
    assert {line: (x[0], x[2], x[3]) for line, x in found.items()} == {
        near: (n, 0, 8 * n),
        far: (2 * n, 0, 16 * n),
        change: (0, n, 8 * n),
    }
    assert found[near][1] + found[far][1] == n
    assert counts(recording) == found, "reading them changes nothing"
    assert f"test_lines.py:{far}" in str(recording)
    assert "return await site.read(u, (2,))" in str(recording)
    job.reset_report()
    assert counts(recording) == {}


def test_the_source_is_that_which_ran(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("async def pull(site, u):\n    site.write(u, await site.read(u, (1,)))\n")
    spec = importlib.util.spec_from_file_location("edited", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    job = canopy.Job(nodes=2)
    recording = study.record(job)
    job.sweep(module.pull, job.grid(4).field())
    path.write_text("# all new\n" * 5)
    (row,) = recording.to_dict()["lines"]
    assert (row["file"], row["line"]) == (str(path), 2)
    assert row["source"] == "site.write(u, await site.read(u, (1,)))"


def test_a_task_with_no_source_still_has_its_costs(tmp_path):
    exec("async def pull(site, u):\n    site.write(u, await site.read(u, (1,)))", scope := {})
    job = canopy.Job(nodes=2)
    recording = study.record(job)
    job.sweep(scope["pull"], job.grid(4).field())
    (row,) = recording.to_dict()["lines"]
    assert (row["source"], row["remote_reads"]) == (None, 2)
    recording.html(tmp_path / "run.html")
    assert "The source was not found." in (tmp_path / "run.html").read_text()
