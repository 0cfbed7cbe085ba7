"""The closed forms of CRESTA D4.2.1 (2013). docs/reference/models.md has the formulas.

Each takes a machine, which gives the figures of the hardware that are left as None. Each returns
a dict of its results, followed by the figures that it used. Times are modelled, not emulated.
"""

from .failures import restart
from .reading import read_chain
from .solver import cg, energy
from .transform import fft
from .tree import allreduce

__all__ = ["allreduce", "cg", "energy", "fft", "read_chain", "restart"]
