"""Generated tasks with an unusual value at one site give the same on both engines."""

import pytest

from tests.canopy.generated.kinds import SHARES, try_one


@pytest.mark.parametrize("kind", SHARES, ids=lambda kind: kind.__name__.rpartition(".")[2])
def test_the_engines_agree_and_most_tasks_compile(kind):
    ways = [try_one(seed, kind)[1] for seed in range(20 + 2 * SHARES[kind])]
    assert ways.count("compiled") > len(ways) / 2
