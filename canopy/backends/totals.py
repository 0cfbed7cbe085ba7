"""Combine the totals of the parts of a sweep: a kernel's chunks, or the ranks."""

import contextvars
import functools
import operator
import struct
from collections.abc import Sequence

import numpy as np

from canopy.backends.interface import Totals
from canopy.ir.program import Total
from canopy.lattice.box import Ints
from canopy.task import results

_STRUCT_CODES = {"f": "d", "i": "q", "u": "Q"}


class TotalsByPart:
    """A `table` with a row of 8-byte totals for each part. `row` packs and unpacks one.

    The order in which they are combined depends only on their number, and nothing raises.
    """

    def __init__(self, kinds: Sequence[Total], table: Ints) -> None:
        self.table = table
        self.row = struct.Struct("".join(_STRUCT_CODES[kind.dtype.kind] for kind in kinds))
        self._columns = [
            functools.partial(results.UFUNCS[kind.how].reduce, column.view(kind.dtype))
            for column, kind in zip(table.T, kinds, strict=True)
        ]
        self._only = table.data if len(table) == 1 else None
        self._quietly = contextvars.Context().run  # as `errstate` is slow to enter
        self._quietly(np.seterr, all="ignore")

    def combined(self) -> Totals:
        if self._only is not None:
            return self.row.unpack_from(self._only)
        return self._quietly(tuple, map(operator.call, self._columns))
