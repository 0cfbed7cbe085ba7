"""The passes that stand between a program and any back end's code, in their order."""

import attrs

from canopy.ir.exactness import exact_where_it_decides
from canopy.ir.fusing import fused
from canopy.ir.infinities import without_idle_infinities
from canopy.ir.program import Program
from canopy.ir.twins import without_twins


def tuned(program: Program) -> Program:
    """Quick where only last bits can tell, and exact where they decide."""
    if program.is_tuned:
        return program
    program = exact_where_it_decides(fused(without_twins(without_idle_infinities(program))))
    return attrs.evolve(program, is_tuned=True)
