import json

import attrs
import pytest

import canopy
from canopy.base.text import Table, duration
from canopy.job.job import runner_of
from canopy.job.ledger import Charge
from canopy.schedule.tally import Tallied, Tally
from tests.machine.builders import Round, Transfer, schedule_of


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


def test_a_note_says_that_integer_work_is_free():
    async def task(site, u):
        site.write(u, 2 * await site.read(u, (1,)))

    job = canopy.Job(nodes=4)
    job.sweep(task, job.grid(64).field(dtype=int))
    assert "No flops" in " ".join(job.report().notes)


def test_the_title_names_a_coalescing_and_a_note_says_if_it_is_unused():
    on, off = (canopy.Job(coalescing="keep", multithreading=x).report() for x in (True, False))
    assert str(on).splitlines()[0].endswith("coalescing keep") and not on.notes
    assert "coalescing" not in str(off).splitlines()[0]
    assert off.notes == ["The coalescing keep was not used, as multithreading is off."]


def test_a_tally_gives_what_was_asked_for_and_the_schedule_what_moved(capsys):
    plain = schedule_of([[Round([Transfer(1, 24, blocks=3)]), Round()], [Round()]])
    tally = Tally(7, 2, 3, 5, held_bytes=2**25 + 2**21, notes=("{task} kept {} as it was.",))
    schedule = Tallied(**attrs.asdict(plain, recurse=False), tally=tally)
    job = canopy.Job(nodes=2)
    ledger = runner_of(job).ledger
    for phase in "ab":
        with job.phase(phase):
            ledger.charge("t", Charge(ledger.bill(schedule, (2,), []), "compiled", "", ""), 0, 0, 0)
    report = job.report()
    names = "remote_reads", "remote_writes", "rounds", "suspensions", "blocks", "bytes"
    assert [getattr(report, name) for name in names] == [14, 4, 6, 10, 6, 48]
    assert (report.coalescing_degree, report.held_bytes) == (9, tally.held_bytes)
    assert report.notes.count("t kept {} as it was.") == 1
    assert "coalescing holds, exceed an emulated node's memory (dram) by 2.0 MiB" in " ".join(
        capsys.readouterr().err.split()
    )
    assert "blocks" in str(report) and "35,651,584 bytes" in str(report)
