"""A site at which a kernel has failed: the task's own exception, or else the line and the cause."""

from typing import Any, NamedTuple

import numpy as np

from canopy.engines.compiled import dry_run
from canopy.engines.interface import Declined
from canopy.ir.inputs import Inputs
from canopy.ir.program import Program
from canopy.lattice.box import Ints, unravel
from canopy.lattice.ghosts import Ghosts
from canopy.lattice.sets import SiteMap
from canopy.lattice.storage import Storage
from canopy.task.sweep import Sweep
from canopy.tracing.cache import Traces
from canopy.tracing.signals import definition_of, describe

_CALL = "a failed sweep"


class Failure(NamedTuple):
    """The first site, in C order, at which a kernel has failed. On ranks it is collective."""

    site: int
    ghosts: Ghosts

    def reason(self, sweep: Sweep, explanations: Traces) -> str:
        """As a rule it raises the task's own exception instead."""
        domain, reason = sweep.sites.domain, ""
        with domain.world.together(_CALL):
            dry_run.raise_own_error(sweep, [self.site], self.ghosts)
        with domain.world.together(_CALL):
            if domain.holds(coords := domain.geometry.coords_of(self.site)):
                what, remedy, where = self._check(sweep, explanations)
                reason = describe(f"{what}, at site {coords}", remedy, where)
        return max(domain.world.gather(_CALL, reason))

    def _check(self, sweep: Sweep, explanations: Traces) -> tuple[str, str, str]:
        from canopy.tracing.explaining import Explanation

        trace, inputs, _ = explanations.bind(sweep)
        if isinstance(trace, Explanation):
            (number,) = self._totals(trace.program, sweep, inputs)
            if number:
                cause, where = trace.checks[number - 1]
                return cause.what, cause.remedy, where or definition_of(sweep.task)
        # The interpreter may round another way than the kernel.
        return "comes within rounding of an error", "", definition_of(sweep.task)

    def _totals(self, program: Program, sweep: Sweep, inputs: Inputs) -> list[Any]:
        from canopy.ir.interpreter import State, interpret

        fields: list[Any] = [_Numbers(storage, self.ghosts) for storage in inputs.storages]
        maps: list[Any] = [_Targets(one) for one in inputs.maps]
        given = inputs.scalars, inputs.tables, sweep.seed, sweep.epoch
        state = State(sweep.sites.domain.geometry, np.array([self.site]), fields, maps, *given)
        return interpret(program, state).totals


class FailedAtSite(Declined):
    """A kernel has failed. Only its `failure` can tell why, which takes a while."""

    def __init__(self, site: int, ghosts: Ghosts) -> None:
        super().__init__("its compiled code fails at a site.")
        self.failure = Failure(site, ghosts)


class _Numbers:
    """A field as the interpreter reads it at one site. One that is not here gives any value."""

    def __init__(self, storage: Storage, ghosts: Ghosts) -> None:
        self._storage, self._ghosts = storage, ghosts

    def copy(self) -> "_Numbers":
        return self

    def __getitem__(self, place: Any) -> Any:
        (sites, number), storage = place, self._storage
        (slot,) = self._ghosts.slots_of(storage.domain, np.maximum(sites, 0))
        is_here = 0 <= slot < storage.buffer.nbytes // storage.site_bytes
        value = storage.get(slot, np.arange(storage.components)) if is_here else storage.outside
        return np.ascontiguousarray(value).view(storage.part_dtype)[[number]]


class _Targets:
    """A map as the interpreter reads it, at held sites."""

    def __init__(self, site_map: SiteMap) -> None:
        self._map = site_map

    def __getitem__(self, sites: Ints) -> Ints:
        coords, inside = self._map.follow(unravel(sites, self._map.domain.shape))
        return np.where(inside, np.ravel_multi_index(coords, self._map.target.shape), -1)
