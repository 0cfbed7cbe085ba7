"""Cut a row of nodes in half again and again: the tree behind the logarithmic collectives."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..topology.network import Indices


class Cut(NamedTuple):
    """One level of the tree. Each array has an entry for each rank."""

    half: Indices  # a label of the half that it is in
    partner: Indices  # its opposite number in the other half; itself, if it is alone
    other_count: Indices  # the ranks in that other half


def cuts(row: Indices) -> Iterator[Cut]:
    """The ⌈log₂ n⌉ levels, from the top, for the ranks 0 to n - 1 in the order of `row`."""
    place = np.argsort(row)
    start, stop = np.zeros_like(place), np.full_like(place, len(row))
    while (stop - start).max() > 1:
        middle = (start + stop + 1) // 2
        is_lower = place < middle
        other_start, other_stop = np.where(is_lower, [middle, stop], [start, middle])
        start, stop = np.where(is_lower, [start, middle], [middle, stop])
        opposite = np.minimum(other_start + place - start, other_stop - 1)
        yield Cut(start, row[opposite], other_stop - other_start)
