"""A right-hand side, from a Matrix Market, `.npy` or plain text file."""

import itertools
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import canopy
from programs.formats import matrix_market, npy_files, text_files
from programs.formats.errors import Refusal
from programs.formats.text_files import Chunk, Lines

_EMPTY_CELLS = re.compile(r"(?<![,; \t])[,; \t]++$", re.MULTILINE)
_QUOTED_COMMA = re.compile(r'^[^"#%]*+(?:"[^",]*+"[^"#%]*+)*+"[^",]*+,[^",]*+"')
_BRACKETED_REAL = re.compile(r"\([^()j\n]*\)")


def read(path: Path, length: int) -> NDArray[Any]:
    """One row or one column of `length` finite numbers."""
    array = npy_files.read(path) if _is_npy(path) else _read_text(path, length)
    if math.prod(array.shape) != length or max(array.shape, default=1) != length:
        found = " × ".join(f"{extent:,}" for extent in array.shape) or "1"
        raise canopy.CanopyError(
            f"{path} holds {found} numbers, but the matrix needs one row or column of {length:,}."
        )
    dense = array if isinstance(array, np.ndarray) else array.toarray()
    with np.errstate(over="ignore"):
        vector = np.array(dense, complex if dense.dtype.kind == "c" else float).ravel()
    if not np.isfinite(vector).all():
        raise canopy.CanopyError(f"{path} holds a NaN or an infinity.")
    return vector if vector.imag.any() else vector.real


def _is_npy(path: Path) -> bool:
    magic = np.lib.format.MAGIC_PREFIX
    try:
        if not Path(path).is_file():  # a pipe can be read only once
            return False
        with Path(path).open("rb") as file:
            return file.read(len(magic)) == magic
    except OSError:
        return False  # the reader of text names the cause


def _read_text(path: Path, length: int) -> Any:
    with text_files.opened(path) as lines:
        first = matrix_market.first_line(lines)
        if matrix_market.BANNER.match(first):
            return matrix_market.parse(first, lines)
        return _plain(Chunk(lines.count, first), lines, length)


def _plain(first: Chunk, lines: Lines, length: int) -> NDArray[Any]:
    while not text_files.content(_without_dressing(first).text):
        line = matrix_market.first_line(lines)
        first = Chunk(lines.count, line)
    # Only a whole vector on one line tells its commas from decimal ones.
    row = text_files.content(_without_dressing(first).text)
    words = row.split(";" if ";" in row else ",")
    is_vector = len(words) == length and all(len(word.split()) == 1 for word in words)
    if is_vector and not _QUOTED_COMMA.search(first.text):
        first = Chunk(first.start, " ".join(words))
    tables: list[NDArray[Any]] = []
    for chunk in map(_without_dressing, itertools.chain([first], lines.chunks())):
        tables.append(chunk.table(tables[0].shape[1] if tables else None, complex))
        _refuse_bracketed_reals(chunk)
        if sum(table.size for table in tables) > length + text_files.CHUNK:
            raise Refusal(f"it holds far more than the {length:,} numbers that the matrix needs.")
    return np.concatenate(tables)


def _without_dressing(chunk: Chunk) -> Chunk:
    """Without the quotes and the empty cells that a spreadsheet adds."""
    return Chunk(chunk.start, _EMPTY_CELLS.sub("", chunk.text.replace('"', " ")))


def _refuse_bracketed_reals(chunk: Chunk) -> None:
    """A spreadsheet's (2.5) is −2.5, and NumPy would read it as the complex number 2.5."""
    if _BRACKETED_REAL.search(chunk.text):
        for row, line in enumerate(filter(None, map(text_files.content, chunk.text.split("\n")))):
            if _BRACKETED_REAL.search(line):
                raise chunk.refusal(row, "has a real number in brackets. Write its sign instead.")
