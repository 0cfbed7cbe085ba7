"""The signals that stop a trace. They are not Exceptions, so a task's `except` lets them by."""

import inspect
import linecache
import sys
import traceback
from collections.abc import Hashable
from pathlib import Path
from types import CodeType, FrameType
from typing import Any


class Namespace(dict[str, Any]):
    """The globals of a function under trace. They mark its frames as the user's."""

    signals: list["Signal"]


class Signal(BaseException):
    """Stops a trace."""

    def __init__(self) -> None:
        frame = user_frame()
        if frame is not None:
            namespace: Any = frame.f_globals
            namespace.signals.append(self)  # it counts even if a bare `except:` swallows it


class Untraceable(Signal):
    """The task does something that a graph cannot hold."""

    def __init__(self, what: str, remedy: str = "", place: str | None = None) -> None:
        super().__init__()
        self.reason = describe(what, remedy, place or place_of(user_frame()))


class CannotMerge(Signal):
    """The arms of this `if` must be traced as separate paths."""

    def __init__(self, branch: Hashable) -> None:
        super().__init__()
        self.branch = branch


def user_frame() -> FrameType | None:
    frame = inspect.currentframe()
    while frame is not None and not isinstance(frame.f_globals, Namespace):
        frame = frame.f_back
    return frame


def is_called_by_task() -> bool:
    """Whether the function that asks was called from a line of the user's."""
    return isinstance(sys._getframe(2).f_globals, Namespace)  # noqa: SLF001


def place_of(frame: FrameType | None) -> str:
    return "" if frame is None else place(frame.f_code, frame.f_lineno)


def place(code: CodeType, line: int) -> str:
    text = linecache.getline(code.co_filename, line).strip()
    return f"{Path(code.co_filename).name}, line {line}" + (f": {text}" if text else "")


def raised_when_traced(error: Exception) -> tuple[str, str]:
    """What the task did, and where."""
    frames = traceback.walk_tb(error.__traceback__)
    own = [(frame.f_code, line) for frame, line in frames if isinstance(frame.f_globals, Namespace)]
    message = str(error).partition("\n")[0].rstrip(".")
    what = f"raised {type(error).__name__} when it was traced: {message}"
    return what, place(*own[-1]) if own else ""


def describe(what: str, remedy: str, where: str) -> str:
    return f"it {what}" + (f" ({where})." if where else ".") + (f" {remedy}" if remedy else "")
