"""The code of each `Routine`."""

from canopy.backends.llvm.builder import Function
from canopy.ir.operations import Routine


def emit(code: Function, op: Routine, operands: list[str], jitter: float) -> str:
    """The operands and the result are addresses of vectors that lie one after the other."""
    raise NotImplementedError(op.what)
