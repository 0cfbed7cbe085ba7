"""Random numbers that a program draws between its sweeps."""

import math
from typing import Any

import numpy as np

from canopy.base.errors import CanopyError
from canopy.base.unknown import Unknown
from canopy.job.runner import Runner
from canopy.lattice import memory
from canopy.task import random

_BATCH = 1 << 14  # numbers whose Philox words stay in the cache
_FLOAT = np.dtype(float)


def draw(runner: Runner, verb: str, shape: Any) -> Any:
    """A call of `job.random` or `job.normal`. It shares no Philox block with any site.

    It takes an epoch, as a sweep that draws does, so the epoch is all that a checkpoint needs.
    """
    call, world = f"job.{verb}()", runner.scope.world
    runner.scope.begin_change(call, f"In a task, use site.{verb}().")
    if runner.scope.assigning:  # every rank would fill its own sites with the same numbers
        raise CanopyError(
            f"{call} cannot run in a function that fills a field slab by slab.\n"
            f"Assign job.{verb}(grid.shape + field.shape), or write site.{verb}() in a task."
        )
    extents = random.draw_shape(shape)
    count = math.prod(extents)
    if math.prod(filter(None, extents)) > random.WORD or len(extents) > 32:
        raise CanopyError(f"{call} gives under 2**32 numbers on up to 32 axes, not {shape!r}.")
    memory.check_fits(count * _FLOAT.itemsize, call, "Draw fewer numbers.")
    seed, epoch = runner.seed, runner.epoch
    fault = f"The ranks call {call} with different shapes, seeds or epochs."
    world.require_same(call, hash((extents, seed, epoch)), fault)
    if not runner.knows_epoch:
        return Unknown(np.broadcast_to(0.0, extents)[()])
    drawn = np.empty(count)
    for first in range(0, count, _BATCH):
        part = drawn[first : first + _BATCH]
        part[:] = random.draw(
            verb == "normal", seed, epoch, random.NO_SITE, first, len(part), _FLOAT
        )
    runner.epoch = (epoch + 1) & random.MAX_EPOCH
    return drawn.reshape(extents)[()]
