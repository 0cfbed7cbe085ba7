"""The options of a program or a paper: the parameters of its function, after the first."""

import difflib
import enum
import inspect
import types
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from canopy.base.errors import CanopyError
from canopy.study.loading.readers import GUESS, Reader, reader_for, reader_like

REQUIRED = inspect.Parameter.empty


class Option(NamedTuple):
    """A parameter of a program that its user may set."""

    name: str
    default: Any  # or REQUIRED
    reader: Reader | None  # None if it can be given only from Python


def options_of(function: Callable[..., Any]) -> dict[str, Option]:
    namespace = getattr(inspect.unwrap(getattr(function, "func", function)), "__globals__", {})
    return {
        parameter.name: Option(parameter.name, parameter.default, _reader(parameter, namespace))
        for parameter in list(inspect.signature(function).parameters.values())[1:]
        if parameter.kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    }


def checked(owner: str, options: Mapping[str, Option], given: Any) -> dict[str, Any]:
    """The values in `given`, with text read and numbers checked as on the command line."""
    if not isinstance(given, Mapping | None):
        raise CanopyError(f'options is a dict, such as {{"size": 64}}, not {given!r}.')
    values = dict(given or {})
    for name, value in values.items():
        if name not in options:
            known = f"It has: {', '.join(options)}." if options else "It has none."
            raise CanopyError(f"{owner} has no option {name!r}.{suggestion(name, options)} {known}")
        reader = options[name].reader
        if reader is not None and reader is not GUESS:
            try:
                if isinstance(value, str):
                    values[name] = reader.read(value)
                elif text := _numbers_as_text(value):
                    reader.read(text)
            except ValueError as error:
                raise CanopyError(f"The option {name} of {owner}: {error}.") from None
    for name, default, _ in options.values():
        if default is REQUIRED and name not in values:
            raise CanopyError(f"{owner} needs a value for its option {name}.")
    return values


def suggestion(word: object, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(str(word), list(known), n=1, cutoff=0.7)
    return f" Did you mean {close[0]}?" if close else ""


def _numbers_as_text(value: Any) -> str | None:
    items = value if isinstance(value, tuple | list) else [value]
    kinds = int | float | np.integer | np.floating
    if all(isinstance(item, kinds) and not isinstance(item, enum.Enum) for item in items):
        return ",".join(str(item).lower() for item in items)
    return None


def _reader(parameter: inspect.Parameter, namespace: dict[str, Any]) -> Reader | None:
    annotation = _resolved(parameter.annotation, namespace)
    if annotation is not Any:
        return reader_for(annotation)
    return reader_like(None if parameter.default is REQUIRED else parameter.default)


def _resolved(annotation: Any, namespace: dict[str, Any]) -> Any:
    """One at a time, so that a name imported only for type checkers spoils no other option."""
    if annotation is inspect.Parameter.empty:
        return Any
    holder = types.SimpleNamespace(__annotations__={"value": annotation})
    try:
        return typing.get_type_hints(holder, _USUAL_NAMES | namespace)["value"]
    except (NameError, AttributeError, SyntaxError, TypeError):
        return Any


_USUAL_NAMES = {"Path": Path, "Literal": typing.Literal, "Sequence": Sequence}
