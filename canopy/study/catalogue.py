"""The preset machines, and where each of a machine's numbers comes from."""

from typing import Any

import attrs

from canopy.base.hardware import Machine
from canopy.base.text import Table, counted
from canopy.study.loading.plain import plain
from canopy.study.loading.program import MachineLike
from canopy.study.loading.readers import as_typed
from canopy.study.plots.display import Shown


def machines(machine: MachineLike | None = None) -> Shown:
    """The list of presets; or one machine's parameters, each with its origin."""
    if machine is None:
        return Presets([Machine.load(name) for name in Machine.presets()])
    return DataSheet(machine if isinstance(machine, Machine) else Machine.load(machine))


@attrs.frozen(repr=False)
class Presets(Shown):
    """The built-in machines, one to a row."""

    machines: list[Machine]

    def to_dict(self) -> dict[str, Any]:
        return {"machines": [_heading(machine) for machine in self.machines]}

    def _parts(self) -> list[str | Table]:
        rows = [[x.name, f"{x.max_nodes:,}", x.description] for x in self.machines]
        return [Table([["machine", "nodes", "description"], *rows], left=(0, 2))]


@attrs.frozen(repr=False)
class DataSheet(Shown):
    """One machine's parameters, each with its unit and its origin."""

    machine: Machine

    def to_dict(self) -> dict[str, Any]:
        parameters = [plain(parameter._asdict()) for parameter in self.machine.parameters()]
        return _heading(self.machine) | {"parameters": parameters}

    def _parts(self) -> list[str | Table]:
        machine = self.machine
        title = f"{machine.name}, {counted(machine.max_nodes, 'node')}\n{machine.description}"
        rows = [
            [key, f"{as_typed(value)} {unit}".strip(), origin, note]
            for key, value, unit, origin, note in machine.parameters()
        ]
        return [title.strip(), Table([["key", "value", "origin", "note"], *rows], left=(0, 2, 3))]


def _heading(machine: Machine) -> dict[str, Any]:
    return {"name": machine.name, "nodes": machine.max_nodes, "description": machine.description}
