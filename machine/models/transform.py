"""Section 5.1: a parallel FFT, with one all-to-all for each axis of its grid of nodes."""

import math
from collections.abc import Iterable

from ..errors import CanopyError
from . import inputs
from .inputs import MachineLike, Result, given_or
from .network import network_figures

FLOPS_PER_POINT_AND_LEVEL = 5  # of a complex transform of radix 2
CROSSING = 0.5  # the report's f: half of an all-to-all's bytes pass between two halves


def fft(
    machine: MachineLike | None = None,
    *,
    size: tuple[int, ...] = (1024, 1024, 1024),
    nodes: tuple[int, ...] = (256,),
    point_bytes: int = 16,
    flop_rate: float | None = None,
    latency: float | None = None,
    message_time: float | None = None,
    queue_time: float = 0.0,
    bandwidth: float | None = None,
    bisection: float | None = None,
) -> Result:
    """An FFT in slabs or pencils, limited by the nodes' interfaces or by the bisection.

    The report gives no hardware for it, so the machine is infiniband-hdr unless one is named.

    Args:
        size: The points along each axis.
        nodes: One count for slabs, such as 256, or two for pencils, such as 16x16.
        point_bytes: The bytes of one point.
        flop_rate: Of one node.
        latency: l0, the seconds that a node's messages of one step wait for together.
        message_time: l1, the seconds that each message adds.
        queue_time: l2, the seconds that each message adds for each that is outstanding.
        bandwidth: Bytes a second that one node can send.
        bisection: Bytes a second between two halves of the nodes, in both directions together.
    """
    size, nodes = _extents(size=size), _extents(nodes=nodes)
    _check_split(size, nodes)
    inputs.check_counts(point_bytes=point_bytes)
    inputs.check_amounts(latency=latency, message_time=message_time, queue_time=queue_time)
    inputs.check_rates(flop_rate=flop_rate, bandwidth=bandwidth, bisection=bisection)
    points, count = math.prod(size), math.prod(nodes)
    inputs.check_counts(**{"The number of points": points})

    hardware = inputs.loaded(given_or(machine, "infiniband-hdr"))
    needs_network = None in (latency, message_time, bandwidth, bisection)
    network = network_figures(hardware, count if needs_network else 1)
    flop_rate = given_or(flop_rate, hardware.spec.node.flop_rate)
    latency = given_or(latency, max(0.0, network.latency - network.message_time))
    message_time = given_or(message_time, network.message_time)
    bandwidth = given_or(bandwidth, network.injection)
    bisection = given_or(bisection, network.bisection)

    sending, crossing = [], []
    for group in (group for group in nodes if group > 1):
        messages, moved = group - 1, points * point_bytes * (group - 1) / group
        waiting = latency + message_time * messages + queue_time * messages**2
        sending.append(waiting + moved / count / bandwidth)
        crossing.append(CROSSING * moved / bisection)
    compute = FLOPS_PER_POINT_AND_LEVEL * points * math.log2(points) / count / flop_rate
    communication = math.fsum(map(max, sending, crossing))
    return {
        "seconds": compute + communication,
        "overlapped_seconds": max(compute, communication),
        "compute_seconds": compute,
        "communication_seconds": communication,
        "interface_seconds": math.fsum(sending),
        "bisection_seconds": math.fsum(crossing),
        "steps": len(sending),
        "flop_rate": flop_rate,
        "latency": latency,
        "message_time": message_time,
        "bandwidth": bandwidth,
        "bisection": bisection,
    }


def _extents(**named: Iterable[int] | int) -> tuple[int, ...]:
    [(name, value)] = named.items()
    extents = tuple(value) if isinstance(value, Iterable) else (value,)
    for extent in extents or ((),):
        inputs.check_counts(**{name: extent})
    return tuple(map(int, extents))


def _check_split(size: tuple[int, ...], nodes: tuple[int, ...]) -> None:
    if len(nodes) >= len(size):
        raise CanopyError(
            f"One axis must stay whole on each node, so nodes needs fewer entries than size, "
            f"but has {len(nodes)} against {len(size)}."
        )
    for axis, group in enumerate(nodes):
        if group > (most := min(size[axis : axis + 2])):
            raise CanopyError(
                f"An axis of {most} points cannot be split among {group} nodes.\n"
                "Use fewer nodes, or split more axes: pencils such as 16x16 allow more than slabs."
            )
