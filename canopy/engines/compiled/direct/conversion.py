"""Give a trace whose addresses may change from sweep to sweep the form of one with notes."""

import attrs

from canopy.ir.analysis import OF_UNKNOWN_VALUE
from canopy.ir.builder import Builder
from canopy.ir.graph import TRUE, Graph
from canopy.ir.operations import F64, I64, Append, Draw, Fetch, Load, Position
from canopy.ir.program import Change, Computed, Log, Program
from canopy.task.demands import LOGGED, Pattern, Step
from canopy.tracing.trace import Notes, Trace

_MOST_KINDS = 1024  # of accesses, in all patterns together


def has_changing_addresses(trace: Trace) -> bool:
    """Whether its accesses depend on fields or on random numbers, and a log can take them."""
    program = trace.program
    live = program.graph.live([*program.address_refs, trace.choice])
    changes = any(type(program.graph.ops[ref]) in (*OF_UNKNOWN_VALUE, Draw) for ref in live)
    return changes and sum(len(x.accesses) for x in trace.patterns) <= _MOST_KINDS


def with_notes(trace: Trace) -> Trace:
    """It gives the same values and the same schedule."""
    program, graph = trace.program, Builder(trace.program.graph)
    for ref, op in enumerate(graph.ops):
        if type(op) is Load and op.address is not None:
            address = program.addresses[op.address]
            if isinstance(address, Computed):
                graph.ops[ref] = Fetch(op.dtype, (address.ref,), op.slot, op.number)
    position = graph.emit(Position())
    slots = dict.fromkeys(update.slot for update in program.updates)
    logs = tuple(_log(graph, program, slot, position) for slot in slots)
    entries, declared, steps, kinds = 0, 0, list[Step](), 0
    for number, pattern in enumerate(trace.patterns):
        follows = graph.apply("eq", I64, trace.choice, graph.const(number, I64))
        declared = graph.select(F64, follows, graph.const(pattern.declared, F64), declared)
        first = kinds
        for writes, accesses in pattern.steps:
            noted = []
            for access in accesses:
                address = program.addresses[access.address]
                target = address.ref if isinstance(address, Computed) else 0
                entries = graph.emit(Append((entries, position, follows, target), None, kinds))
                if isinstance(address, Computed) and address.along is None:
                    access = access._replace(address=LOGGED)
                noted.append(access._replace(after=tuple(first + n for n in access.after)))
                kinds += 1
            steps.append(Step(writes, tuple(noted)))
    program = attrs.evolve(program, graph=Graph(graph.ops), updates=(), logs=logs)
    notes, patterns = Notes(entries, declared, ()), (Pattern(tuple(steps), 0.0),)
    model = trace.original  # whose kernels and checks serve for any offsets
    return attrs.evolve(trace, program=program, patterns=patterns, notes=notes, model=model)


def _log(graph: Builder, program: Program, slot: int, position: int) -> Log:
    entries, kinds = 0, list[Change]()
    for _, numbers, values, number, verb in (x for x in program.updates if x.slot == slot):
        address = program.addresses[number]
        assert isinstance(address, Computed)
        entries = graph.emit(
            Append((entries, position, TRUE, address.ref, *values), slot, len(kinds))
        )
        kinds.append(Change(numbers, verb, None if address.along is None else number))
    return Log(slot, entries, tuple(kinds))
