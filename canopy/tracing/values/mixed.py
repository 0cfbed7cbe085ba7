"""Numbers whose type differs from site to site, as that of `max(x, 0)` does."""

import functools
from typing import Any

from canopy.ir.graph import FALSE
from canopy.ir.operations import DType
from canopy.tracing.signals import is_called_by_task
from canopy.tracing.tracer import BOOLS
from canopy.tracing.values.traced import Traced

Cases = list[tuple[int, Traced]]  # each value, after the condition under which it is the one


class Mixed(Traced):
    """A number that has one of several types. At each site just one of its `cases` holds.

    Every call on it is made once for each case, so each type keeps its own rules. Its own refs are
    the number in a type that all the cases promote to.
    """

    __slots__ = ("cases",)

    def __init__(self, promoted: Traced, cases: Cases) -> None:
        super().__init__(promoted.tracer, promoted.refs, promoted.dtype)
        self.cases, self.may_be_pythons = cases, any(x.weak for _, x in cases)

    @property
    def is_index(self) -> bool:
        return all(x.is_index for _, x in self.cases)

    @property
    def dtype(self) -> DType:
        if not is_called_by_task():
            return self._dtype
        self.used_as_numpys()
        numpys = {x.dtype for _, x in self.cases if not x.weak}
        dtype: DType = numpys.pop() if len(numpys) == 1 else self.narrowed().dtype
        return dtype

    @property
    def may_be_array(self) -> bool:
        return any(x.is_array for _, x in self.cases)

    def is_constant(self) -> bool:
        return False

    def narrowed(self) -> Any:
        *others, (_, last) = self.cases
        return next((x for holds, x in others if self.tracer.decide(holds)), last)

    def settled(self) -> Any:
        is_told = BOOLS in self.tracer.forked and any(x.kind is bool for _, x in self.cases)
        return self.narrowed().settled() if is_told else self

    def where_pythons(self) -> int:
        return functools.reduce(self.graph.either, (c for c, x in self.cases if x.weak), FALSE)

    def __index__(self) -> int:
        index: int = self.narrowed().__index__()
        return index


class Case(Traced):
    """One of the cases of a `Mixed`, for as long as a call on it lasts.

    Converted to a float it is the `whole`, so the cases share their arithmetic where they can.
    """

    __slots__ = ("whole",)

    def __init__(self, value: Traced, whole: Mixed) -> None:
        super().__init__(value.tracer, value.refs, value.dtype, value.weak)
        self.whole = whole

    def alone(self) -> Traced:
        return Traced(self.tracer, self.refs, self.dtype, self.weak)


def cases_of(value: Traced, holds: int) -> Cases:
    return value.cases if isinstance(value, Mixed) else [(holds, value)]
