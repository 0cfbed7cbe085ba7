"""Time each distinct schedule once on a job's machine, and keep the running totals."""

import math
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, Protocol

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.base import hardware
from canopy.base.hardware import Machine, Mix, Placement, Schedule, Timing
from canopy.base.launcher import notice
from canopy.job import notes
from canopy.job.accounts import Account, Summary, running_seconds
from canopy.job.profiles import Profile, profile_of
from canopy.job.report import Figures, Report, TaskReport
from canopy.job.spread import ByNode
from canopy.schedule.coalescing import PAPERS, Coalescing
from canopy.schedule.tally import Tally, tally_of

_MAX_UNFOLDED = 64


@attrs.frozen(eq=False)
class Bill:
    """What one sweep costs, before its global sum; or one stage of a collective."""

    layout: tuple[int, ...]
    timing: Timing
    counts: NDArray[np.int64]  # as in `COUNTS`
    flops: float
    resident_bytes: int
    schedule: "weakref.ref[Schedule]"  # weak, as a bill is kept for as long as its schedule lives
    mix: Mix | None
    tally: Tally
    profile: Profile


class Mode(NamedTuple):
    """How a job was asked to run, as a `Report` names it."""

    nodes: int
    ranks: int
    multithreading: bool
    threads: int
    merge_rounds: bool
    coalescing: str
    placement: str


class Label(NamedTuple):
    """The engine that a report names for a sweep, and why it was that one."""

    engine: str
    reason: str


@attrs.frozen(eq=False)
class Charge:
    """All of a sweep's entry in the ledger that stays the same when it is repeated."""

    bill: Bill
    engine: str
    reason: str
    estimate: str  # how its flops were estimated; empty if they were counted on a trace


class Resident(Protocol):
    """What takes up a node's memory, as a field's storage does."""

    @property
    def node_bytes(self) -> int: ...


class Observer(Protocol):
    """Sees each sweep that is charged, and each stage of a collective."""

    def note(self, task: str, schedule: Schedule, bill: Bill, summed_bytes: int) -> None: ...

    def reset(self) -> None: ...


@attrs.define
class _Account(Account):
    """One task's sweeps in one phase. Repeats are only counted at first, which is quick."""

    repeats: defaultdict[tuple[Bill, int], int] = attrs.Factory(lambda: defaultdict(int))
    room: int = _MAX_UNFOLDED  # for `repeats`; it grows to hold a loop's bills
    last: Charge | None = None  # of the latest sweep among the `repeats`


