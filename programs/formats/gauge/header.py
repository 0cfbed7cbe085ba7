"""What a header says, whatever its format, and strict parsers for its values."""

import dataclasses
import re
from decimal import Decimal

from programs.formats.errors import Refusal
from programs.formats.gauge.checksums import Method
from programs.formats.gauge.storage import Storage


@dataclasses.dataclass(frozen=True)
class StatedAverage:
    """An average that a header gives, and how far off its rounding may have put it."""

    value: float
    rounding: float = 0.0


@dataclasses.dataclass(frozen=True)
class Checksum:
    """The checksum that a file states, and the method that must give it again."""

    stated: str
    method: Method


@dataclasses.dataclass(frozen=True)
class Header:
    """A header that has been found to fit the file's size."""

    format: str
    storage: Storage
    checksum: Checksum | None = None
    plaquette: StatedAverage | None = None
    link_trace: StatedAverage | None = None
    mismatch_hint: str = "The header is wrong, or belongs to other links."


def parse_extent(name: str, text: str | None) -> int:
    return int(_matching(r"\+?0*[1-9][0-9]*", name, text, "a positive integer"))


def parse_checksum(name: str, text: str | None) -> str:
    """The checksum as eight hexadecimal digits."""
    digits = _matching(r"(0x)?0*[0-9a-f]{1,8}", name, text, "a 32-bit hexadecimal number")
    return f"{int(digits, 16):08x}"


def parse_average(name: str, text: str | None) -> StatedAverage | None:
    if not text:
        return None
    pattern = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]{1,3})?"
    number = Decimal(_matching(pattern, name, text, "a number"))
    # Codes that drop trailing zeros write a cold start's plaquette as "1".
    last_digit = min(int(number.as_tuple().exponent), -1)
    return StatedAverage(float(number), rounding=10.0**last_digit)


def _matching(pattern: str, name: str, text: str | None, expected: str) -> str:
    if text is None:
        raise Refusal(f"its header has no {name}.")
    if len(text) > 64 or not re.fullmatch(pattern, text, re.IGNORECASE):
        raise Refusal(f"{name} in its header should be {expected}, but is {text[:40]!r}.")
    return text
