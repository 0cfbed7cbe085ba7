"""Overrides by dotted key. They rebuild a file's tables, so that they are checked like a file."""

import contextlib
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..errors import CanopyError
from .parameter import Parameter
from .reader import HEADING_KEYS, Table
from .values import whole_numbers

# What a machine loses when it is set to switch circuits, which have no use for it.
_OF_PACKETS = "transfers.reads", "transfers.protocol.", "host.protocol."

_KNOWN_ERROR = "accuracy.known_error"
_CHANGED = " Settings have since changed the machine, so its error may differ."


def overridden(parameters: Iterable[Parameter], settings: Mapping[str, object]) -> Table:
    """The tables of a file that holds `parameters`, with `settings` in their place."""
    entries = {
        key: {"value": _as_toml(value), "origin": origin, "note": note}
        for key, value, _, origin, note in parameters
    }
    before = {key: entry["value"] for key, entry in entries.items()}
    for key, value in settings.items():
        _check_key(key, entries)
        value = _from_text(value) if isinstance(value, str) else _as_toml(value)
        entries[key] = {"value": value, "origin": "assumed", "note": "overridden by a setting"}

    if "transfers.switching" in settings and entries["transfers.switching"]["value"] == "circuit":
        entries = {
            k: x for k, x in entries.items() if k in settings or not k.startswith(_OF_PACKETS)
        }

    is_changed = before != {key: entry["value"] for key, entry in entries.items()}
    if is_changed and _KNOWN_ERROR in before and _KNOWN_ERROR not in settings:
        known = entries[_KNOWN_ERROR]
        known["value"] = known["value"].removesuffix(_CHANGED) + _CHANGED

    tables: Table = {}
    for key, entry in entries.items():
        *path, name = key.split(".")
        table = tables
        for part in path:
            table = table.setdefault(part, {})
        table[name] = entry
    return tables


def _check_key(key: object, existing: Iterable[str]) -> None:
    if not isinstance(key, str) or not all(key.split(".")) or key.split(".")[0] in HEADING_KEYS:
        raise CanopyError(f"{key!r} cannot be set. Give a dotted key, such as node.flop_rate.")
    for other in existing:
        if other.startswith(f"{key}."):
            raise CanopyError(f"{key} is a table. Set one of its keys, such as {other}.")
        if key.startswith(f"{other}."):
            raise CanopyError(f"{key} cannot be set, as {other} is a value and not a table.")


def _as_toml(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return [_as_toml(item) for item in value] if isinstance(value, tuple | list) else value


def _from_text(text: str) -> object:
    """Read command-line text: a TOML value, a number, a shape such as 4x4x2, or a bare word."""
    text = text.strip()
    with contextlib.suppress(ValueError):
        if len(shape := whole_numbers(text)) > 1:
            return shape
    for literal in text, *[f"[{text}]"] * ("," in text):
        with contextlib.suppress(ValueError, RecursionError):
            return tomllib.loads(f"value = {literal}")["value"]
    with contextlib.suppress(ValueError):
        return float(text)
    return text
