"""Import the packages `machine` and `programs` so that a user's file may have either name.

Their modules really are `_canopy.machine.*` and `_canopy.programs.*`. The runtime imports only
those, and so never runs a user's `machine.py`, nor takes its place. Where the short names do lead
to Canopy's folders, they are aliases of the same modules.
"""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

ROOT = Path(__file__).parents[1]  # the distribution's packages lie side by side
PACKAGES = ("machine", "programs")


def import_module(name: str) -> ModuleType:
    """As `importlib.import_module`, but the names of `PACKAGES` mean Canopy's own.

    They do so within the module too while it loads, so that a program can have the plain imports
    that a user's copy of it needs.
    """
    package = name.partition(".")[0]
    if package not in PACKAGES:
        return importlib.import_module(name)
    before = _take_out(package)
    try:
        sys.modules[package] = importlib.import_module(f"{__name__}.{package}")
        return importlib.import_module(f"{__name__}.{name}")
    finally:
        _take_out(package)
        sys.modules.update(before)


def _take_out(package: str) -> dict[str, ModuleType]:
    return {x: sys.modules.pop(x) for x in list(sys.modules) if x.partition(".")[0] == package}


class _Alias(SourceFileLoader):
    """Loads `machine.spec` as the very module `_canopy.machine.spec`, and so on."""

    @classmethod
    def find_spec(cls, name: str, path: Any, target: object = None) -> ModuleSpec | None:
        package = name.partition(".")[0]
        if package in PACKAGES and any(Path(x).is_relative_to(ROOT / package) for x in path or ()):
            real = importlib.util.find_spec(f"{__name__}.{name}")
            if real is not None and real.origin is not None:
                return importlib.util.spec_from_loader(name, cls(name, real.origin))
        return None

    def exec_module(self, module: ModuleType) -> None:
        del sys.modules[module.__name__]  # a package that imports from itself must not find this
        sys.modules[module.__name__] = importlib.import_module(f"{__name__}.{module.__name__}")


__path__.append(str(ROOT))
sys.meta_path.insert(0, _Alias)
