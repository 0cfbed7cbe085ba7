"""Under `combine` on ranks: fold the updates that travel as one, where no result can tell."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from canopy.lattice.box import Ints
from canopy.schedule.sharing import first_alike
from canopy.task.writes import ADD, COMBINERS, WRITE

CALL = "combining updates"


class Updates(NamedTuple):
    """All that a rank sends to the same `numbers` of one field by one verb: a row for each.

    Those with one `carrier` travel as one.
    """

    verb: int
    numbers: tuple[int, ...]
    target: Ints
    carrier: Ints
    values: NDArray[Any]

    def folded(self) -> NDArray[Any]:
        """For each row, what its carrier takes along."""
        if self.verb == WRITE:
            return self.values
        first = first_alike(self.carrier)
        totals, later = self.values.copy(), np.flatnonzero(first != np.arange(len(first)))
        with np.errstate(all="ignore"):
            COMBINERS[self.verb].at(totals, first[later], self.values[later])
        return np.asarray(totals[first])


def commute(verbs: Collection[int]) -> bool:
    """Whether the order of all ranks' changes to one field, by these verbs, is free."""
    return len({*verbs} - {WRITE}) <= 1


def may_fold(field: Sequence[Updates]) -> bool:
    """Whether one field's updates lose nothing by it, but for the rounding of sums.

    They would lose which of two different writes came last, or which of two zeros.
    """
    writes = [x for x in field if x.verb == WRITE]
    if any({*a.numbers} & {*b.numbers} for a, b in itertools.combinations(writes, 2)):
        return False
    if any(_has_negative_zero(x.values) for x in field if x.verb != ADD):
        return False
    return all(map(_agree, writes))


def _has_negative_zero(values: NDArray[Any]) -> bool:
    parts = (values.real, values.imag) if values.dtype.kind in "fc" else ()
    return any(np.any(np.signbit(x) & (x == 0)) for x in parts)


def _agree(writes: Updates) -> bool:
    return writes.values[first_alike(writes.target)].tobytes() == writes.values.tobytes()
