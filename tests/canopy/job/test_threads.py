"""Another thread never sees half of a change."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

import canopy
from canopy import collectives, study
from canopy.engines.compiled.executable import CompiledSweep
from canopy.job.job import runner_of
from canopy.lattice import memory, values
from canopy.lattice.storage import Storage
from canopy.lattice.view import View

SIZE = 64


async def step(site, u, v):
    site.write(u, await site.read(u, (1,)) + 1 + 0 * site.random())
    site.write(v, await site.read(v) + 1)


@pytest.fixture
def other():
    with ThreadPoolExecutor(1) as pool:
        yield pool


def started(engine="auto"):
    job = canopy.Job(engine=engine, nodes=2)
    grid = job.grid(SIZE)
    return job, grid.field(), grid.field()


def meanwhile(monkeypatch, owner, name, other, action):
    """Start `action` on the other thread at the first call of a method, and let it get on."""
    original, futures, first = getattr(owner, name), [], threading.Lock()

    def interposed(*args):
        if first.acquire(blocking=False):
            futures.append(other.submit(action))
            wait(futures, timeout=0.05)
        return original(*args)

    monkeypatch.setattr(owner, name, interposed)
    return futures


def saved(job, u, v, path):
    canopy.save_checkpoint(path, job, u=u, v=v)
    again = canopy.Job()
    state = canopy.load_checkpoint(path, again)
    return [again.random_epoch, *state["u"].to_numpy(), *state["v"].to_numpy()]


LOOKS = {
    "to_numpy": lambda job, u, v, path: u.to_numpy(),
    "local_pieces": lambda job, u, v, path: [x for _, piece in u.local_pieces() for x in piece],
    "report": lambda job, u, v, path: [job.report().sweeps],
    "recording": lambda job, u, v, path: [study.record(job).to_dict()["report"]["sweeps"]],
    "epoch": lambda job, u, v, path: [job.random_epoch],
    "checkpoint": saved,
}


@pytest.mark.parametrize("engine", ["actors", "compiled"])
@pytest.mark.parametrize("look", LOOKS)
def test_a_look_waits_for_the_end_of_a_commit(monkeypatch, other, tmp_path, engine, look):
    job, u, v = started(engine)
    study.record(job)
    job.sweep(step, u, v)
    owner, name = (Storage, "touch") if engine == "actors" else (CompiledSweep, "commit")
    seen = meanwhile(
        monkeypatch, owner, name, other, lambda: LOOKS[look](job, u, v, tmp_path / "c")
    )
    job.sweep(step, u, v)
    assert set(seen[0].result()) == {2}


@pytest.mark.parametrize("look", ["to_numpy", "checkpoint"])
def test_a_sweep_waits_for_the_end_of_a_look(monkeypatch, other, tmp_path, look):
    job, u, v = started()
    job.sweep(step, u, v)
    swept = meanwhile(monkeypatch, Storage, "get", other, lambda: job.sweep(step, u, v))
    assert set(LOOKS[look](job, u, v, tmp_path / "c")) == {1}
    swept[0].result()
    assert set(u.to_numpy()) == {2}


@pytest.mark.parametrize("change", ["assign", "collective", "checkpoint"])
def test_a_sweep_waits_for_the_end_of_another_change(monkeypatch, other, tmp_path, change):
    job, u, v = started()
    job.sweep(step, u, v)
    fives = u.grid.from_numpy(np.full(SIZE, 5.0))
    canopy.save_checkpoint(tmp_path / "c", job, u=fives, v=fives)
    owner, name = (View, "assign") if change == "checkpoint" else (Storage, "put")
    swept = meanwhile(monkeypatch, owner, name, other, lambda: job.sweep(step, u, v))
    if change == "assign":
        u.assign(5.0)
    elif change == "collective":
        collectives.all_to_all(job, fives, u)
    else:
        canopy.load_checkpoint(tmp_path / "c", job, u=u, v=v)
    swept[0].result()
    assert set(u.to_numpy()) == {6}


@pytest.mark.parametrize(
    "change",
    [
        lambda job, u, v: u.assign(7.0),
        lambda job, u, v: job.sweep(step, u, v),
        lambda job, u, v: collectives.all_to_all(job, v, u),
        lambda job, u, v: setattr(job, "random_epoch", 7),
        lambda job, u, v: job.random(),
    ],
)
def test_a_change_during_a_sweep_is_refused_and_a_look_does_not_wait(monkeypatch, other, change):
    job, u, v = started()
    prepare = runner_of(job).engines.first.prepare

    def try_both(sweep, binding):
        assert set(other.submit(u.to_numpy).result(60)) == {0}
        with pytest.raises(canopy.CanopyError, match="sweep"):
            other.submit(change, job, u, v).result(60)
        return prepare(sweep, binding)

    monkeypatch.setattr(runner_of(job).engines.first, "prepare", try_both)
    job.sweep(step, u, v)
    assert set(u.to_numpy()) == {1} and job.random_epoch == 1


@pytest.fixture
def halfway(monkeypatch):
    """A job, its fields, and the pieces of one that are left after the first."""
    monkeypatch.setattr(values, "SLAB_NUMBERS", 16)
    job, u, v = started()
    pieces = u.local_pieces()
    next(pieces)
    return job, u, v, pieces


def test_the_pieces_of_one_pass_belong_together(halfway, other):
    job, u, v, pieces = halfway
    other.submit(job.sweep, step, u, v).result(60)
    u.assign(3.0)
    assert [piece.tolist() for _, piece in pieces] == [[0] * 16] * 3


def test_a_reader_with_no_room_for_its_pieces_fails_alone(halfway, other, monkeypatch):
    job, _, _, pieces = halfway
    with monkeypatch.context() as patch:
        patch.setattr(memory, "limit", lambda: (0, "it has"))
        other.submit(collectives.barrier, job).result(60)
    with pytest.raises(canopy.CanopyError, match="memory"):
        next(pieces)
