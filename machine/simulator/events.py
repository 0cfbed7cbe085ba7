"""The event loop. docs/internals/emulation.md states the model that it carries out.

An event wakes a node, whose processor has finished a step, or a message in flight. Events are
ordered by time and then by a counter, so a run repeats exactly.
"""

import numpy as np
from numpy.typing import NDArray

from ..jit import bare_jit, plain_if_short
from .agenda import NEVER, NOBODY, Agenda, has_events, pop, push
from .records import Protocol, Record, Records, Workload

Hops = NDArray[np.int32]

COMPUTE, SWITCHING, COMMUNICATION, WAITING, TRANSFER = range(5)
CLAIMING, OPEN, REQUESTING, SERVING, CARRYING, DONE = range(6)


def _microseconds(
    protocol: Protocol,
    work: Workload,
    routes: Records,
    hops: Hops,
    resources: Records,
    nodes: Records,
    *_: object,
) -> float:
    return 15 * (
        len(nodes) + len(work.compute) + len(work.peer) * (3 + 2 * len(hops) / (len(routes) or 1))
    )


@plain_if_short(_microseconds)
@bare_jit
def run(
    protocol: Protocol,
    work: Workload,
    routes: Records,
    hops: Hops,
    resources: Records,
    nodes: Records,
    flights: Records,
    agenda: Agenda,
    spans: Records,
) -> int:
    """Run every node to its end. Fills `spans` unless it is empty, and returns how many."""
    for rank in range(len(nodes)):
        push(agenda, 0.0, rank)
    logged = 0

    while has_events(agenda):
        now, woken = pop(agenda)
        slot = woken - len(nodes)
        rank = woken if slot < 0 else flights[slot].sender
        node = nodes[rank]
        may_step = False

        if slot < 0:
            if node.free_at > now:  # it served others meanwhile, so its step ends later
                push(agenda, node.free_at, rank)
                continue
            _advance_to(node, now, COMMUNICATION)
            if len(spans) > 0:
                logged = _log_node(spans, logged, rank, node)
            message = node.next_message
            if message < node.stop_message:
                slot = _take_slot(protocol, node)
                flight = flights[slot]
                flight.sender, flight.target, flight.sent_at = rank, work.peer[message], now
                flight.payload, flight.is_write = work.payload[message], work.is_write[message]
                flight.address_bytes = work.address_bytes[message]
                outward = 2 * work.pair[message]
                flight.data_route = outward if flight.is_write else outward + 1
                data = routes[flight.data_route]
                _launch(protocol, flight, work.blocks[message], routes[outward], data)
            may_step = not node.is_blocked

        if slot >= 0:
            flight = flights[slot]
            data, target = routes[flight.data_route], nodes[flight.target]
            wake_at = NEVER
            if flight.stage == CLAIMING:
                if _claim(slot, flights, hops, resources, now):
                    wake_at = _interrupt(target, flight.service, now) + flight.unhindered
            elif flight.stage == SERVING:
                wake_at = _serve(flight, data, target, now)
            elif flight.stage in (REQUESTING, CARRYING):
                wake_at = _forward(protocol, flight, resources[hops[flight.hop]], now)
            else:
                if flight.stage == OPEN:
                    for hop in range(data.start, data.stop):
                        resource = resources[hops[hop]]
                        heir = _release(resource, now)
                        if heir != NOBODY:
                            resource.first_queued = flights[heir].next_queued
                            push(agenda, now, len(nodes) + heir)
                may_step = _finish(flight, node, now)
                if len(spans) > 0:
                    _log_transfer(spans[logged], flight, now)
                    logged = _log_node(spans, logged + 1, rank, node)
            if wake_at != NEVER:
                push(agenda, wake_at, len(nodes) + slot)

        if may_step and _has_work(node):
            _advance_to(node, max(node.clock, node.free_at), COMMUNICATION)
            if node.next_message == node.stop_message:
                current = node.next_round
                node.next_round += 1
                node.next_message = work.first_message[current]
                node.stop_message = work.first_message[current + 1]
                _spend(node, WAITING, work.stalled[current])
                _spend(node, SWITCHING, work.switching[current])
                _spend(node, COMPUTE, work.compute[current])
            if node.next_message < node.stop_message:
                scatter = protocol.block_overhead * work.blocks[node.next_message]
                _spend(node, COMMUNICATION, protocol.overhead + scatter)
            node.free_at = node.clock
            push(agenda, node.clock, rank)
    return logged


# Nodes


@bare_jit
def _has_work(node: Record) -> bool:
    return bool(node.next_message < node.stop_message or node.next_round < node.stop_round)


@bare_jit
def _spend(node: Record, kind: int, seconds: float) -> None:
    node.spent[kind] += seconds
    node.clock += seconds


@bare_jit
def _advance_to(node: Record, time: float, kind: int) -> None:
    node.spent[kind] += time - node.clock
    node.clock = time


@bare_jit
def _interrupt(target: Record, service: float, now: float) -> float:
    """Take `service` seconds from a node's own work. Returns when the service starts."""
    start: float = max(now, target.serving_until)
    target.serving_until = start + service
    target.free_at = max(target.free_at, now) + service
    return start


@bare_jit
def _take_slot(protocol: Protocol, node: Record) -> int:
    """Count the node's next message as sent, and return where its flight is kept."""
    node.next_message += 1
    node.in_flight += 1
    still_to_post = 0 if protocol.is_blocking else node.stop_message - node.next_message
    node.is_blocked = still_to_post == 0
    return int(node.first_slot + still_to_post)


