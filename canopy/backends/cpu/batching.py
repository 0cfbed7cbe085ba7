"""Code that takes a chunk's vectors through a long program in batches, segment by segment.

A core decodes instructions more slowly than it can run them, and keeps only a few thousand ready.
A segment that fits among those is fetched once for a batch, and not once for each vector.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from canopy.backends.llvm.builder import Function, stored_type
from canopy.backends.llvm.bulky import length_of
from canopy.ir.analysis import Analysis
from canopy.ir.fission import Cell, Segment
from canopy.ir.operations import Fetch

SITES = 256  # in a batch, in single precision; what they keep between segments is to stay near


def vectors_in_a_batch(block_lanes: int) -> int:
    return SITES // block_lanes


def length_to_split(analysis: Analysis, lanes: int) -> int:
    """0 for a kernel that stays whole. A site that stalls does so for all of its later loops."""
    if lanes == 1 or any(type(op) is Fetch and op.stalls for op in analysis.ops):
        return 0
    return sum(map(length_of, analysis.ops))


class Batches:
    """The loops over the batches of some runs, and over the vectors of one batch."""

    def __init__(
        self, code: Function, segments: Sequence[Segment], size: int, row_of: Callable[[str], str]
    ) -> None:
        """A batch has up to `size` vectors. `row_of` gives the address of a run's row."""
        self._code, self.size, self._row_of = code, size, row_of
        used = {x for segment in segments for x in segment.leaves.values()}
        cells = sorted(used, key=lambda x: (x.number, x.dtype.str))  # not in the hashes' order
        self._kinds = {
            x.dtype: f"[{x.number + 1} x {code.vector(stored_type(x.dtype))}]" for x in cells
        }
        self._memory = {x: code.scratch(f"[{size} x {y}]") for x, y in self._kinds.items()}

    @contextlib.contextmanager
    def each(self, first: str, end: str) -> Iterator[None]:
        """Of these runs. Its body is to go through `vectors` at least once."""
        code, top = self._code, self._code.label()
        self._place, self._end = (code.variable("i64", first), code.variable("i64", "0")), end
        code.begin(top)
        self._start = [x.get() for x in self._place]
        with code.repeat_while(code.let(f"icmp slt i64 {self._start[0]}, {end}"), top):
            yield

    @contextlib.contextmanager
    def vectors(self) -> Iterator[tuple[str, str]]:
        """It gives each one's row, and how many of that run's vectors come before it."""
        code, top, counter = self._code, self._code.label(), self._code.variable("i64", "0")
        for variable, start in zip(self._place, self._start, strict=True):
            variable.set(start)
        code.begin(top)
        (run, step), n = (x.get() for x in self._place), counter.get()
        tests = (code.let(f"icmp slt i64 {x}, {y}") for x, y in [(run, self._end), (n, self.size)])
        with code.repeat_while(code.let(f"and i1 {', '.join(tests)}"), top):
            row, further = self._row_of(run), code.let(f"add i64 {step}, 1")
            self._own = {x: code.offset(self._memory[x], n, y) for x, y in self._kinds.items()}
            ends = code.let(f"icmp eq i64 {further}, {code.load_index(row, 1)}")
            self._place[0].set(code.let(f"add i64 {run}, {code.let(f'zext i1 {ends} to i64')}"))
            self._place[1].set(code.let(f"select i1 {ends}, i64 0, i64 {further}"))
            counter.set(code.let(f"add i64 {n}, 1"))
            yield row, step

    def address(self, cell: Cell) -> str:
        """For the present vector."""
        vector = self._code.vector(stored_type(cell.dtype))
        return self._code.offset(self._own[cell.dtype], cell.number, vector)
