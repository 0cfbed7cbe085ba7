"""Generated tasks with loops and guarded accesses give on three ranks what the actors give."""

import pickle

import numpy as np

from tests.canopy.random_tasks import loops
from tests.launching import launch

SEEDS = 100, 112


def compare(folder, first, end):
    done = launch(3, "-m", loops.__name__, first, end, cwd=folder)
    assert done.returncode == 0, done.stderr
    found = [pickle.loads((folder / f"{rank}.pickle").read_bytes()) for rank in range(3)]
    for seed, on_ranks in zip(range(first, end), zip(*found, strict=True), strict=True):
        expected, _ = loops.outcome(case := loops.write(seed), "actors", nodes=3)
        for own, _ in on_ranks:
            np.testing.assert_equal(own[:-1], expected[:-1], case.source)
    return [how for _, how in found[0]]


def test_values_and_schedules_are_the_actors(tmp_path):
    ways = compare(tmp_path, *SEEDS)
    assert ways.count("compiled") > 0.8 * len(ways)
