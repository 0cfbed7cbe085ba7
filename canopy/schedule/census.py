"""What a recording learns of one sweep: the costs of its lines, and some nodes site by site."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from canopy.lattice.box import Ints
from canopy.lattice.partition import Partition
from canopy.task.demands import Line as Line


class LineCounts(NamedTuple):
    """The remote accesses that one line makes in one sweep, on all nodes."""

    reads: int
    writes: int
    repeats: int  # reads of a value that the node had already asked for in the sweep, or had kept
    bytes: int  # the payload that left for them; a value that is forwarded counts once


class Replay(NamedTuple):
    """The first rounds of some nodes. Rounds count from 0 on each node; sites are C-order indices.

    A site is suspended at the end of each round from `start` to before `end`. The accesses come by
    node, round and site.
    """

    nodes: Ints
    rounds: int  # all that happens on those nodes before this round is here

    site: Ints  # a row for each site that starts in those rounds
    site_node: Ints
    start: Ints
    end: Ints

    asker: Ints  # a row for each remote access in those rounds: the site that makes it
    node: Ints
    round: Ints
    owner: Ints
    target: Ints  # in the grid of its field, which need not be the swept one
    nbytes: Ints  # that moved for it
    is_write: NDArray[np.bool_]
    transfer: Ints  # equal for those of one node that leave together; -1 if nothing moves for it

    is_whole: bool = True  # or else some sites of those rounds are left out, as they are so many


class Census(NamedTuple):
    """One sweep, in more detail than timing it needs."""

    partition: Partition  # of the swept grid
    lines: dict[Line, LineCounts]
    replay: Replay
    task: Line = ("", 0)  # where its definition begins
    leading_rounds: int = 0  # that each node has in the schedule before those of the replay
