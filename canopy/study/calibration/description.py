"""From fitted values to a machine, with an origin for every number."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from canopy.base.hardware import MAX_NODES, Machine, Parameter, assembled
from canopy.study.calibration import probes
from canopy.study.calibration.probes import BANDWIDTH, BUFFERS, LATENCY, MESSAGE_OVERHEAD

_ALIKE = 1.15  # working sets whose bandwidths are within this factor make one tier

_FIXED = (
    ("node.cached", True, "assumed", "the caches hold what neighbouring sites share"),
    ("node.thread_switch", 0, "derived", "compiled code has no threads to switch"),
    ("transfers.switching", "packet", "assumed", "a message reserves no route"),
    ("transfers.posting", "ahead", "derived", "a compiled sweep posts all of its messages at once"),
    ("transfers.reads", "push", "derived", "owners send unasked"),
    ("fat_tree.down", [MAX_NODES], "assumed", "one switch for any number of nodes"),
)
_ASSUMED_NETWORK = {LATENCY: 1e-6, BANDWIDTH: 5e9, MESSAGE_OVERHEAD: 2e-6}


def trial(values: Mapping[str, float], sets: list[int], room: int) -> Machine:
    """With a tier for each working set."""
    found = [_parameter(key, x, "measured") for key, x in values.items() if key != BUFFERS]
    for size in sets:
        found += _tier(str(size), _capacity(size, sets, room), values[BUFFERS], "")
    return assembled("trial", "", [*found, *_unmeasured(values)])


def final(
    name: str,
    about: str,
    values: Mapping[str, float],
    notes: Mapping[str, str],
    sets: list[int],
    room: int,
) -> Machine:
    apart = {BUFFERS, *map(probes.tier_key, sets)}
    found = [_parameter(k, x, "measured", notes[k]) for k, x in values.items() if k not in apart]
    found += _unmeasured(values)
    groups = tiers({size: values[probes.tier_key(size)] for size in sets})
    for number, (sizes, bandwidth) in enumerate(groups, 1):
        tier = "main" if number == len(groups) else f"cache{number}"
        span = " to ".join(f"{x / 2**20:g}" for x in sorted({sizes[0], sizes[-1]}))
        note = f"{notes[probes.tier_key(sizes[0])]} on {span} MiB a rank"
        found.append(_parameter(f"node.memory.{tier}.bandwidth", bandwidth, "measured", note))
        found += _tier(tier, _capacity(sizes[-1], sets, room), values[BUFFERS], notes[BUFFERS])
    if overhead := values.get(MESSAGE_OVERHEAD):
        note = f"1 / {MESSAGE_OVERHEAD}"
        found.append(_parameter("fat_tree.port.message_rate", 1 / overhead, "derived", note))
    rounded = [
        x._replace(value=float(f"{x.value:.4g}")) if type(x.value) is float else x for x in found
    ]
    rounded.sort(key=lambda x: (x.key.startswith("fat_tree"), x.key.rpartition(".")[0]))
    return assembled(name, about, rounded)


def tiers(bandwidths: Mapping[int, float]) -> list[tuple[list[int], float]]:
    """Runs of working sets that stream about equally fast, each with its mean bandwidth."""
    sizes = sorted(bandwidths)
    # A disturbance only slows, and a smaller set is never slower than a larger one.
    rates = {size: max(bandwidths[x] for x in sizes if x >= size) for size in sizes}
    runs: list[list[int]] = []
    for size in sizes:
        if not runs or rates[runs[-1][0]] > _ALIKE * rates[size]:
            runs.append([])
        runs[-1].append(size)
    return [(run, len(run) / sum(1 / rates[size] for size in run)) for run in runs]


def _capacity(size: int, sets: list[int], room: int) -> tuple[int, str]:
    if size == sets[-1]:
        return room, "a rank's share of the host's memory"
    return int(size * math.sqrt(2)), "between the largest set at this speed and the next"


def _tier(name: str, capacity: tuple[int, str], buffers: float, note: str) -> Iterator[Parameter]:
    yield _parameter(f"node.memory.{name}.capacity", capacity[0], "derived", capacity[1])
    yield _parameter(f"node.memory.{name}.buffers", buffers, "fitted", f"to {note}")


def _unmeasured(values: Mapping[str, float]) -> Iterator[Parameter]:
    yield from (_parameter(*row) for row in _FIXED)
    for key, value in _ASSUMED_NETWORK.items():
        if key not in values:
            yield _parameter(key, value, "assumed", "no second rank was at hand")


def _parameter(key: str, value: Any, origin: str, note: str = "") -> Parameter:
    return Parameter(key, value, "", origin, note)
