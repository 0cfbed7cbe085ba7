"""What the ranks do together."""

import contextlib
import functools
import hashlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from canopy.base.control_groups import Group
from canopy.base.errors import CanopyError

T = TypeVar("T")

# The call with which `World.put_off` begins. One rank's draws the others in, at their next meeting.
CATCHING_UP = "the sweeps of job.wavefront()"


class World:
    """The processes of a run. This class is the case of one process; `MpiWorld` is the other.

    So code that calls it need not ask which it is. A method with a `call` is collective: the `call`
    says what the program was doing, and must be the same on all ranks.
    """

    rank, size = 0, 1
    sharing_cores = 1  # the ranks that may run on this one's cores, itself among them
    sharing_memory = 1

    def __init__(self) -> None:
        self.serials = itertools.count(1)  # ranks make their objects in one order, so these agree
        self.put_off: Callable[[], None] | None = None  # runs the sweeps that all have put off

    def sharing_group(self, group: Group) -> int:
        """How many ranks are in one of this rank's control groups, itself among them."""
        return 1

    def nodes_of(self, rank: int, nodes: int) -> range:
        """Which of so many nodes a rank runs: all of them if it is alone, and else its own."""
        return range(rank, nodes, self.size)

    def rank_of(self, node: int) -> int:
        return node % self.size

    def meet(self, call: str, *numbers: int) -> list[list[int]]:
        """For each of a few 64-bit `numbers`, every rank's."""
        return [[number] for number in numbers]

    def is_unanimous(self, call: str, *numbers: int) -> bool:
        """A meeting that tells only whether all ranks give the same `numbers`."""
        return True

    def require_same(self, call: str, number: int, fault: str) -> None:
        """Raise `CanopyError(fault)` on all ranks unless they give one `number`."""
        if not self.is_unanimous(call, number):
            raise CanopyError(fault)

    def any(self, call: str, flag: bool) -> bool:
        return flag

    def gather(self, call: str, value: T) -> list[T]:
        """Every rank's `value`."""
        return [value]

    def gather_rows(self, row: Any, rows: Any) -> None:
        """Fill `rows` with every rank's `row` of 8-byte ints. They must have met just before."""
        rows[0] = row

    def deal(self, call: str, values: Sequence[T]) -> list[T]:
        """Give `values[r]` to rank `r`, and return what each rank gave to this one."""
        return list(values)

    def broadcast(self, array: Any, root: int) -> None:
        """Fill a contiguous array from that of `root`. The ranks must have met just before."""

    def raise_if_any(self, call: str, error: Exception | None) -> None:
        """Raise, on every rank, the error of the first that has one."""
        if error is not None:
            raise error

    def in_one_piece(self) -> contextlib.AbstractContextManager[None]:
        """Around messages that follow a meeting. After Ctrl-C in there, no call is safe."""
        return contextlib.nullcontext()

    def giving_up_after(self, seconds: float) -> contextlib.AbstractContextManager[None]:
        """Around calls to which the others may never come. If so, it ends, and later calls fail."""
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def together(self, call: str) -> Iterator[None]:
        """Around work that may fail on some ranks only, and that makes no collective call."""
        yield


ALONE = World()


@functools.lru_cache(maxsize=1024)
def digest(text: str) -> int:
    """Python's own hash of a string differs from process to process."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=7).digest())
