"""What a site does besides its flops, and how a node that tells the difference times it."""

from typing import NamedTuple

import attrs
import numpy as np

from ..schedule import Schedule
from ..spec.tables import Node, Spec


class Mix(NamedTuple):
    """One site's work. The counts are named as in `spec.Operations`."""

    single: float = 0.0  # the share of its floats that are in single precision
    division: int = 0
    function: int = 0
    library: int = 0
    integer: int = 0
    neighbor: int = 0
    wide_neighbor: int = 0
    gather: int = 0
    draw: int = 0
    cached_bytes: float = 0.0  # its memory traffic, if the sweep fetches nothing twice
    sites: int = 1  # of the whole sweep


def as_run(schedule: Schedule, mix: Mix, spec: Spec) -> Schedule:
    """The schedule as this machine runs it. Its flops stand for time, and are not a count."""
    node = spec.node
    if node.cached or node.operations or node.single_flop_rate:
        schedule = _weighed(schedule, mix, node)
    return _in_waves(schedule) if spec.transfers.posting == "ahead" else schedule


def _weighed(schedule: Schedule, mix: Mix, node: Node) -> Schedule:
    # A schedule does not count the sites that end in a round, but each brings the same bytes.
    measures = schedule.memory_bytes, schedule.flops, np.ones_like(schedule.flops)
    measure = next((x for x in measures if x.any()), measures[-1])
    sites = measure * (mix.sites / (measure.sum() or 1))
    ratio = node.flop_rate / (node.single_flop_rate or node.flop_rate)
    narrowing, seconds = 1 + mix.single * (ratio - 1), 0.0
    if node.operations is not None:
        for kind, each in attrs.asdict(node.operations).items():
            goes_by_lane = kind in ("gather", "draw")  # so narrower numbers do not help
            seconds += getattr(mix, kind) * each * (1 if goes_by_lane else narrowing)
    return attrs.evolve(
        schedule,
        flops=schedule.flops * narrowing + sites * seconds * node.flop_rate,
        memory_bytes=sites * mix.cached_bytes if node.cached else schedule.memory_bytes,
    )


def _in_waves(schedule: Schedule) -> Schedule:
    """A round for each wave. A node does all of its work in the first."""
    nodes = np.arange(schedule.nodes)
    sender = np.repeat(nodes, np.diff(schedule.first_transfer[schedule.first_round]))
    counts = np.ones(schedule.nodes, np.int64)
    np.maximum.at(counts, sender, schedule.wave + 1)
    first_round = np.append(0, np.cumsum(counts))
    home = np.repeat(first_round[:-1], np.diff(schedule.first_round))
    flops, memory_bytes, resumed = (
        np.bincount(home, column, first_round[-1]).astype(np.float64)
        for column in (schedule.flops, schedule.memory_bytes, schedule.resumed)
    )
    leaves_in = first_round[sender] + schedule.wave
    order = np.argsort(leaves_in, kind="stable")
    return Schedule(
        first_round,
        flops,
        memory_bytes,
        resumed.astype(np.int64),
        np.searchsorted(leaves_in[order], np.arange(first_round[-1] + 1)),
        *[column[order] for column in schedule.transfers],  # type: ignore[arg-type]
    )
