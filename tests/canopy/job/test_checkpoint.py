import io
import json
import os
import tracemalloc
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import canopy
from canopy.job.checkpoint import crc, members

RELEASED = Path(__file__).with_name("checkpoint_version_1.npz")
VALUES = np.arange(30.0).reshape(3, 5, 2) * (1 + 2j)


async def jiggle(site, u):
    site.write(u, await site.read(u, (1, 0)) + site.normal(2))


def save_example(path):
    job = canopy.Job(nodes=2, seed=11)
    job.random_epoch = 4
    grid = job.grid((3, 5), ("open", "periodic"))
    u, flags = grid.from_numpy(VALUES, outside=[1j, 2]), grid.from_numpy(VALUES.real[..., 0] > 9)
    extras = {"step": 7, "history": np.arange(3) / 3, "z": 1j, "settings": {"beta": 0.1}}
    canopy.save_checkpoint(path, job, u=u, flags=flags, **extras)
    return job, u


def check_example(state, job):
    assert (job.seed, job.random_epoch) == (11, 4)
    assert np.array_equal(state["u"].to_numpy(), VALUES)
    assert np.array_equal(state["flags"].to_numpy(), VALUES.real[..., 0] > 9)
    assert state["flags"].grid is state["u"].grid
    assert (state["step"], state["z"], state["settings"]) == (7, 1j, {"beta": 0.1})
    assert np.array_equal(state["history"], np.arange(3) / 3)


def test_a_run_goes_on_bit_for_bit_on_other_nodes(tmp_path):
    first, u = save_example(tmp_path / "c")
    second = canopy.Job(nodes=7)
    state = canopy.load_checkpoint(tmp_path / "c", second)
    check_example(state, second)
    first.sweep(jiggle, u)
    second.sweep(jiggle, state["u"])
    assert np.array_equal(state["u"].to_numpy(), u.to_numpy())


def test_a_file_of_version_1_still_opens():
    job = canopy.Job()
    check_example(canopy.load_checkpoint(RELEASED, job), job)


def test_a_given_field_is_filled_in_place_and_must_fit(tmp_path):
    save_example(tmp_path / "c")
    job = canopy.Job()
    wrong = job.grid((3, 4)).field(2, complex)
    with pytest.raises(canopy.CanopyError, match=r"3x5.*the field given.*3x4"):
        canopy.load_checkpoint(tmp_path / "c", job, u=wrong)
    assert job.random_epoch == 0
    u = job.grid((3, 5)).field(2, complex)
    state = canopy.load_checkpoint(tmp_path / "c", job, u=u)
    assert state["u"] is u
    check_example(state, job)


def test_numpy_opens_a_checkpoint(tmp_path):
    save_example(tmp_path / "c")
    with np.load(tmp_path / "c") as archive:
        assert np.array_equal(archive["u"], VALUES)


def test_a_cut_or_damaged_file_is_refused_or_reads_as_the_whole_one(tmp_path):
    path, rng = tmp_path / "c", np.random.default_rng(0)
    save_example(path)
    whole = path.read_bytes()
    for length in range(0, len(whole), 37):
        path.write_bytes(whole[:length])
        with pytest.raises(canopy.CanopyError, match="cut short"):
            canopy.load_checkpoint(path, canopy.Job())
    refused = 0
    for position in range(0, len(whole), 3):
        damaged, job = bytearray(whole), canopy.Job()
        damaged[position] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            check_example(canopy.load_checkpoint(path, job), job)
        except canopy.CanopyError:
            refused += 1
            assert (job.seed, job.random_epoch) == (0, 0)
    assert refused > len(whole) / 6


@pytest.fixture(scope="module")
def rewritten(tmp_path_factory):
    """Loads the example with one member changed and right CRCs. Gives None if it is refused."""
    path = tmp_path_factory.mktemp("lies") / "c"

    def load(name, change):
        with zipfile.ZipFile(RELEASED) as old, zipfile.ZipFile(path, "w") as new:
            for member in old.namelist():
                data = old.read(member)
                new.writestr(member, change(data) if member == name else data)
        job = canopy.Job()
        tracemalloc.start()
        try:
            return canopy.load_checkpoint(path, job)
        except canopy.CanopyError:
            assert (job.seed, job.random_epoch) == (0, 0)
            return None
        finally:
            _, peak = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            assert peak < 10e6

    canopy.load_checkpoint(RELEASED, canopy.Job())  # its imports are not counted
    return load


LIES = st.sampled_from([None, -1, 0, 7, 2**40, 2**70, 0.5, float("inf"), "u", [], [2**20] * 2, {}])


@given(data=st.data(), lie=LIES)
def test_a_lying_index_gives_no_wrong_field(rewritten, data, lie):
    def change(text):
        index = node = json.loads(text)
        while True:
            key = data.draw(st.sampled_from([*node] if type(node) is dict else range(len(node))))
            if not isinstance(node[key], dict | list) or not data.draw(st.integers(0, 3)):
                node[key] = lie
                return json.dumps(index)
            node = node[key]

    state = rewritten("checkpoint.json", change)
    if state and "u" in state:
        assert np.array_equal(state["u"].to_numpy(), VALUES)


@given(
    name=st.sampled_from(["u.npy", "u.outside.npy", "flags.npy", "history.npy"]),
    shape=st.lists(st.sampled_from([-5, -3, 0, 3, 5, 2**14, 2**70]), max_size=4).map(tuple),
    dtype=st.sampled_from(["<c32", "|O", "|V16", "<U1", "<M8[s]", "<i2"]).map(np.dtype),
)
def test_a_lying_header_is_refused(rewritten, name, shape, dtype):
    def change(data):
        return members.npy_header(shape, dtype) + np.load(io.BytesIO(data)).tobytes()

    assert rewritten(name, change) is None


@given(st.lists(st.tuples(st.binary(), st.integers(0, 70_000)), max_size=5))
def test_the_crcs_of_parts_combine_to_that_of_the_whole(pairs):
    parts = [start + bytes(zeros) for start, zeros in pairs]
    after = [sum(map(len, parts[n + 1 :])) for n in range(len(parts))]
    assert crc.combined([*map(zlib.crc32, parts)], after) == zlib.crc32(b"".join(parts))


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_what_is_no_file_is_refused(tmp_path, make):
    make(tmp_path / "c")
    with pytest.raises(canopy.CanopyError, match="not a file"):
        canopy.load_checkpoint(tmp_path / "c", canopy.Job())


def test_a_newer_version_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "c", "w") as archive:
        archive.writestr("checkpoint.json", json.dumps({"version": 2}))
    with pytest.raises(canopy.CanopyError, match="format version 2"):
        canopy.load_checkpoint(tmp_path / "c", canopy.Job())


@pytest.mark.parametrize("value", [object(), np.array([None]), [np.zeros(2)], {1: "key"}])
def test_what_would_not_come_back_is_refused_and_the_old_file_stays(tmp_path, value):
    job, _ = save_example(tmp_path / "c")
    before = (tmp_path / "c").read_bytes()
    with pytest.raises(canopy.CanopyError, match="thing"):
        canopy.save_checkpoint(tmp_path / "c", job, thing=value)
    assert (tmp_path / "c").read_bytes() == before


@pytest.mark.parametrize("function", [canopy.save_checkpoint, canopy.load_checkpoint])
def test_exchanged_arguments_are_named(function):
    with pytest.raises(canopy.CanopyError, match="a path and then a job, not Job and str"):
        function(canopy.Job(), "run.npz")
