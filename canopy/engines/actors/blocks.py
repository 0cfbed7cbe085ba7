"""What a node on the actors hands over at the end of a round."""

import sys
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from canopy.lattice.view import View
from canopy.task.demands import Line
from canopy.task.python_executor import Change

NO_LINE: Line = "", 0

_RUNTIME = str(Path(__file__).parents[2] / "_")[:-1]


@attrs.define(eq=False)
class RemoteRead:
    """One read of another node's value, by the site with this index. Its owner fills in `value`."""

    owner: int
    view: View
    coords: tuple[int, ...]
    sends_address: bool
    site: int = 0
    line: Line = NO_LINE
    value: Any = None


class RemoteWrite(NamedTuple):
    """One write or add to another node's value."""

    owner: int
    change: Change
    sends_address: bool
    line: Line = NO_LINE

    @property
    def view(self) -> View:
        return self.change.view

    @property
    def site(self) -> int:
        return self.change.source

    @property
    def coords(self) -> tuple[int, ...]:
        return self.change.target


class Work(NamedTuple):
    """What a node did in a round before it sent anything."""

    flops: float
    memory_bytes: float
    resumed: int


def calling_line() -> Line:
    """That of the task which has called into the runtime."""
    frame: Any = sys._getframe(1)  # noqa: SLF001
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_RUNTIME):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno or 0
