"""The global sum that ends a sweep, timed as transfers on the simulator."""

import functools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from ..simulator.overflow import checked, refusing_overflow
from ..simulator.routing import allocation_for, positions_of
from ..simulator.simulation import node_times
from ..spec.machine import Machine
from ..spec.tables import Spec
from ..topology.network import Indices, Placement
from . import patterns
from .library import Library
from .stages import Blocks, Send, Step, Work, at_once

BYTES_PER_TERM = 8
MOST_MESSAGES = 2**21  # of a library's sum; more are timed from a sample


@functools.lru_cache(maxsize=1024)
def allreduce_seconds(
    machine: Machine, layout: tuple[int, ...], nbytes: int, placement: Placement | None = None
) -> float:
    """Emulated seconds to sum `nbytes` over all ranks, and to give each the result.

    A machine with a `[collectives]` table does it as its MPI library would. On any other it goes
    up a binomial tree of ranks and back down. A step starts when the one before it has ended.
    """
    nodes = math.prod(layout)
    machine.check_nodes(nodes)
    if machine.spec.collectives is None:
        steps: Iterable[Step] = _up_and_down(machine, nodes, nbytes)
    else:
        library = Library(machine, layout, nodes, placement)
        steps = library.all_reduce(nbytes, -(-nbytes // BYTES_PER_TERM)).steps
    seconds = machine.spec.transfers.sum_overhead if nodes > 1 else 0.0
    sent, count = [], 0
    for step in steps:
        if isinstance(step, Work):
            seconds += step.seconds
        elif len(step.blocks.size):
            count += len(step.blocks.size) * (machine.spec.collectives is not None)
            blocks = step.blocks if count <= MOST_MESSAGES else step.blocks.sample()
            sent.append((blocks, step.repeats))
    positions = positions_of(allocation_for(machine.spec, nodes), layout, placement)
    timed = _unhindered_seconds if count > MOST_MESSAGES else _seconds
    with refusing_overflow(machine):
        return checked(seconds + sum(n * timed(machine.spec, positions, x) for x, n in sent))


def _up_and_down(machine: Machine, nodes: int, nbytes: int) -> Iterator[Step]:
    flops = nbytes / BYTES_PER_TERM if machine.spec.transfers.sums == "node" else 0.0
    ranks = np.arange(nodes)
    for down in patterns.binomial_broadcast(ranks, ranks, nbytes):
        yield Send(down.blocks.reversed())
        yield Work(down.blocks.source, flops / machine.spec.node.flop_rate)
        yield down


def _seconds(spec: Spec, positions: Indices, blocks: Blocks) -> float:
    """One step, simulated among those who take part in it."""
    ranks, ends = np.unique([blocks.source, blocks.target], return_inverse=True)
    source, target = ends.reshape(2, -1)
    schedule = at_once(len(ranks), Blocks(source, target, blocks.size))
    return float(node_times(spec, len(positions), positions[ranks], schedule)[:, 1].max())


def _unhindered_seconds(spec: Spec, positions: Indices, blocks: Blocks) -> float:
    """The longest time that one of a sample of the messages takes on an idle machine.

    Each has a sender and a target of its own, which stand where the real ones do. A sender's
    communication leaves out the time in queues.
    """
    source, target, size = blocks.sample()
    senders, stand_ins = np.arange(len(size)), positions[np.concatenate([source, target])]
    schedule = at_once(len(stand_ins), Blocks(senders, len(size) + senders, size))
    return float(node_times(spec, len(positions), stand_ins, schedule)[senders, 0].max())
