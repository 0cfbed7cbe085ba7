"""Time a schedule on a machine: set up the event loop's tables, run it, and sum up."""

import math
from typing import NamedTuple

import numpy as np

from ..schedule import MOST_LEGS, Schedule
from ..spec.machine import Machine
from ..spec.node import MemoryTier, Node
from ..spec.tables import Spec
from ..topology.network import Indices, Placement
from . import events, records, timelines
from .agenda import empty_agenda
from .memory import Times, handling_time, most_moved, processors_for, shared_tiers
from .messages import messages_of
from .mix import Mix, as_run, speed_at, ways_to_run
from .overflow import checked, refusing_overflow
from .protocols import protocols_of
from .routing import Allocation, Routes, allocation_for, find_routes, positions_of
from .steps import Steps, Sums, steps_of
from .timing import DetailedTiming, NodeTimes


def simulate(
    machine: Machine,
    layout: tuple[int, ...],
    schedule: Schedule,
    *,
    nodes: int | None = None,
    resident_bytes: int = 0,
    timeline: bool = False,
    mix: Mix | None = None,
    placement: Placement | None = None,
) -> DetailedTiming:
    """Time one sweep, whose ranks form the grid `layout` in C order.

    `nodes` is the job's node count; those beyond the schedule's are idle. `resident_bytes`, the
    data on the fullest node, picks the memory tier. Only the sweep of a traced task has a `mix`.
    """
    nodes = schedule.nodes if nodes is None else nodes
    machine.check_nodes(nodes)
    _check(layout, schedule, nodes)
    spec = machine.spec
    sweep = _Sweep(spec, tuple(layout), nodes, placement, resident_bytes, mix)
    _, tier = spec.tier_for(resident_bytes, nodes)
    ways = (as_run(x, mix, spec, tier) for x in ways_to_run(schedule, spec.node))
    with refusing_overflow(machine):
        return min((_timed(sweep, x, timeline) for x in ways), key=lambda timing: timing.seconds)


class _Sweep(NamedTuple):
    """All that decides a sweep's time, besides its schedule."""

    spec: Spec
    layout: tuple[int, ...]
    nodes: int
    placement: Placement | None
    resident_bytes: int
    mix: Mix | None


def _timed(sweep: _Sweep, schedule: Schedule, timeline: bool) -> DetailedTiming:
    spec, layout, nodes, placement, resident_bytes, mix = sweep
    is_traced = mix is not None
    speed = speed_at(spec.node, resident_bytes) if is_traced else 1.0
    rules = _rules(spec)
    tier_name, tier = spec.tier_for(resident_bytes, nodes)
    starting = 0.0 if mix is None else _starting(spec.node, tier, schedule, mix)
    allocation = allocation_for(spec, nodes)

    memory = np.zeros(schedule.nodes, np.int64)  # which one each node works from, if it is shared
    if tier.shared == "host":
        memory = positions_of(allocation, layout, placement)[: len(memory)] // spec.nodes_per_host
    processors = processors_for(schedule, spec.node, tier, memory, speed)
    messages = messages_of(schedule, processors, spec.transfers.max_payload)
    handling = handling_time(processors, schedule, spec.node if is_traced else None)
    work, tied, sums = steps_of(messages, nodes, processors, rules, handling)
    routes = _routes(allocation, layout, work, rules, placement)
    states, flights = work.nodes, records.zeros(work.slots, records.FLIGHT)
    if starting:
        states["free_at"] = starting
    resources = allocation.idle_resources()
    log = timelines.empty_log(messages, nodes) if timeline else timelines.no_log()
    agenda = empty_agenda(nodes + len(flights))
    logged = events.run(
        rules, work, routes, resources, protocols_of(spec), flights, agenda, log, tied
    )

    seconds = float(states["clock"].max())
    checked(seconds * nodes)
    spent = states["spent"]
    overheads, copying, gated = sums.totals["overhead"], 0.0, np.zeros(1)
    if tied is not None:
        copies, gated = tied.backlogs["copying"], tied.backlogs["gated"]
        overheads, copying = overheads + copies, float(copies.sum()) / nodes
    by_node = _by_node(work, sums, gated, seconds)
    spent[:, events.WAITING] += seconds - states["clock"]
    compute, switching, communication, waiting = (spent.sum(axis=0) / nodes).tolist()
    blocked = communication - starting - float(overheads.sum()) / nodes
    of_a_trip, of_a_hold = _shares_of_bytes(schedule, sums, routes, rules)
    memories = shared_tiers(spec.node)
    in_use = [
        most_moved(schedule, memory) / processors.bandwidth if x == tier_name else 0.0
        for x in memories
    ]
    spans = timelines.timeline_of(log, logged, messages, states["clock"]) if timeline else None
    return DetailedTiming(
        seconds=seconds,
        compute=compute,
        switching=switching,
        communication=communication,
        waiting=waiting,
        by_node=by_node,
        overheads=overheads,
        moving=max(0.0, blocked) * of_a_trip,
        held_by_bytes=of_a_hold,
        handling=sums.handling / nodes + copying,
        starting=starting,
        most_rounds=int((schedule.first_round[1:] - schedule.first_round[:-1]).max()),
        at_stops=float(gated.max()),
        hops=np.bincount(routes.links, sums.uses).astype(np.int64),
        resource_kinds=allocation.kinds,
        resource_names=allocation.names,
        busy=np.concatenate([spent[:, events.COMPUTE], resources["busy"], in_use]),
        excess_bytes=max(0, resident_bytes - spec.room(tier, nodes)),
        tier=tier_name,
        timeline=spans,
    )


