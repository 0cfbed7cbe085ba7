"""Find the module of a program, a paper or a policy: an installed one, or a user's file."""

import os
import re
import sys
import types
from pathlib import Path

from _canopy import import_module
from canopy.base.errors import CanopyError
from canopy.base.installed import installed
from canopy.study.loading.options import suggestion

_PREFIX = "_user_program_"  # so that a file such as random.py replaces no module


def load(kind: str, name: str | os.PathLike[str]) -> types.ModuleType:
    if Path(name).suffix == ".py":
        return _from_file(Path(name), kind)
    modules = installed(kind)
    if name not in modules:
        own = [f"{name}.py"] * os.path.isfile(f"{name}.py")
        raise CanopyError(
            f"There is no {kind} {os.fspath(name)!r}.{suggestion(name, [*modules, *own])}\n"
            f"Give the path of a .py file, or one of: {', '.join(modules)}."
        )
    try:
        return import_module(modules[str(name)])
    except ImportError as error:
        raise CanopyError(f"The {kind} {name} cannot be loaded: {error}.") from error


def is_users_file(module_name: str) -> bool:
    return module_name.startswith(_PREFIX)


def _from_file(path: Path, kind: str) -> types.ModuleType:
    """As `python FILE` would run it, but not under the name `__main__`."""
    try:
        code = compile(path.read_bytes(), path.absolute(), "exec", dont_inherit=True)
    except OSError as error:
        raise CanopyError(f"Cannot read {path}: {error.strerror}.") from None
    except SyntaxError as error:
        line = f", line {error.lineno}" if error.lineno else ""
        raise CanopyError(f"{path}{line} is not valid Python: {error.msg}.") from None
    except ValueError as error:
        raise CanopyError(f"{path} is not valid Python: {error}.") from None
    folder = str(path.resolve().parent)
    if folder not in sys.path:
        sys.path.insert(0, folder)
    apart = "policy_" * (kind == "policy")  # from a program whose file has the same name
    module = types.ModuleType(_PREFIX + apart + re.sub(r"\W", "_", path.stem))
    module.__file__ = code.co_filename
    sys.modules[module.__name__] = module  # dataclasses and pickle look their module up there
    exec(code, vars(module))
    return module
