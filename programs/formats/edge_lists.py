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
_UNNAMED = re.compile(r"Unnamed: [\d.]+")  # what pandas calls an index that it has read back
_DELIMITER = re.compile(r'(?:"[^"]*+"|[^,;\s]*+)\s*+([,;])')  # after the first column
_QUOTED_INDEX = re.compile(r'"[^"]*+"[\s,;]++\d')


class Columns(NamedTuple):
    """How the lines of one file are split. No `delimiter` means blanks and tabs.

    Tabs may also align columns, so a line with another number of tabs is split as `aligned` says.
    """

    delimiter: str | None
    width: int
    index_width: int = 0  # the columns before the ids
    aligned: "Columns | None" = None


def parse(first: Chunk, lines: Lines, notice: Callable[[str], None]) -> NDArray[Any]:
    """The two ids of each edge, as rows. They are Python ints if any is beyond `int64`."""
    header = None
    if _is_header(first):
        line = next(filter(content, lines), None)
        if line is None:
            raise Refusal(f"it holds no edges after line {first.start:,}, {quoted(first.text)}.")
        header, first = first, Chunk(lines.count, line)
    chunks = lines.chunks()
    beginning = [first, *itertools.islice(chunks, 1)]
    columns = _columns(header, beginning)
    if header is not None:
        skipped = columns.index_width
        index = ", and what has no name for a row index" if skipped else ""
        notice(
            f"Line {header.start:,}, {quoted(header.text)}, is taken for the columns' names"
            f"{index}. Edges lead from column {skipped + 1} to column {skipped + 2}."
        )
    tables, count, edge_bytes = [], 0, EDGE_BYTES
    for chunk in itertools.chain(beginning, chunks):
        table = _all_at_once(chunk, columns)
        tables.append(_line_by_line(chunk, columns) if table is None else table)
        count += len(tables[-1])
        if tables[-1].dtype == object:
            edge_bytes = EDGE_BYTES + 2 * LONG_ID_BYTES
        what = f"Reading the first {count:,} edges"
        canopy.check_memory(edge_bytes * count, what, "Use a smaller graph.")
    return np.concatenate(tables)


def _is_header(line: Chunk) -> bool:
    names = _names(line, _comma_or_semicolon(_UNNAMED.sub("", line.text)))
    ends = names[_leading_empty(names) :][:2]
    return len(ends) == 2 and all(map(_NAME.match, ends))


def _names(header: Chunk, delimiter: str | None) -> list[str]:
    return _words(header, 0, _UNNAMED.sub("", header.text), delimiter)


def _leading_empty(words: list[str]) -> int:
    return next((place for place, word in enumerate(words) if word), len(words))


def _columns(header: Chunk | None, beginning: list[Chunk]) -> Columns:
    """`beginning` has the first edge's line, and then some more of the file."""
    first, sample = beginning[0], [header, *beginning] if header else beginning
    delimiter = _comma_or_semicolon(first.text) or _tab(first.text, sample)
    words = _words(first, 0, first.text, delimiter)
    index_width = _index_width(header, first, delimiter) if header else 0
    aligned = None
    if delimiter == "\t" and not index_width:
        aligned = Columns(None, len(_words(first, 0, first.text, None)))
    return Columns(delimiter, len(words), index_width, aligned)


def _comma_or_semicolon(line: str) -> str | None:
    found = _DELIMITER.match(content(line))
    return found[1] if found else None


def _tab(line: str, sample: list[Chunk]) -> str | None:
    """A tab ends each cell if a line with as many tabs as `line` begins with two filled cells."""
    tabs = _uncommented(line).count("\t")
    filled = rf"^ *+[^\s%]++ *+\t *+[^\s%]++ *+(\t[^\t\n%]*+){{{tabs - 1}}}(%|$)"
    texts = (text_files.respelt(chunk.text) for chunk in sample)
    return "\t" if tabs and any(re.search(filled, text, re.MULTILINE) for text in texts) else None


