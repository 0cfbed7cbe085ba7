"""Programs that are built by hand, with no tracer: printed, verified and interpreted."""

import attrs
import numpy as np
import pytest

from canopy.ir.analysis import Analysis
from canopy.ir.builder import Builder
from canopy.ir.graph import TRUE, Graph
from canopy.ir.interpreter import State, interpret
from canopy.ir.operations import (
    F32,
    F64,
    I64,
    Apply,
    Carried,
    Cast,
    Coordinate,
    Draw,
    Load,
    Loop,
    Outcome,
    Parameter,
    Select,
)
from canopy.ir.printer import printed
from canopy.ir.program import Computed, FieldType, Program, Shift, Total, Update
from canopy.ir.verifier import Malformed, verify
from canopy.lattice.geometry import Geometry
from canopy.task import random
from canopy.task.writes import Clash

LINE = Geometry((6,), (False,))
SCALAR = FieldType(F64, (7.0,))
U = np.arange(6.0)[:, None] ** 2


def difference():
    """u = weight * (u(x + 1) - u(x)), and the greatest of those."""
    graph = Builder()
    step = graph.sub(F64, graph.emit(Load(F64, 0, 0, address=0)), graph.emit(Load(F64, 0, 0)))
    new = graph.mul(F64, graph.emit(Parameter(F64, 0)), step)
    return Program(
        graph, (SCALAR,), (Shift((1,)),), {(0, 0): new}, totals=(Total(new, F64, "max"),)
    )


def halving(add):
    """Each site sends its value to the site at half its coordinate."""
    graph = Builder()
    target = graph.apply("floordiv", I64, graph.emit(Coordinate(0, 6)), graph.const(2, I64))
    update = Update(0, (0,), (graph.emit(Load(F64, 0, 0)),), 0, add)
    return Program(graph, (SCALAR,), (Computed(target, 0),), updates=(update,))


def rejection(limit=100):
    """The first of a site's draws that is below 0.3."""
    graph = Builder()
    count = graph.emit(Carried(I64, (0,), nest=(0,), position=0))
    draw = graph.emit(Draw(F64, (count,), half=0))
    again = graph.apply("le", F64, graph.const(0.3, F64), draw)
    carried = 0, graph.add(I64, count, graph.const(1, I64)), 0, draw
    loop = graph.emit(Loop((TRUE, again, *carried), (0,), (I64, F64), limit))
    return Program(
        graph, (SCALAR,), stores={(0, 0): graph.emit(Outcome(F64, (loop,), 1))}, fails=loop
    )


def test_a_stencil_on_some_sites_reads_the_old_values_and_the_outside():
    verify(difference())
    (new,), (greatest,), failed = interpret(
        difference(), State(LINE, np.array([0, 1, 5]), [U], scalars=[2])
    )
    assert new.ravel().tolist() == [2, 6, 4, 9, 16, 2 * (7 - 25)]
    assert (greatest, failed.size, U[0, 0]) == (6, 0, 0)


def test_adds_meet_and_writes_clash():
    verify(halving(add=True))
    (new,), _, _ = interpret(halving(add=True), State(LINE, np.arange(6), [U]))
    assert new.ravel().tolist() == [0 + 1, 1 + 13, 4 + 41, 9, 16, 25]
    (new,), _, _ = interpret(halving(add=False), State(LINE, np.array([1, 2, 5]), [U]))
    assert new.ravel().tolist() == [1, 4, 25, 9, 16, 25]
    with pytest.raises(Clash):
        interpret(halving(add=False), State(LINE, np.arange(6), [U]))


def test_a_loop_keeps_each_sites_first_accepted_trial_or_fails_there():
    verify(rejection())
    state = State(LINE, np.arange(6), [U], seed=3, epoch=2)
    draws = np.array([random.draw(False, 3, 2, site, 0, 100, F64) for site in range(6)])
    first = (draws < 0.3).argmax(axis=1)
    assert (
        interpret(rejection(), state).fields[0].ravel().tolist() == draws[range(6), first].tolist()
    )
    assert 0 < len(late := np.flatnonzero(first >= 2)) < 6
    assert interpret(rejection(limit=2), state).failed.tolist() == late.tolist()


def test_the_text_of_a_loop():
    assert printed(rejection()).splitlines() == [
        "  t2: int64 = carried(0, 0)",
        "  t3: float64 = uniform(t2, 0)",
        "  t5: bool = le(0.3, t3)",
        "  t7: int64 = add(t2, 1)",
        "t8: bool = loop(True, t5, 0, t7, 0, t3, limit=100)",
        "t9: float64 = outcome(t8, 1)",
        "field0[0] = t9",
        "fails if t8",
    ]


def test_a_field_is_contested_if_the_sweep_reads_it_at_a_site_that_it_writes():
    assert Analysis(difference()).uncontested(lambda address: False) == {0}
    assert Analysis(difference()).uncontested(lambda address: True) == set()


def with_op(program, ref, op):
    ops = list(program.graph.ops)
    ops[ref] = op
    return attrs.evolve(program, graph=Graph(ops))


@pytest.mark.parametrize(
    ("program", "fault"),
    [
        (
            with_op(difference(), 4, Apply(F64, "add", (2, 6), F64)),
            "t4 .add. uses t6, which does not",
        ),
        (with_op(difference(), 4, Apply(F64, "add", (2,), F64)), "takes 2 arguments"),
        (with_op(difference(), 4, Apply(F64, "frob", (2, 3), F64)), "is no primitive"),
        (with_op(difference(), 4, Apply(F64, "lt", (2, 3), F64)), "gives bool"),
        (with_op(difference(), 4, Select(F64, (2, 2, 3))), "needs bool, but t2 is float64"),
        (with_op(difference(), 4, Cast(F64, (2,), F32)), "needs float32"),
        (with_op(difference(), 2, Load(F64, 0, 1)), r"field0\[1\], which does not exist"),
        (with_op(difference(), 2, Load(F64, 0, 0, 1)), "no such address"),
        (with_op(difference(), 2, Load(F32, 0, 0)), "gives float64"),
        (attrs.evolve(difference(), fails=2), "fails needs bool"),
        (attrs.evolve(halving(True), totals=(Total(-2, I64, "sum"),)), "negates t2"),
        (attrs.evolve(halving(True), stores={(0, 0): 0}), "a field that has stores"),
        (attrs.evolve(halving(True), addresses=(Shift((1,)),)), "is not computed"),
        (attrs.evolve(rejection(), stores={(0, 0): 3}), "a trip outside its loop"),
        (with_op(rejection(), 9, Outcome(F64, (8,), 2)), "not a value that a loop keeps"),
        (with_op(rejection(), 8, Loop((1, 5, 0, 3), (0,), (I64,))), "needs int64"),
    ],
)
def test_the_verifier_names_the_fault(program, fault):
    with pytest.raises(Malformed, match=fault):
        verify(program)
