"""A pass that tells a program's operations in which tables they find their rows and logs."""

from typing import NamedTuple

import attrs

from canopy.ir import loops
from canopy.ir.builder import Builder
from canopy.ir.graph import TRUE, Graph
from canopy.ir.operations import F64, I64, Append, DType, Fetch
from canopy.ir.program import FieldType, Log, Program

_FEW_ENTRIES = 4  # a site gets room for so many, though it may make none


class LogForm(NamedTuple):
    """What a log needs of its arrays."""

    log: int | None
    dtype: DType
    width: int
    room: int | None  # for each site; None if it has to count its entries
    is_full: bool = False  # whether every site of a sweep uses all of that


class Lowered(NamedTuple):
    """A program for a back end.

    After the task's own tables it takes a word that halts it; the rows of each fetched field,
    with their directory if it has one; and the arrays of each log. After the task's own fields it
    may store `tallies`: the counts of the entries in logs with no fixed room, and then any others.
    """

    program: Program
    fetched: list[int]
    logs: list[LogForm]
    tallies: int


def lowered(
    program: Program,
    tables: int,
    has_directories: bool,
    accesses: int = 0,
    tallies: tuple[int, ...] = (),
) -> Lowered:
    """It has so many `tables` of its own. `accesses` counts the entries of their log, if wanted."""
    counts = {log.slot: log.entries for log in program.logs} | (
        {None: accesses} if accesses else {}
    )
    roots = [*program.roots, accesses, *tallies]
    graph = Builder(loops.pruned(program.graph, [*roots, *program.address_refs]))
    live, ops = graph.live(roots), graph.ops
    nests, inner = loops.nests(graph, live), loops.loops_among(graph, live)
    fetched = sorted({op.slot for ref in live if type(op := ops[ref]) is Fetch})
    tests = (ref for loop in inner.values() for ref in (loop.enters, loop.again))
    may_stall = loops.needed(graph, tests, inner) if has_directories and accesses else set()
    each, appends = 1 + has_directories, {log: list[int]() for log in counts}
    for ref in live:
        op = ops[ref]
        if type(op) is Fetch:
            first = tables + 1 + each * fetched.index(op.slot)
            ops[ref] = op._replace(tables=(*range(first, first + each),), stalls=ref in may_stall)
        elif type(op) is Append:
            first = tables + 1 + each * len(fetched) + 3 * list(counts).index(op.log)
            ops[ref] = op._replace(tables=(*range(first, first + 3),))
            appends[op.log].append(ref)
    forms = [LogForm(x.slot, program.fields[x.slot].dtype, x.width, None) for x in program.logs]
    forms += [LogForm(None, I64, 0, None)] * bool(accesses)
    for n, refs in enumerate(appends.values()):
        are_sure = all(ops[ref].args[2] == TRUE for ref in refs)
        if not any(nests[ref] for ref in refs) and (are_sure or len(refs) <= _FEW_ENTRIES):
            forms[n] = forms[n]._replace(room=len(refs), is_full=are_sure)
    columns = [counts[form.log] for form in forms if form.room is None] + [*tallies]
    slot = len(program.fields)
    stores = {(slot, n): graph.cast(x, ops[abs(x)].dtype, F64) for n, x in enumerate(columns)}
    may_not_end = any(
        x.trips is None or (x.limit or 0) > loops.LONGEST_LIMIT for x in inner.values()
    )
    program = attrs.evolve(
        program,
        graph=Graph(ops),
        fields=(*program.fields, *[FieldType(F64, (0.0,) * len(columns))] * bool(columns)),
        stores=program.stores | stores,
        logs=(*program.logs, *[Log(None, accesses, ())] * bool(accesses)),
        halt=tables if may_not_end else None,
    )
    return Lowered(program, fetched, forms, len(columns))
