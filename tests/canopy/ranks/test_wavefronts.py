"""Passes on three ranks, against separate sweeps there and in one process."""

import pickle

import numpy as np
import pytest

from tests.canopy.ranks import wavefronts
from tests.canopy.wavefronts import story
from tests.launching import launch

RANKS = 3


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wavefronts")
    done = launch(RANKS, "-m", wavefronts.__name__, folder)
    assert done.returncode == 0, done.stderr
    return [pickle.loads((folder / f"{n}.pickle").read_bytes()) for n in range(RANKS)]


@pytest.mark.parametrize(("seed", "name"), [*enumerate(wavefronts.STORIES)])
def test_a_pass_has_the_bits_counts_and_times_of_separate_sweeps(found, seed, name):
    shape, boundary, settings = wavefronts.STORIES[name]
    fields = story(seed, shape, boundary, False, nodes=RANKS, **settings)[1]
    for own in found:
        for told, longest in (own[name, is_slow] for is_slow in (False, True)):
            np.testing.assert_equal(told, own[name, "separate"])
            np.testing.assert_equal(told[1], fields)
            assert longest > 3


@pytest.mark.parametrize(
    ("how", "lengths"),
    [
        ("asks", [2, 1]),
        ("forgets", [2]),
        ("has a thread", [2]),
        ("opens no block", []),
        ("has another job", [2, 1, 1]),
    ],
)
def test_all_ranks_go_along_with_one_that_ends_a_pass(found, how, lengths):
    for total, u, passes in (own[how] for own in found):
        assert total == pytest.approx(wavefronts.START.sum())
        assert np.array_equal(u, np.roll(wavefronts.START, -2, axis=0))
        assert passes == lengths


def test_a_rank_that_fails_in_a_block_waits_for_none_and_loses_no_sweep(found):
    assert all(np.array_equal(own["fails"], np.roll(wavefronts.START, -1, axis=0)) for own in found)


def test_a_pass_sends_the_reports_transfers_and_does_most_of_its_work_after_them(found):
    sent, transfers, runs = zip(*(own["messages"] for own in found), strict=True)
    assert sum(map(len, sent)) == transfers[0] > 0
    assert all(own[-1] > sum(own) / 2 for own in runs)
