"""What a `Routine` can name: what each computes, and what it costs."""

from typing import Any

from numpy.typing import NDArray

from canopy.ir.operations import Routine


def evaluate(op: Routine, operands: list[NDArray[Any]]) -> NDArray[Any]:
    """The operands and the result are `[site, number]`."""
    raise NotImplementedError(op.what)


def flops(op: Routine) -> int:
    raise NotImplementedError(op.what)
