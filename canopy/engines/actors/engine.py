"""Run one sweep on the actors."""

import contextlib
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import trio

from canopy.base.errors import CanopyError
from canopy.base.hardware import Schedule
from canopy.engines.actors.fabric import Fabric
from canopy.engines.actors.node import Node, SiteFailed
from canopy.engines.actors.shard import Shard
from canopy.lattice import memory
from canopy.task import results
from canopy.task.diagnostics import explain, no_dropped_coroutines
from canopy.task.python_site import read_only_arguments
from canopy.task.sweep import Cost, Outcome, Sweep

_BYTES_A_SITE = 200  # at the least: its coordinates and its index, as Python objects


def run(sweep: Sweep, cost: Cost | None) -> Outcome:
    if trio.lowlevel.in_trio_run():
        raise CanopyError(
            "job.sweep cannot start the actors inside a running trio program.\n"
            "  wrong:  job.sweep(task, ...)\n"
            "  right:  await job.sweep_async(task, ...)"
        )
    outcomes = []  # trio would keep a returned value, and so the fields, in a reference cycle

    async def main() -> None:
        outcomes.append(await run_async(sweep, cost))

    # Where there is a trace, it has looked for forgotten awaits.
    with no_dropped_coroutines() if cost is None else contextlib.nullcontext():
        trio.run(main)
    return outcomes.pop()


async def run_async(sweep: Sweep, cost: Cost | None) -> Outcome:
    """`cost` is one site's counted work, or None to estimate it."""
    domain = sweep.sites.domain
    memory.check_fits(
        _BYTES_A_SITE * sweep.sites.size // domain.world.size,
        f"Running {sweep.name} on the actors",
        "Use fewer sites.",
    )
    if domain.world.size > 1:
        return await _run_on_ranks(sweep, cost)
    count = math.prod(domain.scope.nodes)
    fabric = Fabric(count, coalesce=sweep.threads is not None)
    nodes, failure = await _run_nodes(sweep, cost, fabric, {n: Shard(n) for n in range(count)})
    if failure is not None:
        raise failure
    commit, partial = _settle(sweep, nodes)
    value = results.finished(partial, sweep.reduce)
    return Outcome(value, fabric.schedule(), any(node.drew for node in nodes), commit)


async def _run_on_ranks(sweep: Sweep, cost: Cost | None) -> Outcome:
    from canopy.engines.actors.rank_fabric import FailedElsewhere, RankFabric

    scope, call = sweep.sites.domain.scope, f"the end of job.sweep({sweep.name})"
    world, shard = scope.world, Shard(scope.world.rank)
    fabric = RankFabric(scope, shard, coalesce=sweep.threads is not None)
    (node,), failure = await _run_nodes(sweep, cost, fabric, {world.rank: shard})
    fabric.finish(failure)
    with world.together(call):
        if failure is not None and not isinstance(failure, FailedElsewhere):
            raise failure
    with world.together(call):
        commit, partial = _settle(sweep, [node])
    own = partial, fabric.schedule(slice(world.rank, world.rank + 1)), node.drew
    partials, schedules, drew = zip(*world.gather(call, own), strict=True)
    value = results.combine(partials, sweep.reduce)
    return Outcome(value, Schedule.joined(schedules), any(drew), commit)


async def _run_nodes(
    sweep: Sweep, cost: Cost | None, fabric: Fabric, shards: dict[int, Shard]
) -> tuple[list[Node], BaseException | None]:
    """A failure is returned and not raised, so that no group becomes its context."""
    with read_only_arguments(sweep) as arguments:
        nodes = [Node(rank, sweep, arguments, cost, fabric, x) for rank, x in shards.items()]
        try:
            async with trio.open_nursery() as nursery:
                for before, node in zip([None, *nodes], nodes, strict=False):
                    # Nodes share this process's globals, so one site at a time means one node too.
                    waits = before is not None and sweep.threads is None
                    nursery.start_soon(node.run, before.done if before and waits else None)
                for node in nodes:
                    await node.done.wait()
                fabric.close()
        except BaseExceptionGroup as group:
            return nodes, _cause(group, sweep.name)
    return nodes, None


def _settle(sweep: Sweep, nodes: list[Node]) -> tuple[Callable[[], None], Any]:
    """The action that stores these nodes' changes, and what their sites' values come to."""
    stores = [store for node in nodes for store in node.shard.settle(sweep)]
    returned = sorted(
        (pair for node in nodes for pair in node.returned), key=operator.itemgetter(0)
    )

    def commit() -> None:
        for store in stores:
            store()

    return commit, results.partial([value for _, value in returned], sweep.reduce)


def _cause(group: BaseExceptionGroup[BaseException], task_name: str) -> BaseException:
    errors = list(_leaves(group))
    for error in errors:
        if not isinstance(error, Exception | trio.Cancelled):
            return error  # Ctrl-C, or sys.exit() in a task
    failures = [error for error in errors if isinstance(error, SiteFailed)]
    if not failures:
        return next((error for error in errors if isinstance(error, Exception)), errors[0])
    first = min(failures, key=operator.attrgetter("coords"))
    return explain(first.error, task_name, first.coords)


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from _leaves(inner)
    else:
        yield error
