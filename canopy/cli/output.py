"""What goes to standard output, and what to standard error."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from canopy.base import launcher
from canopy.base.errors import CanopyError
from canopy.base.text import Table, printable
from canopy.study.plots.display import Shown

_MOST_ITEMS = 256


def show(found: Shown, as_json: bool) -> None:
    if as_json:
        print_json(found.to_dict())
    else:
        print_text(repr(found))


def print_json(data: Any) -> None:
    print_text(json.dumps(data, indent=2, allow_nan=False))


def print_text(text: str) -> None:
    """A terminal that has no µ gets an escape for it, and not an error after all the work."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if launcher.speaks():
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def notice(text: str) -> None:
    launcher.notice(printable(text))


def result_table(result: Mapping[Any, Any]) -> list[Table]:
    rows = [[str(key), _brief(value)] for key, value in result.items() if value is not None]
    return [Table(rows, header=False, left=(0, 1))] if rows else []


@contextlib.contextmanager
def prints_to_stderr(wanted: bool) -> Iterator[None]:
    """Keep standard output clear, also of what C libraries and child processes print."""
    if not wanted:
        yield
        return
    if sys.stdout is None:
        raise CanopyError("Cannot write to standard output: it is not open.")
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def _brief(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.size > _MOST_ITEMS:
        return f"an array of shape {value.shape}, which --json gives in full"
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float | complex):
        return f"{value:.10g}"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {_brief(item)}" for key, item in value.items()) + "}"
    if isinstance(value, tuple | list):
        if len(value) > _MOST_ITEMS:
            return f"{len(value):,} values, which --json gives in full"
        return "[" + ", ".join(map(_brief, value)) + "]"
    return str(value)
