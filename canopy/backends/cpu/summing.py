"""Code that adds up a chunk's totals, lane by lane and then across the lanes."""

from collections.abc import Sequence

from canopy.backends.llvm import arithmetic
from canopy.backends.llvm.builder import Function, scalar_type
from canopy.ir.primitives import identity
from canopy.ir.program import Total

_COMBINE = {"sum": "add", "max": "max", "min": "min"}


class Sums:
    """The running values of some `totals`. Making it emits the code that clears them."""

    def __init__(self, code: Function, totals: Sequence[Total]) -> None:
        self._code, self.totals = code, totals
        self._so_far = [
            code.variable(code.vector(x.dtype), code.constant(identity(x.dtype, x.how), x.dtype))
            for x in totals
        ]

    def add(self, position: int, value: str, active: str) -> None:
        code, total, so_far = self._code, self.totals[position], self._so_far[position]
        before = so_far.get()
        after = arithmetic.apply(code, _COMBINE[total.how], total.dtype, before, value)
        so_far.set(code.select(so_far.kind, active, after, before))

    def store(self, table: str, chunk: str) -> None:
        """To the chunk's row, which has a word for each."""
        code = self._code
        for position, (total, so_far) in enumerate(zip(self.totals, self._so_far, strict=True)):
            value, span = so_far.get(), code.lanes
            while span := span // 2:
                order = ", ".join(f"i32 {lane ^ span}" for lane in range(code.lanes))
                shuffle = (
                    f"{so_far.kind} {value}, {so_far.kind} poison, {code.vector('i32')} <{order}>"
                )
                other = code.let(f"shufflevector {shuffle}")
                value = arithmetic.apply(code, _COMBINE[total.how], total.dtype, value, other)
            row = code.offset(table, chunk, f"[{len(self.totals)} x i64]")
            first = code.lane_of(so_far.kind, value, 0)
            code.store(scalar_type(total.dtype), first, code.offset(row, position, "i64"))
