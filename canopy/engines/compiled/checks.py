"""See that each kernel has passed a spot check, before anything comes of it."""

import gc
from collections.abc import Callable

from canopy.backends.interface import Launch
from canopy.base.caching import remember
from canopy.engines.compiled.spot_check import SpotCheck
from canopy.engines.compiled.verdicts import Verdict
from canopy.engines.interface import Declined
from canopy.ranks.world import World
from canopy.tracing.signals import definition_of, describe
from canopy.tracing.trace import Trace

LARGE_FIELDS = 32 << 20  # bytes that are worth a garbage collection

_CALL = "checking a kernel"
_DISAGREES = "gives other values when compiled than when run as Python"


class Checks:
    """How the kernel of each of a job's traces has fared. On ranks, every method is collective."""

    def __init__(self) -> None:
        self._faults: dict[Trace, str] = {}
        self._passed: dict[tuple[Trace, str], None] = {}  # a trace may have two kinds of kernel

    def raise_if_refused(self, trace: Trace, world: World) -> None:
        fault = self._faults.get(trace)
        world.raise_if_any(_CALL, None if fault is None else Declined(fault))

    def ensure(
        self,
        trace: Trace,
        check: SpotCheck,
        launch: Launch,
        fetch: Callable[[], None] = lambda: None,
    ) -> None:
        """Raise `Declined` unless it passes, or has. `fetch` brings other ranks' values."""
        sweep, world = check.sweep, check.sweep.sites.domain.world
        kind = type(check).__name__
        if not world.any(_CALL, (trace, kind) not in self._passed):
            return
        verdict = Verdict(check.backend, trace, sweep, check.inputs, kind)
        if world.any(_CALL, not verdict.is_known()):
            fetch()
            with world.together(_CALL):
                site = check.disagreement(launch)
            if sites := [x for x in world.gather(_CALL, site) if x is not None]:
                fault = describe(f"{_DISAGREES}, at site {sites[0]}", "", definition_of(sweep.task))
                remember(self._faults, trace, fault)
                raise Declined(fault)
            if check.agreed:
                verdict.keep()
            if sum(storage.nbytes for storage in check.inputs.storages) >= LARGE_FIELDS:
                gc.collect()  # a new trace leaves cycles that would keep dropped fields for long
        if sweep.sites.size:  # an empty set has checked nothing
            remember(self._passed, (trace, kind), None)
