import json

import pytest

import canopy
from canopy.base.text import Table, duration


@pytest.fixture
def report():
    async def task(site, u):
        return await site.read(u, (1,))

    task.__name__ = "<b>[red]\x1b[2J"
    job = canopy.Job(nodes=2)
    job.sweep(task, job.grid(4).field())
    return job.report()


def test_a_tasks_name_stays_text(report):
    assert r"<b>[red]\x1b[2J" in str(report)
    assert "&lt;b&gt;[red]" in report._repr_html_() and "<b>" not in report._repr_html_()


def test_every_time_is_labelled_emulated_or_measured(report):
    rows = {line[:21].strip(): line[21:].strip() for line in str(report).splitlines()}
    assert rows["emulated time"] == duration(report.emulated_seconds)
    assert rows["measured time (host)"] == duration(report.wall_seconds)


def test_the_dict_is_json(report):
    data = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert data["remote_reads"] == 2
    assert sum(data["time"].values()) == pytest.approx(data["emulated_seconds"])


def test_a_job_with_no_sweeps_prints():
    assert "0 s" in str(canopy.Job().report())


def test_a_table_wraps_its_widest_cells_between_words():
    rows = [["part", "where"], ["  link", "link +0 of chip (1, 2)"]]
    assert Table(rows, width=18).text().splitlines() == [
        "part         where",
        "------------------",
        "  link  link +0 of",
        "          chip (1,",
        "                2)",
    ]


@pytest.mark.parametrize(
    ("seconds", "text"), [(0, "0 s"), (2.5e-6, "2.50 µs"), (0.25, "250.0 ms"), (4000, "4,000.0 s")]
)
def test_durations(seconds, text):
    assert duration(seconds) == text


def test_phases_share_out_the_sweeps_and_the_innermost_wins():
    async def task(site, u):
        return await site.read(u, (1,))

    job = canopy.Job(nodes=2)
    u = job.grid(4).field()
    with job.phase("outer"):
        job.sweep(task, u)
        with job.phase("inner"):
            job.sweep(task, u)
        job.sweep(task, u)
    job.sweep(task, u)
    report = job.report()
    assert {name: x.sweeps for name, x in report.phases.items()} == {"outer": 2, "inner": 1}
    assert report.phases["inner"].emulated_seconds == report.emulated_seconds / 4
    assert report.tasks["task"].sweeps == 4
    assert "inner" in str(report)


@pytest.mark.parametrize(
    ("dtype", "threads", "note"),
    [
        (int, 512, "No flops"),
        (float, 512, "set by thread switches"),
        (float, None, "set by the overhead"),
    ],
)
def test_a_note_says_what_the_figures_hide(dtype, threads, note):
    async def task(site, u):
        site.write(u, 2 * await site.read(u, (1, 0)))

    job = canopy.Job(nodes=(4, 1), multithreading=bool(threads))
    job.sweep(task, job.grid((4, 64)).field(dtype=dtype))
    assert note in " ".join(job.report().notes)
