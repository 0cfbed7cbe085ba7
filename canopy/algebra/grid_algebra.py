"""The algebra behind the fields of one grid."""

from typing import Any

import numpy as np

from canopy.algebra import functions
from canopy.algebra.statements import Statements, Sweep
from canopy.lattice.domain import Domain


class GridAlgebra(Statements):
    """All that `lattice.operand.Algebra` asks for. It keeps the grid's `job` alive."""

    def __init__(self, job: object, domain: Domain, sweep: Sweep) -> None:
        super().__init__(domain, sweep)
        self.job = job

    def ufunc(self, ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
        return functions.ufunc(self, ufunc, method, inputs, options)

    def function(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return functions.function(self, function, args, kwargs)
