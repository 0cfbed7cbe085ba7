"""Make a machine from a list of parameters, and write a machine as a file."""

import json
from collections.abc import Iterable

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
        table, _, name = key.rpartition(".")
        entry = f"value = {_literal(value)}, origin = {_literal(origin)}, note = {_literal(note)}"
        tables.setdefault(table, []).append(f"{name} = {{ {entry} }}\n")
    heading = f"version = {VERSION}\ndescription = {_literal(machine.description)}\n"
    return heading + "".join(f"\n[{table}]\n{''.join(lines)}" for table, lines in tables.items())


def _literal(value: object) -> str:
    if isinstance(value, float):
        short = f"{value:g}"
        return short if float(short) == value else repr(value)
    return json.dumps(value, ensure_ascii=False)
