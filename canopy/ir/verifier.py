"""Check that a program is well formed: all that a back end or a pass may take for granted."""

import operator
from typing import Any

from canopy.ir import operations as ir
from canopy.ir import primitives
from canopy.ir.analysis import PER_SITE, scopes
from canopy.ir.graph import TRUE
from canopy.ir.operations import BOOL, I64, DType
from canopy.ir.program import Computed, Program


class Malformed(Exception):
    """A fault of whatever made the program, and never of a user."""


def verify(program: Program) -> None:
    """Raise `Malformed`, naming the first operation or result at fault."""
    graph, end = program.graph, len(program.graph.ops)
    results = _results(program)
    for what, ref, dtype in results:
        _check_operand(program, what, ref, dtype, end)
    live = graph.live(ref for _, ref, _ in results)
    for ref in live:
        op = graph.ops[ref]
        what = f"t{ref} ({op.name})"
        types = _operand_types(program, op, ref, what)
        _require(len(types) == len(op.args), what, f"takes {len(types)} arguments")
        for arg, dtype in zip(op.args, types, strict=True):
            _check_operand(program, what, arg, dtype, ref)
    scope = scopes(graph, live)
    for what, ref, _ in results:
        _require(scope[abs(ref)] <= PER_SITE, what, "uses a value of a trip outside its loop")


def _results(program: Program) -> list[tuple[str, int, DType]]:
    """Each value that comes out of the program, with the type that it must have."""
    found: list[tuple[str, int, DType]] = [("fails", program.fails, BOOL)]
    found += [("an address", ref, I64) for ref in program.address_refs]
    found += [(f"total {n}", total.ref, total.dtype) for n, total in enumerate(program.totals)]
    for (slot, number), ref in program.stores.items():
        found.append(("a store", ref, _number_type(program, "a store", slot, number)))
    found += [("a log", log.entries, I64) for log in program.logs]
    stored = {slot for slot, _ in program.stores}
    for slot, numbers, values, address, _ in program.updates:
        what = "an update"
        _require(slot not in stored, what, "goes to a field that has stores")
        _require(len(numbers) == len(values), what, "needs one value for each number")
        _require(isinstance(_address(program, what, address), Computed), what, "is not computed")
        for number, ref in zip(numbers, values, strict=True):
            found.append((what, ref, _number_type(program, what, slot, number)))
    return found


def _operand_types(program: Program, op: ir.Operation, ref: int, what: str) -> list[DType]:
    match op:
        case ir.Apply():
            _require(op.name in primitives.NUMPY, what, "is no primitive")
            gives = BOOL if op.name in primitives.COMPARISONS else op.operands
            _require(op.dtype == gives, what, f"gives {gives}")
            return [op.operands] * getattr(primitives.NUMPY[op.name], "nin", 1)
        case ir.MultiplyAdd() | ir.Draw():
            _require(op.dtype.kind == "f", what, "gives a float")
            return [I64] if isinstance(op, ir.Draw) else [op.dtype] * 3
        case ir.Select():
            return [BOOL, op.dtype, op.dtype]
        case ir.Call():
            _require(op.dtype.kind == "f", what, "gives a float")
            return [BOOL, *[op.dtype] * (1 + len(op.inputs))]
        case ir.Refined():
            return [op.dtype]
        case ir.Cast():
            return [op.source]
        case ir.Load():
            dtype = _number_type(program, what, op.slot, op.number)
            _require(op.dtype == dtype, what, f"gives {dtype}")
            address = None if op.address is None else _address(program, what, op.address)
            is_late = isinstance(address, Computed) and address.ref >= ref
            _require(not is_late, what, "comes before its address")
        case ir.Lookup() | ir.UnknownInput(input=ir.Lookup()):
            return [I64]
        case ir.Array():
            return [op.dtype] * len(op.args)
        case ir.Routine():
            _require(all(map(program.graph.size, op.args)), what, "needs arrays")
            return [op.dtype] * len(op.args)
        case ir.Pick():
            _require(all(map(program.graph.size, op.args[:1])), what, "needs arrays")
            return [op.dtype, I64]
        case ir.Put():
            _require(program.graph.size(op.args[0]) == op.size > 0, what, "needs an array as long")
            return [op.dtype, I64, BOOL, op.dtype]
        case ir.Fetch():
            dtype = _number_type(program, what, op.slot, op.number)
            _require(op.dtype == dtype, what, f"gives {dtype}")
            return [I64]
        case ir.Append():
            values = [] if op.log is None else [program.fields[op.log].dtype] * len(op.values)
            return [I64, I64, BOOL, I64, *values]
        case ir.Loop():
            sizes = ([*map(program.graph.size, refs)] for refs in (op.starts, op.nexts))
            _require(operator.eq(*sizes), what, "carries an array whose size changes")
            return [BOOL, BOOL, *(dtype for dtype in op.types for _ in ("start", "next"))]
        case ir.Carried():
            return [op.dtype]
        case ir.Outcome():
            loop = program.graph.ops[op.args[0]]
            kept = loop.types[op.position :][:1] if isinstance(loop, ir.Loop) else ()
            _require(kept == (op.dtype,), what, "is not a value that a loop keeps")
            return [BOOL]
    return []


def _check_operand(program: Program, what: str, ref: int, dtype: DType, before: int) -> None:
    _require(
        abs(ref) < max(before, TRUE + 1), what, f"uses t{abs(ref)}, which does not come before"
    )
    found = program.graph.ops[abs(ref)].dtype
    _require(not ref or found == dtype, what, f"needs {dtype}, but t{abs(ref)} is {found}")
    _require(ref >= 0 or dtype.kind == "f", what, f"negates t{-ref}, which is no float")


def _number_type(program: Program, what: str, slot: int, number: int) -> DType:
    exists = 0 <= slot < len(program.fields) and 0 <= number < len(program.fields[slot].outside)
    _require(exists, what, f"names field{slot}[{number}], which does not exist")
    return program.fields[slot].dtype


def _address(program: Program, what: str, number: int) -> Any:
    _require(0 <= number < len(program.addresses), what, "has no such address")
    return program.addresses[number]


def _require(holds: bool, what: str, fault: str) -> None:
    if not holds:
        raise Malformed(f"{what} {fault}.")
