"""Check a new kernel against the real task, at a few sites."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.backends.interface import NO_FAILURE, Backend, Kernel, Launch, Totals
from canopy.engines.compiled.dry_run import DryRun, OutOfReach
from canopy.engines.compiled.outbox import Send
from canopy.engines.compiled.totals import reader
from canopy.engines.interface import Declined
from canopy.ir.inputs import Inputs
from canopy.ir.operations import Routine
from canopy.ir.routines import FREE_BASES
from canopy.lattice.ghosts import Ghosts
from canopy.task import results
from canopy.task.sweep import Sweep
from canopy.tracing.signals import describe, raised_in

CHECKED_SITES = 4

_JITTER = 1024  # in units of the last place
_JITTERS = (1, -1, 0.5, -0.5)  # shares of it: under chaos, a few may land close by chance
_MORE_JITTERS = tuple(n / 16 for n in range(-7, 8) if n)  # each flips a free sign, or does not
_SLACK = 8

Parts = list[NDArray[Any]]  # what a site returns, leaves in each written field, and sends
Sent = list[
    tuple[tuple[Any, ...], Any]
]  # each change's field, site, verb and components; its value


@attrs.frozen(slots=False)
class SpotCheck:
    """Compares what a kernel and the real task give, each at one site at a time.

    It passes rounding errors, and changes no field. `inputs` has the outboxes.
    """

    backend: Backend
    kernel: Kernel
    sends: list[Send]
    sweep: Sweep
    inputs: Inputs
    wheres: list[Any]
    ghosts: Ghosts
    # The sites so far; others showed nothing.
    agreed: list[tuple[int, ...]] = attrs.Factory(list)

    def disagreement(self, launch: Launch) -> tuple[int, ...] | None:
        """A site, out of a few, where the kernel and the real task differ beyond rounding."""
        domain = self.sweep.sites.domain
        for slot in launch.sample(CHECKED_SITES):
            coords = domain.layout.site_in(slot)
            computed = self._computed(self.kernel, slot, coords)
            if computed is None:
                continue
            try:
                real = DryRun(
                    self.sweep, int(np.ravel_multi_index(coords, domain.shape)), self.ghosts
                )
            except OutOfReach:
                return coords
            except Exception as error:  # only the actors can tell which site is the first to raise
                what = f"raises {type(error).__name__} at site {coords} when it is run as Python"
                where = raised_in(self.sweep.task, error)
                raise Declined(
                    describe(f"{what}, but not when it is compiled", "", where)
                ) from error
            if not all(np.isfinite(value).all() for value in real.read):
                continue  # the engines need agree on finite values only
            scale = max(map(_size, real.read), default=0.0)  # rounding errors are relative to it
            agree = functools.partial(_agree, computed, self._real(real), self._epsilon, scale)
            # Cancellation, a near tie or chaos can make much of little. Then so does a little more.
            strays = ([self._computed(self._jittered(x), slot, coords)] for x in self._shares)
            if not (agree() or any(map(agree, itertools.accumulate(strays)))):
                return coords
            self.agreed.append(coords)
        return None

    @property
    def _epsilon(self) -> float:
        return float(np.finfo(self.kernel.analysis.precision).eps)

    @property
    def _shares(self) -> tuple[float, ...]:
        ops = self.kernel.analysis.ops
        return _JITTERS + _MORE_JITTERS * any(
            type(x) is Routine and x.what in FREE_BASES for x in ops
        )

    def _jittered(self, share: float) -> Kernel:
        what = self.kernel.analysis, self.sweep.sites.domain, self.inputs.storages
        return self.backend.compile(*what, share * _JITTER * self._epsilon)

    @functools.cached_property
    def _written(self) -> list[int]:
        own = len(self.inputs.storages) - len({send.outbox for send in self.sends})
        return [slot for slot in self.kernel.analysis.stores if slot < own]

    def _computed(self, kernel: Kernel, slot: int, coords: tuple[int, ...]) -> Parts | None:
        if (tried := self._tried(kernel, slot, coords)) is None:
            return None
        totals, values, sent = tried
        value = reader(kernel.analysis.program, self.sweep.reduce)(totals)
        return _flattened((value, *(values[n] for n in self._written), *_by_field(sent)))

    def _tried(
        self, kernel: Kernel, slot: int, coords: tuple[int, ...]
    ) -> tuple[Totals, dict[int, Any], Sent] | None:
        """None if the kernel fails there."""
        totals, values = kernel.try_site(slot, self.sweep, self.inputs, self.wheres, self.ghosts)
        if totals[-1] != NO_FAILURE:
            return None
        held, sent = self.sweep.sites.domain.held.relative(coords), []
        for send in self.sends:
            if (target := int(self.wheres[send.address].indices[held])) >= 0:
                place = id(self.inputs.storages[send.slot]), target, send.verb, *send.components
                sent.append((place, values[send.outbox][send.boxed]))
        return totals, values, sent

    def _real(self, real: DryRun) -> Parts:
        written, sent = [self.inputs.storages[slot] for slot in self._written], []
        for _, view, target, value, verb in real.changes:
            if value.size and view.storage not in written:
                index = np.ravel_multi_index(target, view.domain.shape)
                sent.append(((id(view.storage), index, verb, *view.components.flat), value.ravel()))
        returned = results.combine([real.returned], self.sweep.reduce)
        return _flattened((returned, *map(real.final_value, written), *_by_field(sent)))


def _by_field(sent: Sent) -> list[tuple[Any, Any]]:
    return [(np.array(place), value) for place, value in sorted(sent, key=lambda pair: pair[0][0])]


def _size(value: Any) -> float:
    sizes = np.abs(np.asarray(value, complex))
    return float(sizes.max(initial=0, where=np.isfinite(sizes)))


def _flattened(value: Any) -> Parts:
    if isinstance(value, tuple):
        return [part for item in value for part in _flattened(item)]
    return [np.zeros(0) if value is None else np.asarray(value)]


def _agree(
    computed: Parts,
    real: Parts,
    precision: float,
    scale: float,
    others: Sequence[Parts | None] = (),
) -> bool:
    """`others` come from jittered kernels. The further they stray, the less can be asked."""
    shapes = [part.shape for part in computed]
    if any(other is None or [part.shape for part in other] != shapes for other in others):
        return True
    if [part.shape for part in real] != shapes:
        return False
    with np.errstate(all="ignore"):
        for position, (ours, theirs) in enumerate(zip(computed, real, strict=True)):
            strays = [_distance(ours, other[position]) for other in others if other]
            allowed = _SLACK * np.max(strays, initial=0)
            if ours.dtype.kind in "fc":
                allowed += precision * (_JITTER * _size(theirs) + _SLACK * scale)
            # The graph folds 0 * inf to 0, and does not make NaNs where NumPy does.
            if np.any((_distance(ours, theirs) > allowed) & np.isfinite(theirs)):
                return False
    return True


def _distance(a: NDArray[Any], b: NDArray[Any]) -> Any:
    if a.dtype.kind not in "fc":
        return np.where(a == b, 0, np.inf)
    is_same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(is_same, 0, np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf))
