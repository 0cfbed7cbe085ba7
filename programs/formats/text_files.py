"""Tables of numbers in text files, read chunk by chunk so that no header decides an allocation."""

import bz2
import contextlib
import gzip
import io
import re
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
from numpy.typing import DTypeLike, NDArray

import canopy
from programs.formats.errors import Refusal

CHUNK = 1 << 20  # characters
LONGEST_LINE = 1 << 25

_NOT_TEXT = {
    (257, b"ustar"): "a tar archive. Unpack it with `tar xf`, and give the file inside",
    (0, b"PK\3\4"): "a zip or .npz archive. Give one unpacked file",
    (0, b"\xfd7zXZ"): "compressed with xz. Unpack it, or use gzip or bzip2",
    (0, b"\x28\xb5\x2f\xfd"): "compressed with zstd. Unpack it, or use gzip or bzip2",
    (0, b"\x1f\x8b"): "compressed twice. Unpack it",
    (0, b"\x93NUMPY"): "an .npy file, not text. Convert it with scipy.io.mmwrite",
    (0, b"MATLAB "): "a MATLAB file, not text. Convert it with scipy.io.mmwrite",
}
# Fortran's exponents, a word processor's minus, and the mark that ends a DOS file.
_RESPELLINGS = {"D": "e", "d": "e", "−": "-", "\x1a": " ", "#": "%"}
# Marks that begin no comment: those of 50% and 50 %, of 1.#INF, as Windows prints an infinity, and
# of a spreadsheet's #N/A and #DIV/0!.
_PERCENTAGE = re.compile(r"(?<=[\d.j)])(%|[^\S\n]++%(?=[^\S\n]*+([,;#]|$)))", re.MULTILINE)
_INNER_HASH = re.compile(
    r"#((?<=\d\.#)(?=[A-Z]|in[fd]\b|[qs]nan)|(?<=[\d.]#)(?=\d)"
    r"|(?=(N/A|DIV/0!|NAME\?|(NULL|NUM|REF|VALUE)!)(\t|[^\S\n]*+([,;]|$))))",
    re.MULTILINE,
)


class Chunk(NamedTuple):
    """Whole lines of a file, and the number of the first."""

    start: int
    text: str

    def table(self, width: int | None, dtype: DTypeLike = float) -> NDArray[Any]:
        """One row for each line that is neither blank nor a comment."""
        table = _parsed(self.text, dtype)
        if table is not None and (not len(table) or width in (None, table.shape[1])):
            return table.reshape(-1, width or table.shape[1])
        for row, (_, line) in enumerate(self._lines()):
            numbers = _parsed(line, dtype)
            if numbers is None:
                fault = f"holds something that is not a finite number.{_hint(content(line))}"
                raise self.refusal(row, fault)
            width = width or numbers.size
            if numbers.size != width:
                raise self.refusal(row, f"should hold {width} numbers, not {numbers.size}.")
        raise Refusal(f"the lines from {self.start:,} on are not a table of numbers.")

    def refusal(self, row: int, fault: str) -> Refusal:
        number, line = list(self._lines())[row]
        return Refusal(f"line {number:,}, {quoted(line)}, {fault}")

    def _lines(self) -> Iterator[tuple[int, str]]:
        for number, line in enumerate(self.text.split("\n"), self.start):
            if content(line):
                yield number, line


class Lines:
    """A text that knows how many of its lines have been read."""

    def __init__(self, file: TextIO) -> None:
        self._file, self.count = file, 0

    def __iter__(self) -> Iterator[str]:
        while line := self._rest_of_line():
            self.count += 1
            yield line

    def chunks(self) -> Iterator[Chunk]:
        while text := self._file.read(CHUNK) + self._rest_of_line():
            yield Chunk(self.count + 1, text)
            self.count += text.count("\n")

    def _rest_of_line(self) -> str:
        line = self._file.readline(LONGEST_LINE)
        if len(line) == LONGEST_LINE:
            raise Refusal(f"a line is longer than {LONGEST_LINE:,} characters.")
        return line


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Lines]:
    """The lines of a plain, gzip or bzip2 file. Any fault becomes one error that names it."""
    try:
        with Path(path).open("rb") as file, _unpacked(file) as stream:
            head = stream.peek(512)
            for (offset, magic), what in _NOT_TEXT.items():
                if head.startswith(magic, offset):
                    raise Refusal(f"it is {what}.")
            with canopy.open_text(stream, errors="replace") as text:
                yield Lines(text)
    except Refusal as refusal:
        raise canopy.CanopyError(f"Cannot read {path}: {refusal}") from None
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or f"it is cut short or damaged ({error})"
        raise canopy.CanopyError(f"Cannot read {path}: {cause}.") from error


def content(line: str) -> str:
    """The line without its comment, and with its numbers spelt as NumPy reads them."""
    return respelt(line).partition("%")[0].strip()


def quoted(line: str) -> str:
    line = " ".join(line[:200].split())
    return repr(line if len(line) <= 60 else line[:60] + "…")


def _unpacked(file: io.BufferedReader) -> Any:
    head = file.peek(3)
    if head.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=file)
    return bz2.BZ2File(file) if head.startswith(b"BZh") else file


def _hint(numbers: str) -> str:
    if "％" in numbers:
        return " Write 50% as 0.5. A comment needs a blank before its %, and some text."
    return " Write decimals with a point." if "," in numbers else ""


def respelt(text: str) -> str:
    """With its numbers as NumPy reads them, and `%` at the start of every comment."""
    # In their wide forms these marks stay part of the number, which then fails.
    text = _PERCENTAGE.sub("％", text) if "%" in text else text
    text = _INNER_HASH.sub("＃", text) if "#" in text else text
    for old, new in _RESPELLINGS.items():
        text = text.replace(old, new)
    return text


def _parsed(text: str, dtype: DTypeLike) -> NDArray[Any] | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # about a text with no numbers
            table = np.loadtxt(respelt(text).split("\n"), dtype, comments="%", ndmin=2)
    except ValueError:
        return None
    return table if np.isfinite(table).all() else None
