"""Generated tasks with an unusual value at one site give the same on both engines."""

import pytest

from tests.canopy.random_tasks import loops, predictions
from tests.canopy.random_tasks.kinds import SHARES, try_one

TASKS = [kind for kind in SHARES if kind is not predictions]


@pytest.mark.parametrize("kind", TASKS, ids=lambda kind: kind.__name__.rpartition(".")[2])
def test_the_engines_agree_and_most_tasks_compile(kind):
    count = 8 if kind is loops else 14 + SHARES[kind]  # its tasks are long
    ways = [try_one(seed, kind)[1] for seed in range(count)]
    assert ways.count("compiled") > len(ways) / 2


def test_a_prediction_refuses_or_counts_right():
    assert {try_one(seed, predictions)[1] for seed in range(40)} == {"refused", "predicted"}


def test_a_loop_that_outgrows_its_array_fails_alike_on_both_engines():
    case = loops.write(500434)
    assert "out of" in str(loops.outcome(case, "actors")[0][0])
    loops.run(case)
