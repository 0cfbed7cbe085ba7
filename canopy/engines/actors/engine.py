"""Run one sweep on the actors."""

import contextlib
import operator
import time
from collections.abc import Iterator

import trio

from canopy.base.errors import CanopyError
from canopy.base.hardware import Schedule
from canopy.engines.actors.fabric import Fabric, FailedElsewhere
from canopy.engines.actors.node import Node, SiteFailed
from canopy.engines.interface import Engine, Executable, Finished
from canopy.lattice import memory
from canopy.schedule.policy import Policy
from canopy.task import results
from canopy.task.demands import Cost
from canopy.task.diagnostics import explain, no_dropped_coroutines
from canopy.task.python_executor import read_only_arguments
from canopy.task.sweep import Sweep
from canopy.tracing.trace import Binding, Trace

_BYTES_A_SITE = 200  # at the least: its coordinates and its index, as Python objects


class ActorEngine(Engine):
    """Runs any task, and never declines. A trace only lends it a count of each site's work."""

    def __init__(self, policy: Policy, fabric: type[Fabric]) -> None:
        self._policy, self._fabric = policy, fabric

    def prepare(self, sweep: Sweep, binding: Binding) -> Executable:
        if trio.lowlevel.in_trio_run():
            raise CanopyError(
                "job.sweep cannot start the actors inside a running trio program.\n"
                "  wrong:  job.sweep(task, ...)\n"
                "  right:  await job.sweep_async(task, ...)"
            )
        played = []  # trio would keep a returned value, and so the fields, in a reference cycle

        async def main() -> None:
            played.append(await self.prepare_async(sweep, binding))

        has_trace = isinstance(binding.trace, Trace)  # which has looked for forgotten awaits
        with contextlib.nullcontext() if has_trace else no_dropped_coroutines():
            trio.run(main)
        return played.pop()

    async def prepare_async(self, sweep: Sweep, binding: Binding) -> Executable:
        began, scope = time.perf_counter(), sweep.sites.domain.scope
        world, call = scope.world, f"the end of job.sweep({sweep.name})"
        needed = _BYTES_A_SITE * sweep.sites.size // world.size
        memory.check_fits(needed, f"Running {sweep.name} on the actors", "Use fewer sites.")
        fabric = self._fabric(scope, self._policy)
        cost = binding.trace.cost if isinstance(binding.trace, Trace) else None
        nodes, failure = await _run_nodes(sweep, cost, fabric)
        fabric.finish(failure)
        with world.together(call):
            if failure is not None and not isinstance(failure, FailedElsewhere):
                raise failure
        with world.together(call):
            stores = [store for node in nodes for store in node.shard.settle(sweep)]
            returned = sorted(
                (x for node in nodes for x in node.returned), key=operator.itemgetter(0)
            )
            partial = results.partial([value for _, value in returned], sweep.reduce)
        own = partial, fabric.schedule(), any(node.drew for node in nodes)
        partials, schedules, drew = zip(*world.gather(call, own), strict=True)
        value, seconds = results.combine(partials, sweep.reduce), time.perf_counter() - began
        return Finished(Schedule.joined(schedules), value, any(drew), stores, seconds)


async def _run_nodes(
    sweep: Sweep, cost: Cost | None, fabric: Fabric
) -> tuple[list[Node], BaseException | None]:
    """A failure is returned and not raised, so that no group becomes its context."""
    with read_only_arguments(sweep) as arguments:
        nodes = [Node(shard, sweep, arguments, cost, fabric) for shard in fabric.shards]
        try:
            async with trio.open_nursery() as nursery:
                for before, node in zip([None, *nodes], nodes, strict=False):
                    # Nodes share this process's globals, so one site at a time means one node too.
                    waits = before is not None and not fabric.policy.multithreading
                    nursery.start_soon(node.run, before.done if before and waits else None)
                for node in nodes:
                    await node.done.wait()
                fabric.close()
        except BaseExceptionGroup as group:
            return nodes, _cause(group, sweep.name)
    return nodes, None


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
