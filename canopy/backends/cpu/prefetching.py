"""Ask early for the memory that a kernel is about to stream through.

The hardware loses track of fields with many numbers to a site, which a body reads out of order,
and it stops at each page. So data is asked for in the order of its addresses, a little with each
operation. Of the reads of one number, only the first to get to a site needs this, whichever way the
sweep goes; but a sweep over one parity reads its own sites and the others as two streams.
Close tactics run only just ahead, and so ask in the order of use instead.
"""

import functools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from canopy.backends.cpu.addressing import FieldLayout, vector_address
from canopy.backends.cpu.tactics import Tactics
from canopy.backends.llvm.builder import Function
from canopy.ir.analysis import Analysis
from canopy.ir.operations import Load
from canopy.ir.program import Program, Shift
from canopy.lattice.memory import CACHE_LINE

TABLE_BYTES_AHEAD = 2048
PIECE = 8 * CACHE_LINE  # what one address of a feed stands for
_OPERATIONS_PER_PIECE = 80

Loads = Mapping[tuple[int, int | None], list[int]]  # the numbers, by slot and address


def leading(program: Program, loads: Loads, axes: Sequence[int], is_close: bool) -> Loads:
    """For each number of a field and each parity, its first and last read in the order of `axes`.

    Tactics that are close also follow the next two, which in a stencil are those of other rows.
    """
    readers = defaultdict(list)
    for (slot, address), numbers in loads.items():
        shift = Shift((0,) * len(axes)) if address is None else program.addresses[address]
        if isinstance(shift, Shift):
            steps = [shift.steps[mu] for mu in axes]
            for number in numbers:
                readers[slot, number, sum(steps) % 2].append((steps, address))
    chosen = defaultdict(list)
    for (slot, number, _), reads in readers.items():
        reads.sort(key=operator.itemgetter(0), reverse=True)
        ends = *reads[: 1 + 2 * is_close], reads[-1]
        for address in dict.fromkeys(address for _, address in ends):
            chosen[slot, address].append(number)
    return chosen


def pieces(analysis: Analysis) -> int:
    """How many addresses of a feed a kernel takes for each vector."""
    return math.ceil(len(analysis.ops) / _OPERATIONS_PER_PIECE) if analysis.loads else 0


class Streams:
    """The numbers that a kernel is to prefetch, each with how soon its body needs it."""

    def __init__(self, analysis: Analysis, axes: Sequence[int], is_close: bool) -> None:
        self._analysis = analysis
        self.leading = leading(analysis.program, analysis.loads, axes, is_close)
        loads = ((n, x) for n, x in enumerate(analysis.ops) if type(x) is Load)
        self._uses = {(x.slot, x.address, x.number): n for n, x in loads}

    def read(self, loads: Loads) -> Iterator[tuple[tuple[int, int | None], dict[int, int]]]:
        """Those among the `loads`, by slot and address."""
        for key, numbers in self.leading.items():
            own = {*loads.get(key, ())}
            if uses := {x: self._uses[*key, x] for x in numbers if x in own}:
                yield key, uses

    def written(self) -> Iterator[tuple[int, dict[int, int]]]:
        """By slot, but for the fields that a site has just read, and reads nowhere else."""
        for slot, numbers in self._analysis.stores.items():
            if not self._analysis.loads_only_own(slot):
                yield slot, dict.fromkeys(numbers, len(self._analysis.ops))


class _Line(NamedTuple):
    start: Callable[[], str]
    offset: int
    use: int = 0


class Prefetcher:
    """Spreads the prefetches of one loop's streams evenly between its operations.

    In a bunch they would fill the core's queue of misses, and leave it empty while it computes.
    """

    def __init__(self, code: Function, tactics: Tactics, batch: int = 0) -> None:
        """It runs at least a `batch` of vectors ahead."""
        self._code, self._tactics, self._batch = code, tactics, batch
        self._asked = 0  # of the lines
        self._lines: list[_Line] = []

    def follow(self, field: FieldLayout, base: str, vector: str, uses: Mapping[int, int]) -> None:
        """`uses` says for some numbers how soon the body needs each."""
        if not self._tactics.level:
            return
        code, order = self._code, field.order
        size = order.numbers // order.planes * code.lanes * field.dtype.itemsize
        ahead = max(self._batch, math.ceil(self._tactics.bytes_ahead / size))
        if ahead == 1 and self._tactics.strands:  # it needs no register, and errs once a stretch
            start = code.offset(vector_address(code, field, base, vector), size)
        else:
            start = vector_address(code, field, base, code.let(f"add i64 {vector}, {ahead}"))
        latest_first = sorted(uses, key=uses.__getitem__, reverse=True)
        lines = {field.offset(x) // CACHE_LINE * CACHE_LINE: uses[x] for x in latest_first}
        self._lines += [_Line(lambda: start, *line) for line in sorted(lines.items())]
        if self._tactics.is_close:  # so that each has the same time to arrive
            self._lines.sort(key=operator.attrgetter("use"))

    def keep_share(self, part: int, parts: int) -> None:
        """Of what it has followed so far. The others are for the other segments."""
        count = len(self._lines)
        self._lines = self._lines[part * count // parts : (part + 1) * count // parts]

    def feed(self, cursor: str, count: int) -> None:
        """Take so many addresses from a feed, which is a stream itself. They come first."""
        code = self._code
        ahead = range(TABLE_BYTES_AHEAD, TABLE_BYTES_AHEAD + 8 * count, CACHE_LINE)
        lines = [_Line(lambda: cursor, offset) for offset in ahead]
        for n in range(count):
            start = functools.cache(lambda n=n: code.load("ptr", code.offset(cursor, n, "ptr")))
            lines += [_Line(start, offset) for offset in range(0, PIECE, CACHE_LINE)]
        self._lines[:0] = lines

    def weave_in(self, row: str, nbytes: int) -> None:
        """Among the other lines, those of a table that has so many bytes for each vector."""
        ahead = max(TABLE_BYTES_AHEAD, self._tactics.bytes_ahead)
        own = [_Line(lambda: row, ahead + offset) for offset in range(0, nbytes, CACHE_LINE)]
        places = [(n / len(x), line) for x in (self._lines, own) for n, line in enumerate(x)]
        self._lines = [line for _, line in sorted(places, key=operator.itemgetter(0))]

    def due(self, progress: float) -> list[_Line]:
        """The lines yet to be asked for, once this fraction of the body is done."""
        return self._lines[self._asked : int(progress * len(self._lines))]

    def keep_pace(self, progress: float) -> None:
        """Ask for those."""
        due = self.due(progress)
        self._asked += len(due)
        for start, offset, _ in due:
            prefetch(self._code, start(), offset, self._tactics.level or 1)
        if due:
            self._code.keep_order()


def prefetch(code: Function, start: str, offset: int = TABLE_BYTES_AHEAD, level: int = 1) -> None:
    hints = ("i32", "0"), ("i32", str(4 - level)), ("i32", "1")  # a read, into a data cache
    code.call("llvm.prefetch.p0", "void", ("ptr", code.offset(start, offset)), *hints)
