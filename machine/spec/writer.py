"""Make a machine from a list of parameters, and write a machine as a file."""

import json
import re
from collections.abc import Iterable

from ..errors import CanopyError
from .machine import Machine
from .parameter import Parameter


def assembled(name: str, description: str, parameters: Iterable[Parameter]) -> Machine:
    """The parameters are checked like a file's, and their units are filled in."""
    from .reader import structure  # cattrs is slow to import
    from .settings import overridden

    return Machine(name, description, *structure(overridden(parameters, {}), name))


def as_toml(machine: Machine) -> str:
    """A file that loads as this machine. It gives no name, and so is called after itself."""
    from .reader import VERSION

    tables: dict[str, list[str]] = {}
    for key, value, _, origin, note in machine.parameters():
        *path, name = map(_key, key.split("."))
        entry = f"value = {_literal(value)}, origin = {_literal(origin)}, note = {_literal(note)}"
        tables.setdefault(".".join(path), []).append(f"{name} = {{ {entry} }}\n")
    heading = f"version = {VERSION}\ndescription = {_literal(machine.description)}\n"
    return heading + "".join(f"\n[{table}]\n{''.join(lines)}" for table, lines in tables.items())


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _literal(name)


def _literal(value: object) -> str:
    if isinstance(value, float):
        short = f"{value:g}"
        return short if float(short) == value else repr(value)
    text = json.dumps(value, ensure_ascii=False)
    if re.search(r"[\ud800-\udfff]", text):
        raise CanopyError(f"A machine file cannot hold {value!r}, which is not valid Unicode.")
    return text.replace("\x7f", r"\u007f")  # the one control character that JSON leaves bare