@bare_jit
def _finish(flight: Record, sender: Record, now: float) -> bool:
    """True if this frees the sender, which has then waited for what this message lost in queues."""
    sender.in_flight -= 1
    if sender.in_flight > 0 or not sender.is_blocked:
        return False
    queued = now - (flight.sent_at + flight.unhindered)
    _spend(sender, WAITING, max(0.0, min(queued, now - sender.clock)))
    _advance_to(sender, now, COMMUNICATION)
    sender.is_blocked = False
    return True


# Messages


@bare_jit
def _launch(protocol: Protocol, flight: Record, blocks: int, outward: Record, data: Record) -> None:
    flight.service = protocol.target_overhead + protocol.block_overhead * blocks
    size = _on_the_wire(protocol, _data_bytes(protocol, flight))
    flight.unhindered = data.delay + size * data.byte_time + flight.service
    if protocol.is_circuit:
        flight.unhindered = max(flight.unhindered, data.gap)
        _set_out(flight, CLAIMING, data)
    elif flight.is_write:
        _set_out(flight, CARRYING, data)
    elif protocol.is_push and not flight.address_bytes:
        flight.stage = SERVING
    else:
        request = _on_the_wire(protocol, flight.address_bytes)
        flight.unhindered += outward.delay + request * outward.byte_time
        _set_out(flight, REQUESTING, outward)


@bare_jit
def _data_bytes(protocol: Protocol, flight: Record) -> int:
    """The addresses go with the data, unless a request of their own has brought them."""
    together = protocol.is_circuit or flight.is_write
    return int(flight.payload + flight.address_bytes if together else flight.payload)


@bare_jit
def _on_the_wire(protocol: Protocol, payload: int) -> int:
    size = protocol.header + payload
    return size + -size % protocol.granule if protocol.granule > 1 else size


@bare_jit
def _set_out(flight: Record, stage: int, route: Record) -> None:
    flight.stage = stage
    flight.hop, flight.stop_hop = route.start, route.stop
    flight.tail_at = 0.0


# Circuit switching


@bare_jit
def _claim(slot: int, flights: Records, hops: Hops, resources: Records, now: float) -> bool:
    """Take a circuit's resources in turn, and queue at a busy one. True once it is open."""
    flight = flights[slot]
    is_queued = False
    while flight.hop < flight.stop_hop and not is_queued:
        resource = resources[hops[flight.hop]]
        flight.hop += 1
        is_queued = resource.holder != NOBODY
        if is_queued:
            flight.next_queued = NOBODY
            if resource.first_queued == NOBODY:
                resource.first_queued = slot
            else:
                flights[resource.last_queued].next_queued = slot
            resource.last_queued = slot
        else:
            resource.holder, resource.held_since = slot, now
    flight.stage = CLAIMING if is_queued else OPEN
    return not is_queued


@bare_jit
def _release(resource: Record, now: float) -> int:
    """Hand a resource to the circuit that has queued longest, and return its slot."""
    resource.busy += now - resource.held_since
    resource.holder, resource.held_since = resource.first_queued, now
    return int(resource.holder)


# Packet switching


@bare_jit
def _forward(protocol: Protocol, flight: Record, resource: Record, now: float) -> float:
    """Pass a packet through its next resource. Returns when it reaches what comes after."""
    carried = _data_bytes(protocol, flight) if flight.stage == CARRYING else flight.address_bytes
    size = _on_the_wire(protocol, carried)
    start = max(now, resource.free_at)
    occupied = max(resource.message_time + size * resource.byte_time, resource.gap)
    resource.free_at = start + occupied
    resource.busy += occupied

    # Cut-through: the head moves on at once, and the tail follows at the slowest hop's pace.
    delay = resource.message_time + resource.latency
    flight.tail_at = max(flight.tail_at, start + size * resource.byte_time) + delay
    flight.hop += 1
    if flight.hop < flight.stop_hop:
        return float(flight.tail_at if resource.stores else start + delay)
    flight.stage = SERVING if flight.is_write or flight.stage == REQUESTING else DONE
    return float(flight.tail_at)


@bare_jit
def _serve(flight: Record, data: Record, target: Record, now: float) -> float:
    """Have the target store a write, or gather a read's reply. Returns when it has."""
    if flight.is_write:
        flight.stage = DONE
    else:
        _set_out(flight, CARRYING, data)
    return float(_interrupt(target, flight.service, now) + flight.service)


# The timeline


@bare_jit
def _log_node(spans: Records, logged: int, rank: int, node: Record) -> int:
    """Write out what a node has spent since the last call, which is one step or one wait."""
    for kind in (WAITING, SWITCHING, COMPUTE, COMMUNICATION):
        start = node.logged_until
        end = start + (node.spent[kind] - node.logged[kind])
        if end > start:
            span = spans[logged]
            span.node, span.kind, span.peer, span.bytes = rank, kind, NOBODY, 0
            span.start, span.end = start, end
            node.logged[kind], node.logged_until = node.spent[kind], end
            logged += 1
    return logged


@bare_jit
def _log_transfer(span: Record, flight: Record, now: float) -> None:
    span.node, span.kind = flight.sender, TRANSFER
    span.peer, span.bytes = flight.target, flight.payload
    span.start, span.end = flight.sent_at, now
