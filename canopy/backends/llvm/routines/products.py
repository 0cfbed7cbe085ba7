"""Products of matrices, a tile of the result at a time, with the tile's sums in registers."""

import itertools

from canopy.backends.llvm.routines.matrices import Matrix, Position, loop, shared
from canopy.backends.llvm.routines.numbers import Cell

_TILES = {1: (4, 3), 2: (2, 2)}  # by parts; with the factors they fill sixteen registers
_UNROLLED = 4  # terms of a sum, for which a loop is not worth it
_SHORT_TILE = 1, 3  # for those


@shared
def product(a: Matrix, b: Matrix, out: Matrix) -> None:
    """Each sum is taken in the order of its terms. `out` overlaps neither factor."""
    height, width = _SHORT_TILE if a.columns <= _UNROLLED else _TILES[out.layout.parts]
    bands = itertools.product(_bands(out.rows, height), _bands(out.columns, width))
    for (top, down, rows), (left, across, columns) in bands:
        with loop(a.code, 0, down) as i, loop(a.code, 0, across) as j:
            _tile(a, b, out, _from(i * rows + top, rows), _from(j * columns + left, columns))


def _from(start: Position, count: int) -> list[Position]:
    return [start + n for n in range(count)]


def _bands(extent: int, width: int) -> list[tuple[int, int, int]]:
    """The start, number and width of the whole tiles, and of one for what is left."""
    count, rest = divmod(extent, width)
    return [(0, count, width)] * bool(count) + [(extent - rest, 1, rest)] * bool(rest)


def _tile(a: Matrix, b: Matrix, out: Matrix, rows: list[Position], columns: list[Position]) -> None:
    sums = {(i, j): Cell(a[i, 0] * b[0, j]) for i in rows for j in columns}

    def add_terms(k: Position) -> None:
        right = [b[k, j] for j in columns]
        for i in rows:
            left = a[i, k]
            for j, factor in zip(columns, right, strict=True):
                sums[i, j].set(sums[i, j].get().plus(left, factor))

    if a.columns <= _UNROLLED:
        for term in range(1, a.columns):
            add_terms(term)
    else:
        with loop(a.code, 1, a.columns) as k:
            add_terms(k)
    for at, total in sums.items():
        out[at] = total.get()
