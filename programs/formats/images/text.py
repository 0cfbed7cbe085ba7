"""A header of whole numbers and then a raster of numbers, as editors and spreadsheets save them."""

import contextlib
import io
import re

import numpy as np

import canopy
from programs.formats.errors import Refusal
from programs.formats.images.raster import Raster

LARGEST = 1e15  # so that no sum of squares overflows

_COMMENT = re.compile(r"#(?!(?<=\d\.#)[A-Z]).*")  # but Windows prints an infinity as 1.#INF
# Ctrl-Z ends a DOS file, and joining files leaves byte-order marks inside. A comma in a number
# splits it, and the count of values then fails.
_PLAIN = str.maketrans({"−": "-"} | dict.fromkeys(',;"\x1a\ufeff', " "))


def decode(data: bytes) -> str:
    """The text without its comments, with blanks between the words, and on the same lines."""
    decoded = canopy.open_text(io.BufferedReader(io.BytesIO(data)), errors="replace").read()
    return _COMMENT.sub("", decoded).translate(_PLAIN)


def table(text: str, header: tuple[str, ...]) -> tuple[Raster, list[int]]:
    """The raster and the header's values. `header` names them, width and height first."""
    if "\0" in text:
        raise Refusal("it holds binary data, where the text of a PGM or a .dat file should be.")
    words = text.split()
    if len(words) < len(header):
        raise Refusal(f"it ends before the header's {header[len(words)]}.")
    fields = [_whole_number(word, name) for word, name in zip(words, header, strict=False)]
    width, height = fields[:2]
    values = _numbers(words[len(header) :], text)
    check_count(width, height, values.size, width * height, "values")
    return values.reshape(height, width), fields


def check_count(width: int, height: int, found: int, needed: int, unit: str) -> None:
    if width < 1 or height < 1:
        raise Refusal(f"the header gives a size of {width}x{height}, which has no pixels.")
    if found != needed:
        cause = "The file is cut short, or its" if found < needed else "Its"
        raise Refusal(
            f"{width}x{height} pixels take {needed:,} {unit}, but {found:,} follow the header. "
            f"{cause} header is wrong."
        )


def _whole_number(word: str, name: str) -> int:
    if not _is_number(word) or not float(word).is_integer():
        raise Refusal(f"the header's {name} should be a whole number, not {word[:20]!r}.")
    return int(float(word))


def _numbers(words: list[str], text: str) -> Raster:
    with contextlib.suppress(ValueError):
        values = np.array(words, float)
        if "_" not in text and np.all(abs(values) <= LARGEST):
            return values
    line, word = next(
        (line, word)
        for line, content in enumerate(text.split("\n"), 1)
        for word in content.split()
        if not _is_number(word)
    )
    raise Refusal(f"line {line} has {word[:20]!r}, which is not a number within ±{LARGEST:g}.")


def _is_number(word: str) -> bool:
    try:
        return "_" not in word and abs(float(word)) <= LARGEST  # Python reads 1_0 as 10
    except ValueError:
        return False
