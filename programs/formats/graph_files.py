"""A graph from a Matrix Market file or an edge list, told apart by content."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from programs.formats import edge_lists, matrix_market, text_files
from programs.formats.errors import Refusal
from programs.formats.text_files import Chunk, Lines

_HEADER_LINES = 100
# As SNAP and KONECT say it.
_UNDIRECTED = re.compile(r"^\s*#\s*Undirected graph|\A\s*%\s*sym\b", re.IGNORECASE | re.MULTILINE)
_STATED_EDGES = re.compile(r"#\s*Nodes:\s*\d+\s+Edges:\s*(\d{1,18})\s")


class Edges(NamedTuple):
    """Edge k leads from vertex `tails[k]` to `heads[k]`, and back too if `both_ways`.

    Vertices count from 0. `ids` ascends, and has what the user calls each.
    """

    ids: NDArray[Any] | range
    tails: NDArray[Any]
    heads: NDArray[Any]
    both_ways: bool = False


def read(path: Path, notice: Callable[[str], None]) -> Edges:
    """`notice` gets what the user should know of a file that can be read all the same."""
    with text_files.opened(path) as lines:
        header: list[str] = []
        first = matrix_market.first_line(_noting(lines, header))
        if matrix_market.BANNER.match(first):
            return _of_matrix(matrix_market.parse(first, lines))
        ends = edge_lists.parse(Chunk(lines.count, first), lines, notice)
        if not len(ends):
            raise Refusal("it holds no edges.")
    comments = "".join(header)
    if (stated := _STATED_EDGES.search(comments)) and len(ends) < int(stated[1]):
        notice(
            f"{path} may be cut short: its header gives {int(stated[1]):,} edges, "
            f"but {len(ends):,} follow."
        )
    ids, vertices = np.unique(ends.ravel(), return_inverse=True)
    return Edges(ids, vertices[0::2], vertices[1::2], bool(_UNDIRECTED.search(comments)))


def _noting(lines: Lines, header: list[str]) -> Iterator[str]:
    for line in lines:
        if len(header) < _HEADER_LINES:
            header.append(line)
        yield line


def _of_matrix(matrix: Any) -> Edges:
    rows, columns = matrix.shape
    if rows != columns:
        raise Refusal(f"a graph's matrix is square, but this one is {rows:,} × {columns:,}.")
    return Edges(range(1, rows + 1), matrix.row, matrix.col)
