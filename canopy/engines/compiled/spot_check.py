"""Run a task's real coroutine at one site, to check a kernel or to get the task's own exception."""

import contextlib
import contextvars
import functools
import warnings
from collections.abc import Generator, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.backends.cpu.buffer import HostBuffer
from canopy.backends.cpu.kernel import NO_FAILURE, Kernel
from canopy.backends.cpu.launch import Launch, result_of
from canopy.backends.cpu.tables import Plan, Where, make_plan
from canopy.lattice.ghosts import NO_GHOSTS, Ghosts
from canopy.lattice.storage import Storage
from canopy.task import results
from canopy.task.diagnostics import explain
from canopy.task.executor import Request
from canopy.task.python_site import Change, PythonExecutor, read_only_arguments
from canopy.task.site import Site
from canopy.task.sweep import Sweep
from canopy.tracing.guards import Inputs

CHECKED_SITES = 4

_JITTER = 1024  # in units of the last place
_SLACK = 8

Parts = list[NDArray[Any]]


class OutOfReach(BaseException):
    """The task reads a site of another rank, of which there is no copy here."""


class Probe(PythonExecutor):
    """Reads straight from the fields, and changes nothing."""

    __slots__ = ("_ghosts", "all_finite", "changes", "returned", "scale")

    def __init__(self, sweep: Sweep, index: int, ghosts: Ghosts = NO_GHOSTS) -> None:
        coords = tuple(map(int, np.unravel_index(index, sweep.sites.domain.shape)))
        super().__init__(sweep, coords, index)
        self._ghosts = ghosts
        self.changes: list[Change] = []
        self.scale = 0.0  # of the values read, which rounding errors are relative to
        self.all_finite = True  # the engines need agree on finite values only
        with read_only_arguments(sweep) as arguments, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            coroutine = self.run(Site(sweep.grid, self), arguments)
            try:
                contextvars.copy_context().run(coroutine.send, None)
            except StopIteration as end:
                self.returned = end.value
            except Exception as error:
                failure = explain(error, sweep.name, coords)
                raise failure from failure.__cause__
            finally:
                coroutine.close()

    def fetch(self, requests: list[Request]) -> Generator[Any, Any, list[Any]]:
        found = []
        for field, address in requests:
            coords = self.reach(field, address)
            value = (
                field.outside()
                if coords is None
                else self._value_at(field.storage, coords)[field.components]
            )
            self.scale = max(self.scale, _size(value))
            self.all_finite &= bool(np.isfinite(value).all())
            found.append(np.array(value)[()])
        yield from ()
        return found

    def post(self, change: Change) -> None:
        self.changes.append(change)

    def final_value(self, storage: Storage) -> Any:
        value = self._value_at(storage, self.coords)
        for change in sorted(self.changes, key=lambda change: change.add):
            if change.view.storage is storage and change.add:
                np.add.at(value, change.view.components, change.value)
            elif change.view.storage is storage:
                value[change.view.components] = change.value
        return value

    def sent(self, written: list[Storage]) -> list[tuple[Any, Any]]:
        """Where each change to any other field goes, and its values."""
        sent = []
        for _, field, target, value, add in self.changes:
            if value.size and field.storage not in written:
                index = np.ravel_multi_index(target, field.domain.shape)
                sent.append(
                    ((id(field.storage), index, add, *field.components.flat), value.ravel())
                )
        return _by_field(sent)

    def _value_at(self, storage: Storage, coords: tuple[Any, ...]) -> Any:
        slot = self._ghosts.slots_at(storage.domain, coords)
        if not 0 <= slot < storage.buffer.nbytes // storage.site_bytes:
            raise OutOfReach
        return storage.get(slot, np.arange(storage.components))


def raise_own_error(sweep: Sweep, indices: Iterable[int], ghosts: Ghosts = NO_GHOSTS) -> None:
    """Run the real task at those of these sites that are held here, for what it may raise."""
    domain = sweep.sites.domain
    for index in indices:
        if domain.held.holds(np.unravel_index(index, domain.shape)):
            with contextlib.suppress(OutOfReach):
                Probe(sweep, index, ghosts)


