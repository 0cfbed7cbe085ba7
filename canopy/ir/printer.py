"""A program as text, one operation a line."""

from collections.abc import Iterable

import numpy as np

from canopy.ir import operations as ir
from canopy.ir.analysis import loop_depth, scopes
from canopy.ir.program import Address, Computed, Program, Through
from canopy.task.writes import VERBS


def printed(program: Program, also: Iterable[int] = ()) -> str:
    """It shows what the results, the addresses and the refs in `also` need. Loops are indented."""
    name = _Names(program)
    live = program.graph.live([*program.all_roots, *also])
    scope, lines = scopes(program.graph, live), []
    for ref in live:
        op = program.graph.ops[ref]
        if not isinstance(op, ir.Const):
            operands = ", ".join(filter(None, [*map(name.value, op.args), name.attributes(op)]))
            lines.append(
                f"{'  ' * loop_depth(scope[ref])}t{ref}: {op.dtype} = {op.name}({operands})"
            )
    lines += [f"field{slot}[{n}] = {name.value(ref)}" for (slot, n), ref in program.stores.items()]
    for update in program.updates:
        target = f"field{update.slot}{list(update.numbers)}{name.address(update.address)}"
        values = ", ".join(map(name.value, update.values))
        lines.append(f"{VERBS[update.verb]}({target}, {values})")
    for slot, entries, kinds in program.logs:
        changes = (f"{VERBS[x.verb]}{list(x.numbers)}{name.address(x.address)}" for x in kinds)
        lines.append(f"field{slot} takes {name.value(entries)} entries: {'; '.join(changes)}")
    shown = (x for n, x in enumerate(program.totals) if n not in (program.returns, program.drew))
    lines += [f"{total.how} over the sites: {name.value(total.ref)}" for total in shown]
    return "\n".join(lines + [f"fails if {name.value(program.fails)}"] * bool(program.fails))


class _Names:
    def __init__(self, program: Program) -> None:
        self._program = program

    def value(self, ref: int) -> str:
        value = self._program.graph.value(ref)
        return f"{'-' * (ref < 0)}t{abs(ref)}" if value is None else repr(value)

    def attributes(self, op: ir.Operation) -> str:
        match op:
            case ir.Load():
                return f"field{op.slot}[{op.number}]{self.address(op.address)}"
            case (
                ir.Coordinate(axis=n)
                | ir.Parameter(slot=n)
                | ir.Lookup(slot=n)
                | ir.Carried(position=n)
                | ir.Outcome(position=n)
                | ir.Draw(half=n)
            ):
                return str(n)
            case ir.Call():
                library = "numpy" if isinstance(op.function, np.ufunc) else "math"
                part = "" if op.part is None else (".real", ".imag")[op.part]
                return f"{library}.{op.function.__name__}{part}"
            case ir.Routine():
                return f"{op.what}{list(op.form)}"
            case ir.Fetch():
                return f"field{op.slot}[{op.number}]"
            case ir.Append():
                return f"{'accesses' if op.log is None else f'field{op.log}'}, kind {op.kind}"
            case ir.Loop() if op.limit is not None:
                return f"limit={op.limit}"
        return ""

    def address(self, number: int | None) -> str:
        return "" if number is None else f", {self._address(self._program.addresses[number])}"

    def _address(self, address: Address) -> str:
        if not isinstance(address, Computed):
            return f"map{address.slot}" if isinstance(address, Through) else str(address.steps)
        if address.along is None:
            return f"at={self.value(address.ref)}"
        condition = f" if {self.value(address.ref)} >= 0" * bool(address.ref)
        return self._address(address.along) + condition
