"""Turn command-line text into a value of an annotated type."""

import enum
import os
import re
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from canopy.base.hardware import whole_numbers


class Reader(NamedTuple):
    """How text becomes a value of one type, and how help and errors describe that type."""

    placeholder: str  # stands for the value in a help text
    expected: str  # completes "expected ..." in an error
    convert: Callable[[str], Any]  # raises ValueError

    def read(self, text: str) -> Any:
        try:
            return self.convert(text)
        except ValueError:
            raise ValueError(f"expected {self.expected}, not {text!r}") from None


def reader_for(annotation: Any) -> Reader | None:
    """None if text cannot stand for a value of this type."""
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin is typing.Literal:
        return choice({str(value): value for value in arguments})
    if origin in (typing.Union, types.UnionType):
        return _first_of([reader for reader in map(reader_for, arguments) if reader is not None])
    if origin in (tuple, list, Sequence):
        is_fixed = origin is tuple and arguments and arguments[-1] is not ...
        items = {reader_for(item) for item in arguments if item is not ...} or {GUESS}
        item = items.pop() if len(items) == 1 else GUESS
        container = list if origin is list else tuple
        return item and sequence_of(item, container, len(arguments) if is_fixed else None)
    if isinstance(origin, enum.EnumType):
        members: Mapping[str, enum.Enum] = origin.__members__
        return choice({name.lower(): member for name, member in members.items()})
    return _SIMPLE.get(origin) if isinstance(origin, type) else None


def reader_like(default: Any) -> Reader | None:
    """For a parameter with no annotation."""
    if default is None:
        return GUESS
    if isinstance(default, tuple | list):
        kinds = {type(item) for item in default}
        item = reader_for(kinds.pop()) if len(kinds) == 1 else GUESS
        return item and sequence_of(item, list if isinstance(default, list) else tuple)
    return reader_for(Path if isinstance(default, Path) else type(default))


def sequence_of(item: Reader, container: type = tuple, length: int | None = None) -> Reader:
    def convert(text: str) -> Any:
        if item is INT:
            values = whole_numbers(text)
        else:
            values = [item.convert(piece.strip()) for piece in text.split(",")]
        if length not in (None, len(values)):
            raise ValueError(text)
        return container(values)

    count = "" if length is None else f"{length} "
    if item is INT:
        example = ["8"] * (length or 4)
        expected = f"{count}whole numbers, such as {'x'.join(example)} or {','.join(example)}"
        return Reader("NxN...", expected, convert)
    expected = f"{count}values with commas between them, each {item.expected}"
    return Reader(f"{item.placeholder},...", expected, convert)


def as_typed(value: Any) -> str:
    """A value as one would type it."""
    if isinstance(value, tuple | list):
        is_shape = all(type(item) is int and item > 0 for item in value)
        return ("x" if is_shape else ",").join(map(as_typed, value))
    if isinstance(value, enum.Enum):
        return value.name.lower()
    if isinstance(value, float):
        exact = next((x for n in range(6, 18) if float(x := f"{value:.{n}g}") == value), "nan")
        return re.sub(r"e\+?(-?)0*", r"e\1", exact)
    return str(value).lower() if isinstance(value, bool) else str(value)


def choice(values: dict[str, Any]) -> Reader:
    def convert(text: str) -> Any:
        if text not in values:
            raise ValueError(text)
        return values[text]

    return Reader("|".join(values), " or ".join(values), convert)


def _first_of(readers: list[Reader]) -> Reader | None:
    if len(readers) <= 1:
        return readers[0] if readers else None
    readers = sorted(readers, key=lambda reader: reader in (TEXT, PATH))  # these take anything
    return Reader(
        "|".join(reader.placeholder for reader in readers),
        ", or ".join(reader.expected for reader in readers),
        lambda text: _first_success(text, [reader.convert for reader in readers]),
    )


def _first_success(text: str, converters: Sequence[Callable[[str], Any]]) -> Any:
    for convert in converters:
        try:
            return convert(text)
        except ValueError:
            continue
    raise ValueError(text)


def _path(text: str) -> Path:
    if not text or "\0" in text:
        raise ValueError(text)
    return Path(os.path.expanduser(text))


INT = Reader("N", "a whole number", int)
TEXT = Reader("TEXT", "text", str)
PATH = Reader("FILE", "a path", _path)
FLAG = choice({"true": True, "false": False})
GUESS = Reader("VALUE", "a number or text", lambda text: _first_success(text, (int, float, str)))

_SIMPLE: dict[type, Reader] = {
    bool: FLAG,
    int: INT,
    float: Reader("X", "a number", float),
    complex: Reader("Z", "a complex number, such as 1+2j", complex),
    str: TEXT,
    Path: PATH,
    os.PathLike: PATH,
}
