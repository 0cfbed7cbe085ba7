"""The steps that transform some axes of a partitioned field, forwards.

Each node begins and ends with an array of its box, whose last axis has the components. An axis that
is cut is the work of teams. If a team has lines enough, it deals them out whole. If not, it folds
each into a matrix and transforms the rows and the columns: by the four-step method if the length
has suitable factors, and else within Bluestein's convolution.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from canopy.fourier import lines
from canopy.fourier.steps import Array, Recut, Repartition, Step, Table, Teams, Transpose, Work
from canopy.lattice.box import Ints
from canopy.lattice.ownership import TablePartition
from canopy.lattice.partition import Partition, factor, factorizations

SHORT = 64  # a line of so few points is not worth folding, even if nodes stay idle


def steps_of(
    partition: Partition, axes: Sequence[int], components: int, dtype: np.dtype[Any]
) -> Iterator[Step]:
    """At least one of them has flops."""
    cut = [axis for axis in axes if _is_cut(partition, axis)]
    if (whole := [axis for axis in axes if axis not in cut]) or not cut:
        size = _sites_by_node(partition) * components
        extents = [partition.shape[axis] for axis in whole]
        flops = sum((size // n * lines.flops(n) for n in extents), np.zeros(len(size)))
        yield Work(lambda x, _: lines.transformed(x, whole), flops, size, max(1, len(whole)))
    if cut and not partition.has_boxes:
        nodes = factor(partition.count, partition.shape, (True,) * len(partition.shape))
        boxes = Partition(partition.shape, nodes)
        yield Repartition(partition, boxes, components)
        yield from steps_of(boxes, cut, components, dtype)
        yield Repartition(boxes, partition, components)
    else:
        for axis in cut:
            yield from _CutAxis(partition, axis, components, dtype).steps()


def _is_cut(partition: Partition, axis: int) -> bool:
    if isinstance(partition, TablePartition):
        table = partition.table.reshape(partition.shape)
        return bool((table != table.take([0], axis)).any())
    return min(partition.nodes[axis], partition.shape[axis]) > 1


def _sites_by_node(partition: Partition, without: int | None = None) -> Ints:
    if isinstance(partition, TablePartition):
        return partition.sizes
    extents = (
        np.ones(count, np.int64) if axis == without else np.diff(partition.cuts(axis))
        for axis, count in enumerate(partition.nodes)
    )
    return np.ravel(functools.reduce(np.multiply.outer, extents))


@attrs.frozen(slots=False)
class _CutAxis:
    """The transform along one axis that is cut. Each component of a line is a line of its own."""

    partition: Partition
    axis: int
    components: int
    dtype: np.dtype[Any]

    @property
    def length(self) -> int:
        return self.partition.shape[self.axis]

    @functools.cached_property
    def teams(self) -> Teams:
        return Teams.along(self.partition, self.axis)

    @functools.cached_property
    def lines(self) -> Ints:
        """How many each node's team has."""
        return _sites_by_node(self.partition, without=self.axis) * self.components

    def steps(self) -> Iterator[Step]:
        n, seats = self.length, self.teams.size
        is_one_line = math.prod(self.partition.shape) == n
        if self.lines.max() >= seats or (n <= SHORT and not is_one_line):
            return self._dealt_out()
        rows = max(a for a, b in factorizations(n, 2) if a <= b)
        if rows > 1 and 2 * rows >= min(seats, math.isqrt(n)):  # or Bluestein's shares are smaller
            return self._four_step(rows, n // rows)
        return self._bluestein()

    def _dealt_out(self) -> Iterator[Step]:
        teams, one = self.teams, np.ones_like(self.lines)
        points, own = teams.shares(self.length), teams.shares(self.lines)
        yield Work(lambda x, node: self._as_lines(x, node).T[None])
        yield Transpose(teams, one, points, own)
        yield _transform(own, self.length)
        yield Transpose(teams, one, own, points)
        yield Work(lambda x, node: self._as_box(x[0].T, node))

    def _four_step(self, rows: int, columns: int) -> Iterator[Step]:
        """With j = j₁ columns + j₂ and k = k₁ + k₂ rows: sum over j₁, twiddle, and sum over j₂."""
        yield Work(self._as_lines)
        yield from self._folding(rows, columns)
        yield from self._forwards(self.lines, rows, columns, self._twiddles(rows, columns))
        yield self._transpose(self.lines, rows, columns)
        yield from self._unfolding(columns, rows)
        yield Work(self._as_box)

    def _bluestein(self) -> Iterator[Step]:
        """With c = exp(−πi j²/n), the transform is c times the convolution of c x with 1/c.

        That is cyclic on a padded matrix. Its spectrum may stay transposed, and the rows of zeros
        never travel.
        """
        n, teams, count = self.length, self.teams, self.lines
        columns = lines.quick_length(max(2, math.isqrt(n)))
        rows, padded = -(-n // columns), lines.quick_length(-(-(2 * n - 1) // columns))
        own_columns, own_rows = teams.shares(columns), teams.shares(padded)
        twiddles, one = self._twiddles(padded, columns), np.minimum(count, 1)
        chirp = functools.cache(lambda node: lines.chirp(n, self._own(n, node)).astype(self.dtype))

        def kernel(j1: Ints, j2: int) -> Array:
            distance = np.minimum(j := j1 * columns + j2, padded * columns - j)
            return np.where(distance < n, lines.chirp(n, distance).conj(), 0)

        start = Work(lambda _, node: self._matrix(padded, columns, kernel, node)[None][: one[node]])
        yield (spectrum := Table((start, *self._forwards(one, padded, columns, twiddles))))
        yield Work(self._as_lines)
        yield _product(count * teams.shares(n), chirp)
        yield from self._folding(rows, columns)
        yield Work(lambda x, _: np.pad(x, ((0, 0), (0, 0), (0, padded - rows))))
        yield from self._forwards(count, padded, columns, twiddles)
        yield _product(count * own_rows * columns, spectrum.by_node.__getitem__)
        yield _transform(count * own_rows, columns, inverse=True)
        yield self._transpose(count, padded, columns)
        yield _product(count * own_columns * padded, lambda node: twiddles(node).conj())
        yield _transform(count * own_columns, padded, inverse=True)
        yield Work(lambda x, _: x[..., :rows])
        yield self._transpose(count, columns, rows)
        yield from self._unfolding(rows, columns)
        yield _product(count * teams.shares(n), chirp)
        yield Work(self._as_box)

    def _folding(self, rows: int, columns: int) -> Iterator[Step]:
        """From `[line, own j]` to `[line, own j₂, j₁]`. Zeros fill the last row."""
        own = self.teams.shares(rows)

        def fold(x: Array, node: int) -> Array:
            if missing := own[node] * columns - x.shape[1]:
                x = np.pad(x, ((0, 0), (0, missing)))
            return x.reshape(len(x), own[node], columns)

        yield from self._recut(self.teams.cuts(self.length), self._row_cuts(rows, columns))
        yield Work(fold)
        yield self._transpose(self.lines, rows, columns)

    def _forwards(
        self, count: Ints, rows: int, columns: int, twiddles: Callable[[int], Array]
    ) -> Iterator[Step]:
        """From `[line, own j₂, j₁]` to `[line, own k₁, k₂]`."""
        own_columns = count * self.teams.shares(columns)
        yield _transform(own_columns, rows)
        yield _product(own_columns * rows, twiddles)
        yield self._transpose(count, columns, rows)
        yield _transform(count * self.teams.shares(rows), columns)

    def _unfolding(self, rows: int, columns: int) -> Iterator[Step]:
        """From `[line, own rows, columns]` to `[line, own k]`."""
        cuts = self._row_cuts(rows, columns)
        own = np.diff(cuts)[self.teams.seat]
        yield Work(lambda x, node: x.reshape(len(x), x.shape[1] * columns)[:, : own[node]])
        yield from self._recut(cuts, self.teams.cuts(self.length))

    def _row_cuts(self, rows: int, columns: int) -> Ints:
        return np.minimum(self.teams.cuts(rows) * columns, self.length)

    def _recut(self, before: Ints, after: Ints) -> Iterator[Step]:
        if not np.array_equal(before, after):
            yield Recut(self.teams, self.lines, before, after)

    def _transpose(self, count: Ints, rows: int, columns: int) -> Transpose:
        return Transpose(self.teams, count, self.teams.shares(rows), self.teams.shares(columns))

    def _twiddles(self, rows: int, columns: int) -> Callable[[int], Array]:
        """Only a rank asks for them, and only for its own node's."""

        def twiddle(k1: Ints, j2: int) -> Array:
            return lines.root_of_unity(rows * columns, k1 * j2)

        return functools.cache(lambda node: self._matrix(rows, columns, twiddle, node))

    def _matrix(
        self, rows: int, columns: int, entry: Callable[[Ints, int], Array], node: int
    ) -> Array:
        """As `[own column, row]`. Column by column, it needs no large temporaries."""
        own, every_row = self._own(columns, node), np.arange(rows)
        matrix = np.empty((len(own), rows), self.dtype)
        for place, column in enumerate(own.tolist()):
            matrix[place] = entry(every_row, column)
        return matrix

    def _own(self, count: int, node: int) -> Ints:
        seat = self.teams.seat[node]
        return np.arange(*self.teams.cuts(count)[seat : seat + 2])

    def _as_lines(self, x: Array, node: int) -> Array:
        return np.moveaxis(x, self.axis, -1).reshape(self.lines[node], x.shape[self.axis])

    def _as_box(self, x: Array, node: int) -> Array:
        shape = [*self.partition.box(node).shape, self.components]
        shape.append(shape.pop(self.axis))
        return np.moveaxis(x.reshape(shape), -1, self.axis)


def _transform(count: Ints, length: int, inverse: bool = False) -> Work:
    """Along the last axis, of which each node has `count` lines."""
    flops = count * lines.flops(length)
    return Work(lambda x, _: lines.transformed(x, inverse=inverse), flops, count * length)


def _product(size: Ints, factors: Callable[[int], Array]) -> Work:
    """Multiply each line, in place, by the node's `factors`."""
    flops = size * float(lines.PRODUCT_FLOPS)
    return Work(lambda x, node: np.multiply(x, factors(node), out=x), flops, size)
