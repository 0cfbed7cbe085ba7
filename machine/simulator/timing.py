"""What the simulator returns. All times are emulated seconds."""

from typing import ClassVar

import attrs
import numpy as np
from numpy.typing import NDArray


@attrs.frozen(eq=False)
class Timeline:
    """Spans of time, sorted by node and start. `kind` indexes `KINDS`.

    A node's spans of the first four kinds follow one another from 0 to the end of the sweep. A
    "transfer" span is one message, from its sending to its completion, and overlaps them. Only it
    has a `peer` (else -1) and `bytes`.
    """

    KINDS: ClassVar = ("compute", "switching", "communication", "waiting", "transfer")

    node: NDArray[np.int64]
    kind: NDArray[np.int64]
    start: NDArray[np.float64]
    end: NDArray[np.float64]
    peer: NDArray[np.int64]
    bytes: NDArray[np.int64]


@attrs.frozen(eq=False)
class Timing:
    """One sweep on one machine. The four parts are means over the nodes and add up to `seconds`."""

    seconds: float  # of the slowest node
    compute: float
    switching: float
    communication: float  # overheads, serving others, and the time that its data takes
    waiting: float  # queueing, and idling until the slowest node ends

    # One entry a resource, in an order that depends only on the machine and the job's node count.
    resource_kinds: tuple[str, ...] = attrs.field(repr=False)
    resource_names: tuple[str, ...] = attrs.field(repr=False)
    busy: NDArray[np.float64] = attrs.field(repr=False)

    excess_bytes: int  # resident data beyond a node's room in `tier`
    tier: str  # the memory tier that the sweep ran from, if the machine has any
    timeline: Timeline | None = attrs.field(repr=False)
