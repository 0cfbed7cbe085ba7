"""What the compiled engine needs of a back end."""

import abc
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from numpy.typing import NDArray

from canopy.ir.analysis import Analysis
from canopy.ir.inputs import Inputs
from canopy.ir.operations import I64
from canopy.ir.primitives import identity
from canopy.ir.program import Program, Total
from canopy.lattice.box import Ints
from canopy.lattice.buffer import Buffer, Device
from canopy.lattice.domain import Domain
from canopy.lattice.ghosts import Ghosts
from canopy.lattice.sets import Sites, Where
from canopy.lattice.storage import Storage
from canopy.task.sweep import Sweep

if TYPE_CHECKING:
    from canopy.ir.cutting import Side

NO_FAILURE = int(identity(I64, "min"))

Totals = tuple[Any, ...]  # the program's, and then the first site that fails, or NO_FAILURE


def kinds_of_totals(program: Program) -> list[Total]:
    """How each entry of `Totals` is combined."""
    return [*program.totals, Total(program.fails, I64, "min")]


class Arrival(Protocol):
    """Values of other ranks, on their way to the ghost slots."""

    def advance(self) -> bool:
        """Let them move, and tell whether all have come."""

    def finish(self) -> None:
        """Wait for them, and put them in place."""


class Launch(abc.ABC):
    """A kernel with all that leads it through one set of sites. It keeps no field or map alive."""

    is_empty: bool  # whether this process holds none of the sites
    is_tuned: bool  # whether `tune` has no more to do
    seconds: float  # that the last run has spent in the kernel

    @property
    @abc.abstractmethod
    def will_compile(self) -> bool:
        """Whether the next `tune` has code to make."""

    @abc.abstractmethod
    def tune(self) -> None:
        """Get ready to try another way in the next run. It may take long, and be interrupted."""

    @abc.abstractmethod
    def run(
        self,
        inputs: Inputs,
        seed: int,
        epoch: int,
        spared: Collection[int] = (),
        arrival: Arrival | None = None,
    ) -> Totals:
        """Sweep the held sites. Ctrl-C must be held back.

        The fields in the slots `spared` are written to their spares, and the others in place. The
        totals do not depend on how the work is shared out.
        """

    @abc.abstractmethod
    def back_up(self, slots: list[int]) -> None:
        """From now on these of the `spared` are written in place, and the spares get old values.

        It is only for a program that may fail.
        """

    @abc.abstractmethod
    def copy_back(self, storage: Storage, numbers: Ints) -> None:
        """Take these numbers of the swept sites from the field's spare."""

    @abc.abstractmethod
    def reaches_sweep(self, address: int) -> bool:
        """Whether an address that the code follows leads to any held site of the sweep."""

    @abc.abstractmethod
    def sample(self, count: int) -> list[int]:
        """The slots of at most so many sites, spread over the sweep."""


class Halo(NamedTuple):
    """The messages that fill a step's ghosts. All ranks start theirs in one order, one at a time.

    The `owners` run first, on the step's sources. Then `start` copies the sites that are `sent` out
    of the fields that are `packed`.
    """

    owners: Sequence[Launch]
    sent: Ints  # their slots, in order
    packed: Collection[int]  # among the step's fields
    start: Callable[[], Arrival]


class Step(NamedTuple):
    """One run of a launch, with the buffers in which it reads and writes each slot's field."""

    launch: Launch
    inputs: Inputs
    sources: list[Buffer]
    targets: list[Buffer]
    seed: int
    epoch: int
    halo: Halo | None


class Pass(abc.ABC):
    """A way to do several steps, that gives the same bits as doing one after the other."""

    @abc.abstractmethod
    def run(self, steps: Sequence[Step]) -> list[Totals]:
        """The steps are those that it was got for. Ctrl-C must be held back."""


class Kernel(abc.ABC):
    """A program as code. It serves any sites, addresses and inputs of the program's types."""

    analysis: Analysis
    is_alike: bool  # whether its sums are in the order that was asked for

    @abc.abstractmethod
    def launch(
        self,
        sites: Sites,
        wheres: Sequence[Where],
        ghosts: Ghosts,
        boundary: "Boundary | None" = None,
    ) -> Launch:
        """`wheres` has an offset or a map for each of the program's addresses."""

    @abc.abstractmethod
    def try_site(
        self, slot: int, sweep: Sweep, inputs: Inputs, wheres: Sequence[Where], ghosts: Ghosts
    ) -> tuple[Totals, dict[int, NDArray[Any]]]:
        """One site's totals, and the values that it would leave in the stored fields."""

    @abc.abstractmethod
    def assembly(self) -> str: ...


class Boundary(NamedTuple):
    """What runs in a kernel's place where sites read ghosts. It is alike, but has more fields.

    After that one's addresses it has one for each of the `sides`.
    """

    kernel: Kernel
    sides: Sequence["Side"]


class Backend(Device):
    """Compiles programs, and holds the fields that they work on."""

    @abc.abstractmethod
    def target(self) -> str:
        """Names the compiler and the processor, which decide a program's code."""

    @abc.abstractmethod
    def compile(
        self,
        analysis: Analysis,
        swept: Domain,
        fields: Sequence[Storage],
        jitter: float = 0,
        like: Analysis | None = None,
    ) -> Kernel:
        """The program has no updates, and each computed address of a load will be given as a map.

        The kernel serves any fields that are laid out as these are. Those in further slots lie on
        the `swept` grid. With `jitter` it exaggerates its rounding errors, to show their effect.
        If it can, it takes its sums in the order of a kernel of `like`.
        """

    @abc.abstractmethod
    def wavefront(self, steps: Sequence[Step]) -> Pass:
        """For one run of steps on one grid, all of whose addresses are offsets.

        It changes no field, and may be interrupted.
        """