def disagreement(
    kernel: Kernel, plan: Plan, wheres: list[Where], sweep: Sweep, inputs: Inputs, ghosts: Ghosts
) -> tuple[int, ...] | None:
    """A site, out of a few, where the kernel and the real task differ beyond rounding."""
    domain, precision = sweep.sites.domain, float(np.finfo(kernel.precision).eps)

    @functools.cache
    def jittered() -> list[Kernel]:
        jitters = (sign * _JITTER * precision for sign in (1, -1))
        return [Kernel(kernel.program, kernel.block_lanes, jitter) for jitter in jitters]

    for slot in _sample(plan, kernel.lanes):
        followed = [wheres[route] for route in kernel.routes]
        single = make_plan(sweep.sites, followed, kernel.lanes, kernel.chunk, ghosts, only=slot)
        run = functools.partial(_run_one_site, single, slot, wheres, sweep, inputs)
        computed = run(kernel)
        if computed is None:
            continue
        coords = domain.layout.site_in(slot)
        try:
            probe = Probe(sweep, int(np.ravel_multi_index(coords, domain.shape)), ghosts)
        except OutOfReach:
            return coords
        written = [inputs.storages[n] for n in kernel.stores if n < kernel.program.first_buffer]
        returned = results.combine([probe.returned], sweep.reduce)
        real = _flattened((returned, *map(probe.final_value, written), *probe.sent(written)))
        if _agree(computed, real, precision, probe.scale) or not probe.all_finite:
            continue
        # Cancellation, a near tie or chaos can make much of little. Then so does a little more.
        others = [run(other) for other in jittered()]
        if not _agree(computed, real, precision, probe.scale, others):
            return coords
    return None


def _run_one_site(
    plan: Plan, slot: int, wheres: list[Any], sweep: Sweep, inputs: Inputs, kernel: Kernel
) -> Parts | None:
    """What the site returns, leaves in each written field, and sends; None if it fails."""
    written = {n: inputs.storages[n] for n in kernel.stores}
    groups = {
        n: HostBuffer(x.buffer.raw.reshape(-1, x.lanes * x.site_bytes)[slot // x.lanes].copy())  # type: ignore[attr-defined]
        for n, x in written.items()
    }
    # Aim each store so that this one group of sites lands in the small buffer.
    targets = {n: x.address - slot // written[n].lanes * x.nbytes for n, x in groups.items()}
    launch = Launch(kernel, plan, sweep.sites.domain)
    launch.run(sweep, inputs, targets, workers=1)
    totals = launch.totals()
    if totals[-1] != NO_FAILURE:
        return None
    values = {
        n: storage.get(np.array(slot % storage.lanes), np.arange(storage.components), groups[n])
        for n, storage in written.items()
    }
    program, layout, sent = kernel.program, sweep.sites.domain.layout, []
    held = tuple(np.subtract(layout.site_in(slot), layout.box.start))
    for send in program.sends:
        target = int(wheres[send.route].indices[held])
        if target >= 0:
            place = id(inputs.storages[send.slot]), target, send.add, *send.components
            sent.append((place, values[program.buffer_of(send)][send.buffered]))
    own = (value for n, value in values.items() if n < program.first_buffer)
    return _flattened((result_of(program, totals, sweep.reduce), *own, *_by_field(sent)))


def _by_field(sent: list[tuple[tuple[Any, ...], Any]]) -> list[tuple[Any, Any]]:
    return [(np.array(place), value) for place, value in sorted(sent, key=lambda pair: pair[0][0])]


def _sample(plan: Plan, lanes: int) -> list[int]:
    slots = []
    for fraction in np.linspace(0, 1, CHECKED_SITES if plan.vectors else 0):
        first, count, mask = plan.runs[round(fraction * (len(plan.runs) - 1)), :3].tolist()
        active = [lane for lane in range(lanes) if mask >> lane & 1]
        vector = first + round(fraction * (count - 1))
        slots.append(vector * lanes + active[round(fraction * (len(active) - 1))])
    return sorted(set(slots))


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
