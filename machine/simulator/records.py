"""The event loop's state, as NumPy records, which numba reads like structs."""

import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Record = Any
Records = NDArray[Any]


def record(floats: str, ints: str, *others: Any) -> np.dtype[Any]:
    """Integers are short, because the event loop waits mostly for the host's cache."""
    fields = [(name, "f8") for name in floats.split()] + [(name, "i4") for name in ints.split()]
    fields += others
    # Plain Python then has the fields as attributes too, far quicker than `np.record` has.
    scalar = type("Record", (np.void,), {field[0]: _attribute(field[0]) for field in fields})
    return np.dtype((scalar, np.dtype(fields, align=True)))


def _attribute(name: str) -> property:
    return property(operator.itemgetter(name), lambda row, value: row.__setitem__(name, value))


# `gap` is the least time between messages. `holder` and the queue's ends are slots of circuits.
RESOURCE = record(
    "message_time latency byte_time gap busy free_at held_since",
    "stores holder first_queued last_queued",
)
# `delay` is summed over `hops[start:stop]`; `byte_time` and `gap` are the slowest hop's.
ROUTE = record("delay byte_time gap", "start stop")
# A node's time is accounted for up to `clock`. Serving others pushes `free_at` beyond it.
NODE = record(
    "clock free_at serving_until logged_until",
    "first_slot in_flight is_blocked",
    *((name, "i8") for name in ("next_round", "stop_round", "next_message", "stop_message")),
    ("spent", "f8", (4,)),
    ("logged", "f8", (4,)),
)
# A message in flight. `unhindered` is the time that it would take on an idle machine.
FLIGHT = record(
    "sent_at unhindered service tail_at",
    "sender target is_write stage data_route hop stop_hop next_queued",
    ("payload", "i8"),
    ("address_bytes", "i8"),
)
SPAN = record("start end", "", *((name, "i8") for name in ("node", "kind", "peer", "bytes")))


class Protocol(NamedTuple):
    """How messages are sent: a machine's `[transfers]` table, in a form that numba reads."""

    is_circuit: bool
    is_blocking: bool
    is_push: bool
    overhead: float
    target_overhead: float
    block_overhead: float
    header: int
    granule: int


class Workload(NamedTuple):
    """A schedule with its work in seconds and its transfers cut into messages."""

    compute: NDArray[np.float64]
    switching: NDArray[np.float64]
    stalled: NDArray[np.float64]  # while other nodes use a shared memory
    first_message: NDArray[np.int64]
    pair: NDArray[np.int32]
    peer: NDArray[np.int32]
    blocks: NDArray[np.int32]
    payload: NDArray[np.int64]
    address_bytes: NDArray[np.int64]
    is_write: NDArray[np.bool_]
