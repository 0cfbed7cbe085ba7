"""Time a schedule on a machine: set up the event loop's tables, run it, and sum up."""

import math

import attrs
import numpy as np
from numpy.typing import NDArray

from ..schedule import ADDRESS_BYTES, Schedule
from ..spec.machine import Machine
from ..spec.tables import Transfers
from ..topology.network import Indices
from . import events, records
from .agenda import empty_agenda
from .memory import processors_for, shared_tiers
from .mix import Mix, as_run
from .records import NOBODY, Records
from .routing import allocation_for, find_routes
from .steps import steps_of
from .timing import Timeline, Timing


def simulate(
    machine: Machine,
    layout: tuple[int, ...],
    schedule: Schedule,
    *,
    nodes: int | None = None,
    resident_bytes: int = 0,
    timeline: bool = False,
    mix: Mix | None = None,
) -> Timing:
    """Time one sweep, whose ranks form the grid `layout` in C order.

    `nodes` is the job's node count; those beyond the schedule's are idle. `resident_bytes`, the
    data on the fullest node, picks the memory tier. Only the sweep of a traced task has a `mix`.
    """
    nodes = schedule.nodes if nodes is None else nodes
    machine.check_nodes(nodes)
    _check(layout, schedule, nodes)
    spec = machine.spec
    protocol = _protocol(spec.transfers)
    tier_name, tier = spec.node.tier_for(resident_bytes, nodes)
    allocation = allocation_for(spec.topology, nodes)

    if mix is not None:
        schedule = as_run(schedule, mix, spec)
    schedule, address_bytes = _cut_into_messages(schedule, spec.transfers.max_payload)
    processors = processors_for(schedule, spec.node, tier)
    work = steps_of(schedule, address_bytes, nodes, processors, protocol)
    routes = find_routes(allocation, tuple(layout), work.pairs, circuit=protocol.is_circuit)
    states, flights = work.nodes, records.zeros(work.slots, records.FLIGHT)
    if mix is not None and spec.node.sweep_overhead:
        states["free_at"] = spec.node.sweep_overhead
    resources = _copy(allocation.resources)
    spans = np.empty(_most_spans(schedule, nodes) if timeline else 0, records.SPAN)
    log = events.Log(spans, np.zeros(nodes if timeline else 0, records.LOGGED))
    agenda = empty_agenda(nodes + len(flights))
    logged = events.run(protocol, work, routes, resources, flights, agenda, log)

    seconds = float(states["clock"].max())
    spent = states["spent"]
    spent[:, events.WAITING] += seconds - states["clock"]
    compute, switching, communication, waiting = (spent.sum(axis=0) / nodes).tolist()
    memories = shared_tiers(spec.node)
    in_use = [schedule.memory_bytes.sum() / tier.bandwidth * (x == tier_name) for x in memories]
    return Timing(
        seconds=seconds,
        compute=compute,
        switching=switching,
        communication=communication,
        waiting=waiting,
        resource_kinds=allocation.kinds + ("shared memory",) * len(memories),
        resource_names=allocation.names + tuple(f"{name} memory" for name in memories),
        busy=np.concatenate([spent[:, events.COMPUTE], resources["busy"], in_use]),
        excess_bytes=max(0, resident_bytes - tier.room(nodes)),
        tier=tier_name,
        timeline=_timeline(spans[:logged], states["clock"]) if timeline else None,
    )


def _check(layout: tuple[int, ...], schedule: Schedule, nodes: int) -> None:
    """The event loop checks no bounds, so an engine's slip has to stop here."""
    if not math.prod(layout) == schedule.nodes <= nodes:
        raise ValueError(
            f"a schedule of {schedule.nodes} nodes does not match "
            f"the layout {layout} on a job of {nodes}"
        )
    rounds = schedule.flops, schedule.memory_bytes, schedule.resumed, schedule.first_transfer[1:]
    transfers = schedule.transfers
    for first, columns in (schedule.first_round, rounds), (schedule.first_transfer, transfers):
        is_sorted = first[0] == 0 and (first[1:] >= first[:-1]).all()
        if not is_sorted or any(len(column) != first[-1] for column in columns):
            raise ValueError("the schedule's offsets do not match its arrays")


def _protocol(transfers: Transfers) -> records.Protocol:
    return records.Protocol(
        is_circuit=transfers.switching == "circuit",
        is_blocking=transfers.posting == "blocking",
        is_push=transfers.reads == "push",
        overhead=transfers.overhead,
        target_overhead=transfers.target_overhead,
        block_overhead=transfers.block_overhead,
        header=transfers.header,
        granule=transfers.granule,
    )


def _cut_into_messages(schedule: Schedule, max_payload: int | None) -> tuple[Schedule, Indices]:
    """Split each transfer into full messages and a last one, which carries its count of blocks.

    If it splits any, it also gives each message's share of the addresses, in bytes.
    """
    payload, is_write, uncut = schedule.payload, schedule.is_write, np.empty(0, np.int64)
    if max_payload is None:
        return schedule, uncut
    if (
        payload.max(initial=0) + ADDRESS_BYTES * int(schedule.addresses.max(initial=0))
        <= max_payload
    ):
        return schedule, uncut
    addresses = ADDRESS_BYTES * schedule.addresses.astype(np.int64)
    size = np.where(is_write, payload + addresses, np.maximum(payload, addresses))
    if size.max() <= max_payload:
        return schedule, uncut
    pieces = np.maximum(1, -(-size // max_payload))
    first_piece = np.concatenate([[0], np.cumsum(pieces)])
    whole = np.repeat(np.arange(len(pieces)), pieces)
    start = (np.arange(len(whole)) - first_piece[whole]) * max_payload
    stop = np.minimum(start + max_payload, size[whole])

    def share(column: Indices) -> Indices:
        ratio = (column / np.maximum(size, 1))[whole]
        return np.asarray(np.rint(stop * ratio) - np.rint(start * ratio), np.int64)

    blocks, data = np.zeros(len(whole), np.int32), share(payload)
    blocks[first_piece[1:] - 1] = schedule.blocks
    asking = np.maximum(share(addresses), addresses[whole] > 0)  # no piece comes unasked
    cut = attrs.evolve(
        schedule,
        first_transfer=first_piece[schedule.first_transfer],
        peer=schedule.peer[whole],
        blocks=blocks,
        payload=data,
        is_write=is_write[whole],
    )
    return cut, np.where(cut.is_write, stop - start - data, asking)


def _copy(table: Records) -> Records:
    """As bytes, because NumPy copies records one field at a time."""
    copy = records.zeros(len(table), table.dtype)
    copy.view(np.uint8)[:] = table.view(np.uint8)
    return copy


def _most_spans(schedule: Schedule, nodes: int) -> int:
    """Four kinds after each step and each message's end, and one for each message and node."""
    return 4 * len(schedule.flops) + 9 * len(schedule.peer) + nodes


def _timeline(spans: Records, finished_at: NDArray[np.float64]) -> Timeline:
    early = np.flatnonzero(finished_at < finished_at.max())
    idle = np.zeros(len(early), records.SPAN)
    idle["node"], idle["kind"], idle["peer"] = early, events.WAITING, NOBODY
    idle["start"], idle["end"] = finished_at[early], finished_at.max()
    spans = np.concatenate([spans, idle])
    order = np.lexsort((spans["start"], spans["node"]))
    return Timeline(**{name: spans[name][order] for name in attrs.fields_dict(Timeline)})
