import math

import attrs
import numpy as np

from canopy.ir.builder import Builder
from canopy.ir.digest import digest
from canopy.ir.operations import F32, F64, Load
from canopy.ir.program import Computed, FieldType, Program, Shift, Through, Total


def made(factor=2.5, dtype=F64, function=np.exp):
    graph = Builder()
    x = graph.mul(dtype, graph.emit(Load(dtype, 0, 0, 0)), graph.const(factor, dtype))
    y = graph.call(dtype, function, (x,), graph.apply("exp", dtype, x))
    return Program(graph, (FieldType(dtype, (0.0,)),), (Shift((1,)),), {(0, 0): y})


def test_the_digest_tells_every_change_but_that_of_an_offset():
    program = made()
    changes = [
        {"fields": (FieldType(F64, (-0.0,)),)},
        {"addresses": (Through(0),)},
        {"addresses": (Computed(2, 0),)},
        {"addresses": (Computed(2, 0, Shift((1,))),)},
        {"stores": {(0, 0): 2}},
        {"totals": (Total(2, F64, "sum"),)},
        {"totals": (Total(2, F64, "max"),)},
        {"fails": 1},
    ]
    others = [made(math.nextafter(2.5, 3)), made(dtype=F32), made(function=math.exp)]
    others += [attrs.evolve(program, **change) for change in changes]
    assert len({digest(x) for x in (program, *others)}) == 1 + len(others)
    assert digest(program) == digest(attrs.evolve(made(), addresses=(Shift((7,)),)))
