"""Which kind of task each seed writes."""

import random
from unittest import mock

from canopy.engines.compiled import spot_check
from tests.canopy.random_tasks import (
    chains,
    functions,
    loops,
    numbers_of_any_type,
    predictions,
    surroundings,
    trial,
    views,
)

SHARES = {
    numbers_of_any_type: 35,
    views: 30,
    functions: 20,
    surroundings: 12,
    chains: 3,
    loops: 3,
    predictions: 2,
}


def try_one(seed, kind=None):
    """The kind's name, and how the task ran. One in ten has no source.

    The spot check is off, since it would hide the faults that it happens to meet.
    """
    rng = random.Random(f"kind {seed}")
    kind = kind or rng.choices([*SHARES], SHARES.values())[0]
    with mock.patch.object(spot_check, "CHECKED_SITES", 0):
        how = getattr(kind, "run", trial.run)(kind.write(seed), with_source=rng.random() < 0.9)
    return kind.__name__.rpartition(".")[2], how