def _index_width(header: Chunk, first: Chunk, delimiter: str | None) -> int:
    """The first columns that have no name. pandas and R write a row index there."""
    names, words = _names(header, delimiter), _words(first, 0, first.text, delimiter)
    if not names[0]:
        return _leading_empty(names)
    if len(words) != len(names) + 1 or len(words) < 3 or _id(words[2]) is None:
        return 0
    # One name is missing. With blanks pandas indents the names, and R quotes the index alone.
    if header.text.startswith(" ") or _QUOTED_INDEX.match(first.text):
        return 1
    raise header.refusal(
        0,
        f"names {len(names)} of {len(words)} columns, so the first may be a row index. "
        "Name the last column too, or save the file without its index.",
    )


def _all_at_once(chunk: Chunk, columns: Columns) -> NDArray[np.int64] | None:
    """None unless every line is plain: no quoted ids, no long ids and no faults."""
    text = text_files.respelt(chunk.text)
    ends = _loaded(text, columns)
    if ends is None and columns.aligned:
        as_wide = rf"^(?=([^\t\n%]*+\t){{{columns.width - 1}}}[^\t\n%]*+(%|$))"
        if not re.search(as_wide + r"([^\t\n]*+\t)? *+(\t|%|$)", text, re.MULTILINE):  # an empty id
            ends = _loaded(text, columns.aligned)
    return None if ends is None or (ends < 0).any() else ends


def _loaded(text: str, columns: Columns) -> NDArray[np.int64] | None:
    before, after = columns.index_width, max(0, columns.width - columns.index_width - 2)
    record = np.dtype([("index", "U1", (before,)), ("ends", np.int64, 2), ("rest", "U1", (after,))])
    rows = text.split("\n")
    try:
        with warnings.catch_warnings(action="ignore"):  # about a text with no numbers
            warnings.simplefilter("error", DeprecationWarning)  # NumPy before 2.3 cuts 1.5 to 1
            table = np.loadtxt(rows, record, comments="%", delimiter=columns.delimiter, ndmin=1)
    except (ValueError, DeprecationWarning):
        return None
    return table["ends"].copy()


def _line_by_line(chunk: Chunk, columns: Columns) -> NDArray[Any]:
    ids = []
    for row, line in enumerate(filter(content, chunk.text.split("\n"))):
        words, width = _words(chunk, row, line, columns.delimiter), columns.width
        if columns.aligned and len(words) != width:
            loose = _words(chunk, row, line, None)
            if len(loose) == columns.aligned.width:
                words, width = loose, len(loose)
            elif len(words) == 1:
                words, width = loose, columns.aligned.width
        if not any(words):  # a spreadsheet's empty row
            continue
        if len(words) < columns.index_width + 2:
            between = {None: "blanks", "\t": "a tab"}.get(
                columns.delimiter, f"'{columns.delimiter}'"
            )
            raise chunk.refusal(row, f"should hold two vertex ids, with {between} between them.")
        for place in (columns.index_width, columns.index_width + 1):
            if (its_id := _id(words[place])) is None:
                rule = "a whole number from 0 up, of at most 40 digits"
                cause = rule if words[place] else "that cell is empty"
                raise chunk.refusal(row, f"has no vertex id in column {place + 1}: {cause}.")
            ids.append(its_id)
        if len(words) != width:  # it may be two lines run together, or a list of neighbours
            raise chunk.refusal(row, f"has {len(words)} columns, but the first edge has {width}.")
    return np.array(ids, np.int64 if max(ids, default=0) < 1 << 63 else object).reshape(-1, 2)


def _id(word: str) -> int | None:
    if found := _ID.fullmatch(word):
        return int(found[1])
    return int(float(word)) if _SAVETXT.fullmatch(word) and float(word).is_integer() else None


def _words(chunk: Chunk, row: int, line: str, delimiter: str | None) -> list[str]:
    text = _uncommented(line) if delimiter == "\t" else " ".join(content(line).split())
    try:
        (words,) = csv.reader([text], delimiter=delimiter or " ", skipinitialspace=True)
    except csv.Error:
        raise chunk.refusal(row, "has a column that is too long.") from None
    return [word.strip() for word in words]


def _uncommented(line: str) -> str:
    """Unlike `content`, with the tabs of empty cells at either end."""
    return text_files.respelt(line).partition("%")[0]
