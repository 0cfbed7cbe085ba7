"""Put off the sweeps of a `with job.wavefront()` block, and then run them in one pass."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

from canopy.backends.interface import Backend, Step, Totals
from canopy.base.errors import CanopyError
from canopy.base.interrupts import uninterrupted
from canopy.base.turns import Turns
from canopy.engines.compiled.executable import CompiledSweep
from canopy.engines.interface import Executable
from canopy.ir.inputs import Inputs
from canopy.job.ledger import Ledger
from canopy.job.repeats import Entry
from canopy.lattice.domain import Scope
from canopy.ranks.world import CATCHING_UP
from canopy.task import results

MOST_SWEEPS = 64  # in one pass; Ctrl-C waits for all of them
FEWEST_BYTES = 1 << 20  # smaller fields stay in the cache as it is

_UNLIKE = (
    "The ranks have made different sweeps in job.wavefront().\n"
    "Every rank must make the same calls on jobs, grids and fields, in the same order."
)


class Outcome:
    """What `job.sweep` gives inside `job.wavefront()`. The sweep's own result is `value`."""

    __slots__ = ("_turns", "_value")

    def __init__(self, turns: Turns, value: list[Any]) -> None:
        """The list holds the `value` once the sweep has run."""
        self._turns, self._value = turns, value

    @property
    def value(self) -> Any:
        """Asking for it inside the block ends the pass there, unless the sweep has run already."""
        if not self._value:
            with self._turns.take():
                pass
        return self._value[0]

    def __repr__(self) -> str:
        return "<The outcome of a sweep in a wavefront: its result is .value>"


def refuse_outcome(*_: object, **__: object) -> NoReturn:
    raise CanopyError(
        "Inside job.wavefront(), a sweep gives its result later.\n"
        "Keep `outcome = job.sweep(...)`, and use `outcome.value`, best after the block."
    )


_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul"
_USES = "bool float int complex index round abs neg eq ne lt le gt ge getitem iter len array format"
for _name in _USES.split() + [side + x for x in _ARITHMETIC.split() for side in ("", "r")]:
    setattr(Outcome, f"__{_name}__", refuse_outcome)


class _Waiting(NamedTuple):
    """A sweep that has been committed, but has not run."""

    step: Step
    value_of: Callable[[Totals], Any]
    value: list[Any]
    name: str
    entry: Entry
    phase: str | None
    seconds: float  # spent on it so far, and how many of them on setting it up
    setup_seconds: float


class Wavefront:
    """A job's sweeps that have been put off. They run before anyone can see a field or a total.

    On ranks all put off the same sweeps, of one job at a time, and run them when any needs them.
    """

    def __init__(self, backend: Backend, scope: Scope, ledger: Ledger) -> None:
        self._backend, self._turns, self._world = backend, scope.turns, scope.world
        self._ledger = ledger
        self.blocks: dict[object, int] = {}  # the thread of each that is open
        self._waiting: list[_Waiting] = []
        self._seconds = 0.0  # that the passes have taken

    def clock(self) -> float:
        """For timing a sweep. It stands still during passes, which charge their own time."""
        return time.perf_counter() - self._seconds

    def block(self) -> Iterator[None]:
        """The body of a context manager.

        After an exception the sweeps go on waiting, as a rank that fails must not wait for others.
        """
        block = object()
        try:
            self.blocks[block] = threading.get_ident()
            yield
        finally:
            self.blocks.pop(block, None)  # here, as Ctrl-C can stop a Python call before it begins
        if not self.is_open():
            self._catch_up()

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        """Sweeps give plain results in here, whatever blocks the thread has open around it."""
        thread = threading.get_ident()
        own = {block: thread for block, opener in self.blocks.copy().items() if opener == thread}
        try:
            for block in own:
                del self.blocks[block]
            yield
        finally:
            self.blocks.update(own)

    def is_open(self) -> bool:
        return threading.get_ident() in self.blocks.values()

    def outcome(self, value: Any) -> Outcome:
        """In a block every sweep gives an `Outcome`, whether it has been put off or not."""
        is_plain = type(value) is not Outcome and self.is_open()
        return Outcome(self._turns, [value]) if is_plain else value

    def takes(self, executable: Executable, inputs: Inputs) -> bool:
        """Whether this process would put the sweep off. Ask within `Turns.take_to_put_off`."""
        return (
            isinstance(executable, CompiledSweep)
            and executable.nbytes >= FEWEST_BYTES
            and self.is_open()
            and self._turns.is_alone()
            and executable.may_be_put_off(inputs)
        )

    def make_room(self, inputs: Inputs) -> None:
        """Run the sweeps that wait, if one with these inputs cannot join them."""
        if not (waiting := self._waiting):
            if self._world.put_off is not None:
                self._world.put_off()
        elif (
            len(waiting) == MOST_SWEEPS
            or waiting[0].step.inputs.storages[0].domain is not inputs.storages[0].domain
        ):
            self._run()

    def add(
        self,
        step: Step,
        value_of: Callable[[Totals], Any],
        name: str,
        entry: Entry,
        *seconds: float,
    ) -> Outcome:
        value: list[Any] = []
        phase = self._ledger.phase
        self._waiting.append(_Waiting(step, value_of, value, name, entry, phase, *seconds))
        self._turns.put_off = self._run
        if self._world.size > 1:
            self._world.put_off = self._catch_up
        return Outcome(self._turns, value)

    def _catch_up(self) -> None:
        with self._turns.take():
            pass

    def _meet(self, setup_seconds: float) -> float:
        """Gives the longest of the ranks' times, as the wait for planning is no part of running."""
        counts, times = self._world.meet(CATCHING_UP, len(self._waiting), int(1e9 * setup_seconds))
        if min(counts) != max(counts):
            raise CanopyError(_UNLIKE)
        return max(times) / 1e9

    def _run(self) -> None:
        with self._world.in_one_piece():
            self._run_together()

    def _run_together(self) -> None:
        began, waiting, ledger = time.perf_counter(), self._waiting, self._ledger
        steps = [sweep.step for sweep in waiting]
        ready = self._backend.wavefront(steps)
        setup_seconds, phase = time.perf_counter() - began, ledger.phase
        if self._world.size > 1:
            setup_seconds = min(self._meet(setup_seconds), time.perf_counter() - began)
        with uninterrupted():
            self._waiting, self._turns.put_off, self._world.put_off = [], None, None
            values = [x.value_of(own) for x, own in zip(waiting, ready.run(steps), strict=True)]
            seconds = time.perf_counter() - began
            self._seconds += seconds
            weights = [1 + sweep.entry.charge.bill.flops for sweep in waiting]
            whole = sum(weights)
            for sweep, value, weight in zip(waiting, values, weights, strict=True):
                sweep.value.append(sweep.entry.no_value if value is None else value)
                ledger.phase = sweep.phase
                ledger.charge(
                    sweep.name,
                    sweep.entry.charge,
                    0 if value is None else results.payload(value),
                    sweep.seconds + seconds * weight / whole,
                    sweep.setup_seconds + setup_seconds * weight / whole,
                )
            ledger.phase = phase
