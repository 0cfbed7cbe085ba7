"""What a `Routine` can name: the matrices that each takes and gives, their values, and the cost."""

from canopy.ir.routines.flops import flops, used_flops
from canopy.ir.routines.meanings import evaluate
from canopy.ir.routines.signatures import FREE_BASES, Layout, Signature

__all__ = ["FREE_BASES", "Layout", "Signature", "evaluate", "flops", "used_flops"]
