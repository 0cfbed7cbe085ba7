"""A job's policy and placement, from text that may name a user's file."""

import inspect
import os
import re
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from canopy.base.errors import CanopyError
from canopy.job.placement import NAMES
from canopy.schedule.coalescing import Coalescing, coalescing_of
from canopy.study.loading import modules
from canopy.study.loading.options import suggestion
from canopy.study.loading.program import Program

_POLICY_FILE = re.compile(r"(.+\.py)(?::(.*))?")


def policy_from(given: Any, program: Program) -> Coalescing:
    """As `Job` reads it, but one of the settings may be `FILE.py` or `FILE.py:FUNCTION`."""
    if not isinstance(given, str | os.PathLike):
        return coalescing_of(given)
    text = os.fsdecode(given)
    whole = _POLICY_FILE.fullmatch(text)  # a file's name may have a comma or a plus
    words = [text] if whole and os.path.isfile(whole[1]) else re.split("[,+]", text)
    files = [found for word in words if (found := _POLICY_FILE.fullmatch(word.strip()))]
    if len(files) > 1:
        raise CanopyError(f"A job has one policy of your own, but {text!r} names {len(files)}.")
    others = [x for x in words if not _POLICY_FILE.fullmatch(x.strip())]
    if paths := [x.strip() for x in others if "=" not in x and {".", os.sep} & set(x)]:
        raise CanopyError(
            f"{paths[0]!r} is no setting of the policy, and does not end in .py.\n"
            "Give a policy of your own as FILE.py or FILE.py:FUNCTION."
        )
    policy = coalescing_of(",".join(others))
    if not files:
        return policy
    path, name = Path(os.path.expanduser(files[0][1])), files[0][2] or "transfers"
    return attrs.evolve(policy, transfers=_function(path, name, program))


def placement_from(given: Any) -> Any:
    """As `Job` takes it. Text may also be a list such as `3,2,1,0`, or name a .npy file."""
    if not isinstance(given, str | os.PathLike):
        return given
    text = os.fsdecode(given).strip()
    if text in NAMES:
        return text
    if text.lower().endswith(".npy"):
        return _array(Path(os.path.expanduser(text)))
    entries = text.removeprefix("[").removesuffix("]").split(",")
    if not all(re.fullmatch(r"\s*-?[0-9]{1,18}\s*", entry) for entry in entries):
        raise CanopyError(
            f"There is no placement {text!r}.{suggestion(text, NAMES)}\n"
            f"Give {', '.join(NAMES)}, a place for each node such as 3,2,1,0, or a .npy file."
        )
    return list(map(int, entries))


def loaded(job: dict[str, Any], program: Program) -> dict[str, Any]:
    """The keywords of a job, with the files that they name read."""
    found = dict(job)
    if "coalescing" in job:
        found["coalescing"] = policy_from(job["coalescing"], program)
    if "placement" in job:
        found["placement"] = placement_from(job["placement"])
    return found


def _function(path: Path, name: str, program: Program) -> Any:
    names = getattr(inspect.unwrap(program.function), "__globals__", {})
    if os.path.realpath(names.get("__file__") or "") != os.path.realpath(path):
        names = vars(modules.load("policy", path))  # the program's own file has run already
    function = names.get(name)
    if not callable(function):
        known = [key for key, value in names.items() if inspect.isfunction(value)]
        raise CanopyError(
            f"{path} has no function {name!r}.{suggestion(name, known)}\n"
            f"Write `def {name}(blocks)` there, or name the policy as {path}:FUNCTION."
        )
    try:
        inspect.signature(function).bind(None)
    except (TypeError, ValueError):
        raise CanopyError(
            f"{name} in {path} cannot be a policy, which takes one argument: `def {name}(blocks)`."
        ) from None
    return function


def _array(path: Path) -> Any:
    try:  # mapped, so that a damaged header cannot ask for more memory than the file has bytes
        return np.array(np.lib.format.open_memmap(path, mode="r"))
    except OSError as error:
        raise CanopyError(f"Cannot read {path}: {error.strerror}.") from None
    except Exception:  # NumPy's parser of headers has many ways to fail
        raise CanopyError(
            f"{path} is not a NumPy file of numbers. Write it with np.save(path, places)."
        ) from None
