"""Kernels that take one site at a time, in C order.

A loop that does little but follow addresses gains nothing from SIMD: its lanes would load one by
one, and wait for the longest. In C order, a sparse matrix's entries are one stream.
"""

import numpy as np

from canopy.backends.cpu.tables import Tables
from canopy.backends.llvm import bulky, vector_math
from canopy.ir import loops, primitives
from canopy.ir.analysis import Analysis
from canopy.ir.operations import Append, Fetch, Loop
from canopy.lattice.box import Ints
from canopy.lattice.sets import Sites

_FLOATS_AN_ACCESS = 6  # with more operations than this, SIMD pays all the same
_NEED_VECTORS = {"call", "array", "routine", "hypot", *primitives.LIBM, *vector_math.FUNCTIONS}


def suits(analysis: Analysis) -> bool:
    ops, graph = analysis.ops, analysis.program.graph
    if analysis.followed or Loop not in map(type, ops) or bulky.are_shared(ops, is_patient=False):
        return False
    nests = loops.nests(graph, graph.live(analysis.program.roots))
    in_loops = [graph.ops[ref] for ref, nest in nests.items() if nest]
    accesses = sum(type(op) in (Fetch, Append) for op in in_loops)
    floats = sum(op.dtype.kind == "f" for op in in_loops)
    return floats < _FLOATS_AN_ACCESS * accesses and _NEED_VECTORS.isdisjoint(x.name for x in ops)


def make_tables(sites: Sites, chunk: int, only: int | None = None) -> Tables:
    """Each site is a run, and its slot is its vector. `only` restricts them to one slot."""
    domain = sites.domain
    slots = domain.layout.slots_at(sites.members(domain.held)) if only is None else [only]
    return tables_of(np.asarray(slots), chunk)


def tables_of(slots: Ints, chunk: int) -> Tables:
    runs = np.ones((len(slots), 3), np.int32)
    runs[:, 0] = slots
    chunks = np.append(np.arange(0, len(runs), chunk), len(runs)).astype(np.int32)
    return Tables(runs, np.zeros((1, 2), np.int32), chunks, len(chunks) - 1, len(runs), ())
