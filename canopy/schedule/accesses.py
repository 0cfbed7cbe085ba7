"""What the nodes' sites do and ask for, round by round, before anything is said of messages."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from canopy.lattice.box import Ints

Amounts = NDArray[np.float64]  # of work: one for each of some sites, or with no axis one for all


class Rounds(NamedTuple):
    """Node `n` has the rounds `first[n]:first[n + 1]`. Each has work, and then makes accesses."""

    first: Ints
    flops: NDArray[np.float64]
    memory_bytes: NDArray[np.float64]
    resumed: Ints  # sites, which the replies of the last round have let go on


class Accesses(NamedTuple):
    """Reads and changes of other nodes' values: a row for each. A site's are in order."""

    round: NDArray[Any]
    node: NDArray[Any]
    owner: NDArray[Any]
    nbytes: NDArray[Any]
    is_write: NDArray[Any]
    sends_address: NDArray[Any]
    blocks: Ints | None = None  # if a row is a bundle of so many; the others are then its sums
