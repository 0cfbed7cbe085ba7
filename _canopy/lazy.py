"""A module's names, each imported when it is first used."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any


def on_first_use(
    namespace: dict[str, Any], package: str, contents: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__` for the module whose globals are `namespace`.

    `contents` has the names that each module of `package` defines. Under "" are whole modules.
    """
    homes = {name: module for module, names in contents.items() for name in names.split()}

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        home = importlib.import_module(f"{package}.{homes[name] or name}")
        namespace[name] = getattr(home, name) if homes[name] else home
        return namespace[name]

    return find, lambda: sorted({*namespace, *homes})