class Ledger:
    """A job's totals, by task and phase. Its size does not grow with the number of sweeps."""

    def __init__(
        self,
        machine: Machine,
        mode: Mode,
        placement: Placement | None = None,
        asked: Coalescing = PAPERS,
    ) -> None:
        self.placement, self._asked = placement, asked
        self.machine, self._nodes, self.mode = machine, mode.nodes, mode
        self._bills: weakref.WeakKeyDictionary[Schedule, Bill] = weakref.WeakKeyDictionary()
        self._by_tier: weakref.WeakKeyDictionary[Bill, dict[tuple[str, Mix], Bill]] = (
            weakref.WeakKeyDictionary()
        )
        self._profiles: weakref.WeakValueDictionary[Any, Profile] = weakref.WeakValueDictionary()
        self._resources: Sequence[str] = ()
        node = machine.spec.node
        self.emulates_passes = node.lru and node.wavefront_bytes < math.inf
        self.observer: Observer | None = None
        self.phase: str | None = None
        self.has_warned = False  # of a node's memory that is too small
        self.reset()

    def reset(self) -> None:
        self._accounts: dict[tuple[str, str | None], _Account] = defaultdict(_Account)
        self._collectives: dict[tuple[str, str | None], _Account] = defaultdict(_Account)
        self._phases: dict[str | None, None] = {}  # in the order of their first use
        self.excess_bytes, self._memory_warning, self._has_passes = 0, "", False
        self._node_times: Any = 0.0  # the rows of `ByNode`
        self._node_counts: Any = 0
        if self.observer is not None:
            self.observer.reset()

    def layout_for(self, nodes: tuple[int, ...]) -> tuple[int, ...]:
        """How the job's nodes lie in the machine for a grid on these. It may use only some."""
        return nodes if math.prod(nodes) == self._nodes else (self._nodes,)

    def bill(
        self,
        schedule: Schedule,
        layout: tuple[int, ...],
        storages: Iterable[Resident],
        mix: Mix | None = None,
    ) -> Bill:
        """What a schedule costs. The `storages` in use pick the tier of memory."""
        bill = self._bills.get(schedule)
        if bill is None:
            layout = self.layout_for(layout)
            tally = tally_of(schedule)
            resident = tally.held_bytes + sum(storage.node_bytes for storage in set(storages))
            timing, profile = self._timing(schedule, layout, resident, mix, tally)
            moved = len(schedule.peer), schedule.blocks.sum(dtype=np.int64), schedule.payload.sum()
            counts = np.array([*tally[:4], *moved], np.int64)
            flops = float(schedule.flops.sum())
            bill = Bill(
                layout, timing, counts, flops, resident, weakref.ref(schedule), mix, tally, profile
            )
            self._bills[schedule] = bill
            self._resources = timing.resource_names
        return bill

    def at_distance(self, distance: int, schedule: Schedule, bill: Bill) -> Bill:
        """The same sweep, from a tier that holds `distance` bytes, and its fields with spares."""
        if (mix := bill.mix) is None:
            return bill
        own = bill.resident_bytes + int(mix.spared * mix.fullest)
        return self._from_tier(max(own, distance), schedule, bill, mix)

    def in_pass(self, share: float, schedule: Schedule, bill: Bill) -> Bill:
        """The same sweep, with a `share` of its bytes from the tier of a wavefront's window."""
        spec, mix, window = self.machine.spec, bill.mix, self.machine.spec.node.wavefront_bytes
        own, near = (spec.tier_for(int(x), self._nodes)[1] for x in (bill.resident_bytes, window))
        if mix is None or window >= bill.resident_bytes:
            return bill
        if share == 1:
            return self._from_tier(int(window), schedule, bill, mix)
        saved = 1 - own.bandwidth / near.bandwidth if own.bandwidth < near.bandwidth else 0
        lighter = mix._replace(traffic_factor=1 - share * saved)
        return self._from_tier(bill.resident_bytes, schedule, bill, lighter)

    def _from_tier(self, nbytes: int, schedule: Schedule, bill: Bill, mix: Mix) -> Bill:
        """The same sweep with that `mix`, from the first tier that holds so many bytes."""
        spec, nodes = self.machine.spec, self._nodes
        name, tier = spec.tier_for(nbytes, nodes)
        if mix == bill.mix and name == spec.tier_for(bill.resident_bytes, nodes)[0]:
            return bill
        if (name, mix) not in (known := self._by_tier.setdefault(bill, {})):
            resident = spec.room(tier, nodes)
            timing, profile = self._timing(schedule, bill.layout, resident, mix, bill.tally)
            if excess := bill.timing.excess_bytes:  # the fields are as large as before
                timing = attrs.evolve(timing, excess_bytes=excess, tier=bill.timing.tier)
            known[name, mix] = attrs.evolve(
                bill, timing=timing, profile=profile, resident_bytes=resident, mix=mix
            )
        return known[name, mix]

    def _timing(
        self,
        schedule: Schedule,
        layout: tuple[int, ...],
        resident: int,
        mix: Mix | None,
        tally: Tally,
    ) -> tuple[Timing, Profile]:
        """Different sweeps often have equal schedules, and their fields lie in one tier."""
        spec = self.machine.spec
        name, tier = spec.tier_for(resident, self._nodes)
        key = schedule.digest(), layout, name, mix, hardware.speed_at(spec.node, resident)
        if (known := self._profiles.get(key)) is not None:
            excess = max(0, resident - spec.room(tier, self._nodes))
            return attrs.evolve(known.timing, excess_bytes=excess), known
        timing = hardware.simulate(
            self.machine,
            layout,
            schedule,
            resident_bytes=resident,
            mix=mix,
            placement=self.placement,
        )
        threads = math.inf if self.mode.merge_rounds else self.mode.threads
        waits = 0.0 if mix is None else tally.suspensions / max(1, mix.sites)
        profile = self._profiles[key] = profile_of(schedule, timing, threads, waits)
        return timing, profile

    def retimed(self, schedule: Schedule, bill: Bill) -> Timing:
        """The bill's timing again, with its `timeline`."""
        return hardware.simulate(
            self.machine,
            bill.layout,
            schedule,
            resident_bytes=bill.resident_bytes,
            timeline=True,
            mix=bill.mix,
            placement=self.placement,
        )

    def sum_seconds(self, bill: Bill, summed_bytes: int) -> float:
        """The time of the global sum that follows the bill's sweep."""
        if not summed_bytes:
            return 0.0
        return hardware.allreduce_seconds(self.machine, bill.layout, summed_bytes, self.placement)

    def floorplan(self, layout: tuple[int, ...]) -> "hardware.Floorplan":
        """The machine, with the nodes where a bill of this layout has them."""
        return hardware.floorplan(self.machine, self.layout_for(layout), self.placement)

    def charge(
        self,
        task: str,
        charge: Charge,
        summed_bytes: int,
        wall_seconds: float,
        setup_seconds: float,
    ) -> None:
        """One sweep. `setup_seconds` of its `wall_seconds` went into compiling and planning."""
        account, bill = self._accounts[task, self.phase], charge.bill
        account.repeats[bill, summed_bytes] += 1
        if charge is not account.last:
            self._take_up(account, charge)
        account.wall_seconds += wall_seconds
        account.setup_seconds += setup_seconds
        if self.observer is not None or bill.timing.excess_bytes:
            self._observe(task, bill, summed_bytes)

    def charge_pass(
        self, task: str, phase: str | None, wall_seconds: float, setup_seconds: float
    ) -> None:
        """A sweep's share of the time of a wavefront's pass. The rest was charged before."""
        account, self._has_passes = self._accounts[task, phase], True
        account.wall_seconds += wall_seconds
        account.setup_seconds += setup_seconds

    def _take_up(self, account: _Account, charge: Charge) -> None:
        """All that a run of equal charges needs only once."""
        self._phases[self.phase], account.last = None, charge
        account.reasons[charge.engine] = charge.reason
        account.estimate = charge.estimate or account.estimate
        if len(account.repeats) > account.room:
            in_use = sum(x.schedule() is not None for x, _ in account.repeats)
            account.room = max(_MAX_UNFOLDED, 2 * in_use)
            self._fold(account)

    def charge_collective(
        self, name: str, stages: list[tuple[Bill, int]], wall_seconds: float, setup_seconds: float
    ) -> None:
        """Each stage comes with its repeats.

        All of the time counts as `collectives`, and none of the messages as `transfers`.
        """
        self._phases[self.phase] = None
        account = self._collectives[name, self.phase]
        account.collectives += 1
        account.wall_seconds += wall_seconds
        account.setup_seconds += setup_seconds
        account.time[-1] += Fraction(math.fsum(n * bill.timing.seconds for bill, n in stages))
        for bill, repeats in stages:
            account.busy += repeats * bill.timing.busy
            for _ in range(1 if self.observer is None else repeats):
                self._observe(name, bill, 0)

    def _observe(self, name: str, bill: Bill, summed_bytes: int) -> None:
        if bill.timing.excess_bytes > self.excess_bytes:
            self.excess_bytes = bill.timing.excess_bytes
            self._memory_warning = notes.on_memory(bill.timing, bill.tally.held_bytes > 0)
            if not self.has_warned:
                self.has_warned = True
                notice(self._memory_warning)
        if self.observer is not None and (schedule := bill.schedule()) is not None:
            self.observer.note(name, schedule, bill, summed_bytes)

    def running_seconds(self) -> float:
        """The host's time so far, less compiling and planning. Far cheaper than a report."""
        return running_seconds([*self._accounts.values(), *self._collectives.values()])

    def report(self) -> Report:
        with hardware.refusing_overflow(self.machine):
            return self._report()

    def _report(self) -> Report:
        by_task = defaultdict(list)
        by_phase: dict[str, list[_Account]] = {x: [] for x in self._phases if x is not None}
        for (task, phase), account in self._accounts.items():
            self._fold(account)
            by_task[task].append(account)
            if phase is not None:
                by_phase[phase].append(account)
        for (_, phase), account in self._collectives.items():
            if phase is not None:
                by_phase[phase].append(account)
        mode, asked = self.mode, self._asked
        summary = Summary(
            self.machine, mode.nodes, mode.ranks, mode.multithreading, asked, self._resources
        )
        tasks = {name: _task_report(summary, accounts) for name, accounts in by_task.items()}
        totals = summary.figures([*self._accounts.values(), *self._collectives.values()])
        return Report(
            **totals,
            machine=self.machine.name,
            **self.mode._asdict(),
            held_bytes=max((x.held_bytes for x in self._accounts.values()), default=0),
            by_node=self._by_node(),
            tasks=tasks,
            phases={name: Figures(**summary.figures(x)) for name, x in by_phase.items()},
            notes=self._notes(tasks, Figures(**totals)),
        )

    def _by_node(self) -> ByNode:
        times = self._node_times + np.zeros((7, self._nodes))
        return ByNode(*times, *(self._node_counts + np.zeros((2, self._nodes), np.int64)))

    def _notes(self, tasks: dict[str, TaskReport], totals: Figures) -> list[str]:
        found: list[str] = []
        for name, task in tasks.items():
            accounts = [x for (other, _), x in self._accounts.items() if other == name]
            found += notes.on_task(name, task, accounts, self.mode.merge_rounds)
        if self._asked != PAPERS and not self.mode.multithreading:
            found.append(f"The coalescing {self._asked} was not used, as multithreading is off.")
        operations = self.machine.spec.node.operations
        if tasks and not totals.flops and not (operations and operations.integer):
            found.append(notes.NO_FLOPS)
        if self._has_passes and self.mode.ranks > 1 and not self.emulates_passes:
            found.append(notes.IN_PASSES)
        if self.excess_bytes:
            found.append(self._memory_warning)
        for name in dict.fromkeys(name for name, _ in self._collectives):
            accounts = [x for (other, _), x in self._collectives.items() if other == name]
            found.append(notes.on_collective(name, accounts))
        return found + notes.on_accuracy(self.machine)

    def _fold(self, account: _Account) -> None:
        profiles: Counter[Profile] = Counter()
        for (bill, summed_bytes), repeats in account.repeats.items():
            profiles[bill.profile] += repeats
            if summed_bytes:
                account.time[-1] += repeats * Fraction(self.sum_seconds(bill, summed_bytes))
                account.collectives += repeats
            account.counts += repeats * bill.counts
            account.held_bytes = max(account.held_bytes, bill.tally.held_bytes)
            account.notes |= dict.fromkeys(
                (*bill.tally.notes, *notes.on_timing(self.machine, bill.mix))
            )
            account.flops += repeats * bill.flops
            account.sweeps += repeats
        for profile, repeats in profiles.items():
            self._node_times += account.add(profile, repeats)
            self._node_counts += repeats * profile.sent
        account.repeats.clear()
        account.last = None


def _task_report(summary: Summary, accounts: list[_Account]) -> TaskReport:
    reasons = {engine: reason for x in accounts for engine, reason in x.reasons.items()}
    engine = "actors" if "actors" in reasons else "compiled"
    reason = "in some sweeps, " * (len(reasons) > 1) + reasons[engine]
    return TaskReport(**summary.figures(accounts), engine=engine, reason=reason)
