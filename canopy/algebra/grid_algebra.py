"""The algebra behind the fields of one grid."""

from collections.abc import Callable
from typing import Any

from canopy.algebra import building, functions
from canopy.algebra.operations import OPERATORS
from canopy.algebra.statements import Statements, Sweep
from canopy.lattice.domain import Domain


class GridAlgebra(Statements):
    """All that `lattice.operand.Algebra` asks for. It keeps the grid's `job` alive."""

    def __init__(
        self, job: object, domain: Domain, sweep: Callable[..., Any], sweep_now: Sweep
    ) -> None:
        super().__init__(domain, sweep, sweep_now)
        self.job = job

    def operator(self, symbol: str, *operands: Any) -> Any:
        return building.applied(OPERATORS[symbol], operands)

    def function(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return functions.function(self, function, args, kwargs)

    ufunc = staticmethod(functions.ufunc)
    shift = staticmethod(building.shifted)
    restrict = staticmethod(building.restricted)
    part = staticmethod(building.part)
    coords = staticmethod(building.coords)
