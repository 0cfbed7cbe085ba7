"""Matrix Market files, in coordinate or array format.

SciPy's reader allocates whatever a header claims, and takes a Fortran 1.5D3 for 1.5.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

import canopy
from programs.formats import text_files
from programs.formats.errors import Refusal
from programs.formats.text_files import Chunk, Lines, content, quoted

MAX_EXTENT = (1 << 31) - 1
ENTRY_BYTES = 80  # of the host's memory, at the peak of reading

BANNER = re.compile(r"\s*%+\s*MatrixMarket(?=\s)", re.IGNORECASE)

_EXAMPLE = "`%%MatrixMarket matrix coordinate real symmetric`"
_INDICES = {"coordinate": 2, "array": 0}
_NUMBERS = {"real": 1, "double": 1, "integer": 1, "unsigned-integer": 1, "complex": 2, "pattern": 0}
_MIRRORS: dict[str, Any] = {
    "general": None,
    "symmetric": np.positive,
    "hermitian": np.conjugate,
    "skew-symmetric": np.negative,
}


class Header(NamedTuple):
    """What the banner and the size line say. `entries` counts the lines that must follow."""

    format: str
    field: str
    symmetry: str
    shape: tuple[int, int]
    entries: int


def read(path: Path) -> sparse.coo_array:
    """The whole matrix, with duplicates added. Its memory follows the entries, not the shape."""
    with text_files.opened(path) as lines:
        return parse(first_line(lines), lines)


def first_line(lines: Iterable[str]) -> str:
    """The banner, or else the first line that is neither blank nor a comment."""
    for line in lines:
        if "\0" in content(line):
            raise Refusal("it is not text.")
        if BANNER.match(line) or content(line):
            return line
    raise Refusal("it holds no numbers.")


def parse(banner: str, lines: Lines) -> sparse.coo_array:
    header = _header(banner, lines)
    table = _entries(header, lines)
    if header.format == "coordinate":
        rows, columns = table[:, :2].T.astype(np.int32) - 1
    else:
        rows, columns = _places_in_array(header)
    if header.field == "complex":
        values = table[:, -2] + 1j * table[:, -1]
    else:
        values = np.ones(len(table)) if header.field == "pattern" else table[:, -1].copy()
    if mirror := _MIRRORS[header.symmetry]:
        _check_one_triangle(header, rows, columns)
        off = rows != columns
        rows, columns = np.append(rows, columns[off]), np.append(columns, rows[off])
        values = np.append(values, mirror(values[off]))
    matrix = sparse.coo_array((values, (rows, columns)), header.shape)
    with np.errstate(over="ignore", invalid="ignore"):
        matrix.sum_duplicates()
    if not np.isfinite(matrix.data).all():
        raise Refusal("duplicate entries add up to more than a double can hold.")
    matrix.eliminate_zeros()
    return matrix


def _header(banner: str, lines: Lines) -> Header:
    format, field, symmetry = _kind(banner, lines.count)
    line = next(filter(content, lines), None)
    if line is None:
        raise Refusal("it ends before the line that gives the size.")
    size = Chunk(lines.count, line)
    names = "rows, columns and entries" if format == "coordinate" else "rows and columns"
    words = content(line).split()
    is_whole = all(re.fullmatch(r"\+?[0-9]{1,18}(\.0*)?", word) for word in words)
    if not is_whole or len(words) != 2 + (format == "coordinate"):
        raise size.refusal(0, f"should give the numbers of {names}.")
    rows, columns, *stated = (int(word.partition(".")[0]) for word in words)
    if not (0 < rows <= MAX_EXTENT and 0 < columns <= MAX_EXTENT):
        raise size.refusal(0, f"should give from 1 to {MAX_EXTENT:,} rows and columns.")
    if symmetry != "general" and rows != columns:
        raise size.refusal(0, f"is not square, as a {symmetry} matrix must be.")
    triangle = rows * (rows - 1) // 2 + rows * (symmetry != "skew-symmetric")
    dense = rows * columns if symmetry == "general" else triangle
    return Header(format, field, symmetry, (rows, columns), stated[0] if stated else dense)


def _kind(banner: str, number: int) -> list[str]:
    where = f"line {number:,}, {quoted(banner)},"
    words = banner[found.end() :].lower().split() if (found := BANNER.match(banner)) else []
    if len(words) < 4:
        raise Refusal(f"{where} is not a Matrix Market banner, such as {_EXAMPLE}.")
    for word, known in zip(words, (["matrix"], _INDICES, _NUMBERS, _MIRRORS), strict=False):
        if word not in known:
            raise Refusal(f"{where} has {quoted(word)} in place of {' or '.join(known)}.")
    if words[1:3] == ["array", "pattern"]:
        raise Refusal(f"{where} names an array without values.")
    if words[2:4] == ["unsigned-integer", "skew-symmetric"]:  # SciPy's negatives wrap around
        raise Refusal(
            f"{where} names negatives of unsigned numbers.\n"
            'Write it with scipy.io.mmwrite(..., symmetry="general").'
        )
    return words[1:4]


def _entries(header: Header, lines: Lines) -> NDArray[np.float64]:
    indices, tables, count = _INDICES[header.format], [], 0
    width = indices + _NUMBERS[header.field]
    for chunk in lines.chunks():
        table = chunk.table(width)
        if count + len(table) > header.entries:
            fault = f"is one more than the {header.entries:,} entries that the header gives."
            raise chunk.refusal(header.entries - count, fault)
        places = table[:, :indices]
        wrong = (places < 1) | (places > header.shape[:indices]) | (places != np.floor(places))
        if wrong.any():
            rows, columns = header.shape
            fault = f"is no place in a {rows:,} × {columns:,} matrix. Indices count from 1."
            raise chunk.refusal(int(wrong.any(axis=1).argmax()), fault)
        tables.append(table)
        count += len(table)
        _check_memory(header, count)
    if count < header.entries:
        raise Refusal(
            f"it is cut short: the header gives {header.entries:,} entries, but {count:,} follow."
        )
    return np.concatenate([np.empty((0, width)), *tables])


def _check_memory(header: Header, count: int) -> None:
    """By the entries that have come, since a header may claim any number."""
    needed = ENTRY_BYTES * count * (1 if header.symmetry == "general" else 2)
    what = f"Reading the first {count:,} of {header.entries:,} entries"
    canopy.check_memory(needed, what, "Use a smaller matrix.")


def _places_in_array(header: Header) -> tuple[NDArray[Any], NDArray[Any]]:
    """An array runs down each column in turn, from the diagonal if it has a symmetry."""
    if header.symmetry == "general":
        columns, rows = np.divmod(np.arange(header.entries), header.shape[0])
    else:
        columns, rows = np.triu_indices(header.shape[0], header.symmetry == "skew-symmetric")
    return rows, columns


def _check_one_triangle(header: Header, rows: NDArray[Any], columns: NDArray[Any]) -> None:
    """Mirroring an entry that is stored on both sides would double it."""
    place = np.maximum(rows, columns).astype(np.int64) * header.shape[0] + np.minimum(rows, columns)
    below, above = place[rows > columns], place[rows < columns]
    if len(below) and len(above) and len(twice := np.intersect1d(below, above)):
        i, j = (index + 1 for index in divmod(int(twice[0]), header.shape[0]))
        raise Refusal(
            f"it is marked {header.symmetry}, but holds both ({i}, {j}) and ({j}, {i}).\n"
            "Store one triangle, or mark it general."
        )
