"""The installed programs and papers, found without importing any of them."""

import re
from collections.abc import Iterator
from pathlib import Path

from _canopy import ROOT

DISTRIBUTION = "canopy-lattice"
FUNCTIONS = {"program": "main", "paper": "reproduce"}


def installed(kind: str) -> dict[str, str]:
    """The module of each "program" or "paper", by name.

    Any package may name modules in the entry-point group `canopy.programs` or `canopy.papers`.
    A module that lies beside those of this distribution needs no entry point of its own.
    """
    from importlib.metadata import distributions, entry_points

    group = f"canopy.{kind}s"
    packages = {
        point.module.rpartition(".")[0]
        for own in distributions(name=DISTRIBUTION)
        for point in own.entry_points.select(group=group)
    }
    modules = {
        name.replace("_", "-"): f"{package}.{name}"
        for package in packages
        for name in _defining(FUNCTIONS[kind], ROOT.joinpath(*package.split(".")))
    }
    modules |= {point.name: point.module for point in entry_points(group=group)}
    return dict(sorted(modules.items()))


def _defining(function: str, folder: Path) -> Iterator[str]:
    """The public modules and packages in `folder` whose source defines `function`."""
    definition = re.compile(rf"^(async )?def {function}\(".encode(), re.MULTILINE)
    sources = {path.stem: path for path in folder.glob("*.py")}
    sources |= {path.parent.name: path for path in folder.glob("*/__init__.py")}
    for name, path in sources.items():
        if name.isidentifier() and name[0] != "_" and definition.search(path.read_bytes()):
            yield name
