"""What a job needs of an engine."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import attrs

from canopy.base.hardware import Schedule
from canopy.ir.inputs import Inputs
from canopy.schedule.accesses import Amounts
from canopy.schedule.holdings import Keeper
from canopy.schedule.policy import Policy
from canopy.task.sweep import Sweep
from canopy.tracing.trace import Binding


class Declined(Exception):
    """The engine cannot do this sweep. Nothing has changed, and the actors can still run it."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Scheduling(NamedTuple):
    """All that a job has to say about its schedules."""

    policy: Policy
    posts_ahead: bool  # whether the machine does
    keeper: Keeper | None  # under `keep`
    takes_census: bool = False


class Work(NamedTuple):
    """What is counted of each held site, by position, where that follows from its trips."""

    flops: Amounts
    memory_bytes: Amounts
    trips: Sequence[float]  # through each of the cost's loops: the mean over the whole sweep


class Executable(abc.ABC):
    """A sweep that is ready: its `schedule` is known, and nothing has changed yet.

    `run` and `commit` are called as a pair, with Ctrl-C held back.
    """

    schedule: Schedule
    is_repeatable = False  # whether it serves later sweeps of its trace, sites, offsets and maps
    has_computed_addresses = False  # if so, only those for which it `is_current`
    seconds_spent = 0.0  # on the sweep's own work, while it was being prepared
    trips: Sequence[float] = ()  # as in `Work`
    is_tuned = True  # whether `tune` has no more to do
    serial = 0  # alike on ranks that made it together

    @property
    def will_compile(self) -> bool:
        """Whether the next `tune` has code to make."""
        return False

    def is_current(self, inputs: Inputs) -> bool:
        """Whether all that its addresses were computed from is as it was, in this process."""
        return True

    def wait_for_compiling(self) -> None:  # noqa: B027
        """The next `tune` ends only when that of every rank has. All of them must ask for this."""

    def tune(self) -> None:  # noqa: B027
        """Get ready to try another way in the next run. It may take long, and be interrupted."""

    @abc.abstractmethod
    def run(self, inputs: Inputs, seed: int, epoch: int) -> tuple[Any, bool | None]:
        """The sweep's value, and whether any site drew; None if that cannot be known.

        It may raise `Declined`. If it does not, some fields may have been written in place.
        """

    @abc.abstractmethod
    def commit(self, inputs: Inputs) -> None:
        """Make all the writes appear. It cannot fail."""


@attrs.define(eq=False)
class Finished(Executable):
    """A sweep whose outcome was found while it was prepared. Only its `stores` are left to do."""

    schedule: Schedule
    value: Any
    drew: bool | None
    stores: Sequence[Callable[[], None]] = ()
    seconds_spent: float = 0.0
    trips: Sequence[float] = ()

    def run(self, inputs: Inputs, seed: int, epoch: int) -> tuple[Any, bool | None]:
        return self.value, self.drew

    def commit(self, inputs: Inputs) -> None:
        for store in self.stores:
            store()


class Engine(abc.ABC):
    """One way to carry out a job's sweeps. All give one schedule, unless rounds are merged."""

    @abc.abstractmethod
    def prepare(self, sweep: Sweep, binding: Binding) -> Executable:
        """It changes no field, may be interrupted, and may raise `Declined`."""

    async def prepare_async(self, sweep: Sweep, binding: Binding) -> Executable:
        """The same, inside a running trio program."""
        return self.prepare(sweep, binding)

    def kept(self, sweep: Sweep, binding: Binding) -> Executable | None:
        """What it has ready for this sweep."""
        return None

    def drop(self, sweep: Sweep, binding: Binding) -> None:  # noqa: B027
        """Forget what has been kept for this sweep."""

    def close(self) -> None:  # noqa: B027
        """Free the memory that has been left with fields."""
