"""Edge lists, as SNAP ships them: each line begins with the ids of an edge's two ends."""

import csv
import itertools
import re
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import canopy
from programs.formats import text_files
from programs.formats.errors import Refusal
from programs.formats.text_files import Chunk, Lines, content, quoted

EDGE_BYTES = 110  # of the host's memory, at the peak of reading and numbering the vertices
LONG_ID_BYTES = 50  # more for an id beyond 64 bits, which is a Python int

_ID = re.compile(r"\+?0*([0-9]{1,40})(\.0)?")  # a data frame may write 12 as 12.0
_SAVETXT = re.compile(r"[0-9]\.[0-9]{18}e\+(0[0-9]|1[0-4])")  # NumPy's default, where it is exact
_NAME = re.compile(r"[^\W\d]")
_DELIMITER = re.compile(r"[^,;\s]*+\s*+([,;])")  # after the first column


class Columns(NamedTuple):
    """How the lines of one file are split. No `delimiter` means blanks and tabs."""

    delimiter: str | None
    width: int


def parse(first: Chunk, lines: Lines, notice: Callable[[str], None]) -> NDArray[Any]:
    """The two ids of each edge, as rows. They are Python ints if any is beyond `int64`."""
    names = _words(first, 0, first.text, _delimiter(first.text))[:2]
    if len(names) == 2 and all(map(_NAME.match, names)):
        notice(
            f"Line {first.start:,}, {quoted(first.text)}, is taken for the columns' names. "
            "Edges lead from the first column to the second."
        )
        line = next(filter(content, lines), None)
        if line is None:
            raise Refusal(f"it holds no edges after line {first.start:,}, {quoted(first.text)}.")
        first = Chunk(lines.count, line)
    delimiter = _delimiter(first.text)
    columns = Columns(delimiter, len(_words(first, 0, first.text, delimiter)))
    tables, count, edge_bytes = [], 0, EDGE_BYTES
    for chunk in itertools.chain([first], lines.chunks()):
        table = _all_at_once(chunk, columns)
        tables.append(_line_by_line(chunk, columns) if table is None else table)
        count += len(tables[-1])
        if tables[-1].dtype == object:
            edge_bytes = EDGE_BYTES + 2 * LONG_ID_BYTES
        what = f"Reading the first {count:,} edges"
        canopy.check_memory(edge_bytes * count, what, "Use a smaller graph.")
    return np.concatenate(tables)


def _delimiter(line: str) -> str | None:
    found = _DELIMITER.match(content(line))
    return found[1] if found else None


def _all_at_once(chunk: Chunk, columns: Columns) -> NDArray[np.int64] | None:
    """None unless every line is plain: no quotes, no long ids and no faults."""
    record = np.dtype([("ends", np.int64, 2), ("others", "U1", max(0, columns.width - 2))])
    rows = text_files.respelt(chunk.text).split("\n")
    try:
        with warnings.catch_warnings(action="ignore"):  # about a text with no numbers
            warnings.simplefilter("error", DeprecationWarning)  # NumPy before 2.3 cuts 1.5 to 1
            table = np.loadtxt(rows, record, comments="%", delimiter=columns.delimiter, ndmin=1)
    except (ValueError, DeprecationWarning):
        return None
    return None if (table["ends"] < 0).any() else table["ends"].copy()


def _line_by_line(chunk: Chunk, columns: Columns) -> NDArray[Any]:
    ids = []
    for row, line in enumerate(filter(content, chunk.text.split("\n"))):
        words = _words(chunk, row, line, columns.delimiter)
        if not any(words):  # a spreadsheet's empty row
            continue
        if len(words) < 2:
            between = repr(columns.delimiter) if columns.delimiter else "blanks"
            raise chunk.refusal(row, f"should hold two vertex ids, with {between} between them.")
        for place, word in zip(("first", "second"), words, strict=False):
            if (its_id := _id(word)) is None:
                rule = "a whole number from 0 up, of at most 40 digits"
                raise chunk.refusal(row, f"has no vertex id in its {place} column: {rule}.")
            ids.append(its_id)
        if len(words) != columns.width:  # it may be two lines run together, or a list of neighbours
            fault = f"has {len(words)} columns, but the first edge has {columns.width}."
            raise chunk.refusal(row, fault)
    return np.array(ids, np.int64 if max(ids, default=0) < 1 << 63 else object).reshape(-1, 2)


def _id(word: str) -> int | None:
    if found := _ID.fullmatch(word):
        return int(found[1])
    return int(float(word)) if _SAVETXT.fullmatch(word) and float(word).is_integer() else None


def _words(chunk: Chunk, row: int, line: str, delimiter: str | None) -> list[str]:
    text = " ".join(content(line).split())
    try:
        (words,) = csv.reader([text], delimiter=delimiter or " ", skipinitialspace=True)
    except csv.Error:
        raise chunk.refusal(row, "has a column that is too long.") from None
    return [word.strip() for word in words]