def _routes(
    allocation: Allocation,
    layout: tuple[int, ...],
    work: Steps,
    rules: records.Rules,
    placement: Placement | None,
) -> Routes:
    routes = find_routes(
        allocation, layout, work.pairs, circuit=rules.is_circuit, placement=placement
    )
    checked(routes.table["byte_time"].max(initial=0))  # or the event loop may meet NaN, and hang
    return routes


def _starting(node: Node, tier: MemoryTier, schedule: Schedule, mix: Mix) -> float:
    cold = tier.sweep_overhead + tier.exchange_overhead * (len(schedule.peer) > 0)
    return node.sweep_overhead + cold + node.timed_as(mix.signature)[1].overhead


def node_times(spec: Spec, nodes: int, positions: Indices, schedule: Schedule) -> Times:
    """As `simulate`, for a few of a job's `nodes` that only send, at a cost that is theirs alone.

    It gives a row for each of the schedule's nodes, which lie at these `positions`: its
    communication, and when it ends.
    """
    allocation, rules, count = allocation_for(spec, nodes), _rules(spec), schedule.nodes
    processors = processors_for(schedule, spec.node, MemoryTier(0), positions, 1.0)
    messages = messages_of(schedule, processors, spec.transfers.max_payload)
    work, tied, _ = steps_of(messages, count, processors, rules, np.zeros(0))
    placement = Placement.of("", positions)
    routes = _routes(allocation, (), work, rules, placement)
    used, hops = np.unique(np.append(routes.hops, records.NOBODY), return_inverse=True)
    routes = routes._replace(hops=(hops[:-1] - 1).astype(np.int32))
    resources = allocation.costs[allocation.group[used[1:]]]
    flights, agenda = records.zeros(work.slots, records.FLIGHT), empty_agenda(count + work.slots)
    log = timelines.no_log()
    events.run(rules, work, routes, resources, protocols_of(spec), flights, agenda, log, tied)
    return np.column_stack([work.nodes["spent"][:, events.COMMUNICATION], work.nodes["clock"]])


def _by_node(work: Steps, sums: Sums, gated: Times, seconds: float) -> NodeTimes:
    compute, switching, communication, blocked = work.nodes["spent"].T.copy()
    stalled, serving = sums.totals["stalled"], sums.totals["serving"]
    np.maximum(0, blocked - stalled - gated, out=blocked)
    slower = seconds - work.nodes["clock"] + gated
    return NodeTimes(compute, switching, communication, blocked, stalled, slower, serving)


def _shares_of_bytes(
    schedule: Schedule, sums: Sums, routes: Routes, rules: records.Rules
) -> tuple[float, float]:
    """How much of a mean transfer's time is due to its payload, and of its hold on a resource."""
    costs = (routes.table[name] for name in ("delay", "byte_time", "gap"))
    delay, byte_time, gap = ((sums.uses * cost).sum() for cost in costs)
    moving = float(byte_time * schedule.payload.sum() / max(1, len(schedule.peer)))
    if not moving:
        return 0.0, 0.0
    trip = float(moving + delay + sums.totals["serving"].sum())
    held = trip if rules.is_circuit else moving + byte_time * rules.header
    return moving / trip, moving / float(max(held, gap))


def _check(layout: tuple[int, ...], schedule: Schedule, nodes: int) -> None:
    """The event loop checks no bounds, so an engine's slip has to stop here."""
    if not math.prod(layout) == schedule.nodes <= nodes:
        raise ValueError(
            f"a schedule of {schedule.nodes} nodes does not match "
            f"the layout {layout} on a job of {nodes}"
        )
    rounds = schedule.flops, schedule.memory_bytes, schedule.resumed, schedule.first_transfer[1:]
    for first, columns in (
        (schedule.first_round, (*rounds, schedule.lookups, schedule.copied)),
        (schedule.first_transfer, (*schedule.transfers, schedule.leg, schedule.forwarded)),
    ):
        is_sorted = first[0] == 0 and (first[1:] >= first[:-1]).all()
        if not is_sorted or any(x is not None and len(x) != first[-1] for x in columns):
            raise ValueError("the schedule's offsets do not match its arrays")
    if (leg := schedule.leg) is not None and not ((leg >= 0) & (leg < MOST_LEGS)).all():
        raise ValueError(f"the legs of a schedule count from 0 to {MOST_LEGS - 1}")


def _rules(spec: Spec) -> records.Rules:
    transfers = spec.transfers
    return records.Rules(
        is_circuit=transfers.switching == "circuit",
        is_flow=transfers.switching == "flow" and not spec.stores,
        is_blocking=transfers.posting == "blocking",
        is_push=transfers.reads == "push",
        overhead=transfers.overhead,
        target_overhead=transfers.target_overhead,
        block_overhead=transfers.block_overhead,
        header=transfers.header,
        granule=transfers.granule,
    )
