"""The signals that stop a trace. They are not Exceptions, so a task's `except` lets them by."""

import inspect
import linecache
import sys
import traceback
from collections.abc import Hashable
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from canopy.task.demands import Line as Line
from canopy.task.sweep import Task, body_of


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

    def __init__(self, what: str, remedy: str, place: str | None = None) -> None:
        self.what, self.remedy, self.place = what, remedy, place or place_of(user_frame())
        super().__init__()  # last, so that a RecursionError leaves none half made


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


def user_line() -> Line:
    frame = user_frame()
    return ("", 0) if frame is None else (frame.f_code.co_filename, frame.f_lineno)


def is_called_by_task() -> bool:
    """Whether the function that asks was called from a line of the user's."""
    return isinstance(sys._getframe(2).f_globals, Namespace)  # noqa: SLF001


def place_of(frame: FrameType | None) -> str:
    return "" if frame is None else place(frame.f_code, frame.f_lineno)


def place(code: CodeType, line: int) -> str:
    return place_in(code.co_filename, line)


def place_in(file: str, line: int) -> str:
    text = linecache.getline(file, line).strip()
    return f"{Path(file).name}, line {line}" + (f": {text}" if text else "")


def definition_of(task: Task) -> str:
    """The place of its `def`, for what no one line of it has done."""
    code = getattr(body_of(task), "__code__", None)
    if code is None:
        return ""
    lines = enumerate(linecache.getlines(code.co_filename), 1)
    heads = (n for n, text in lines if n >= code.co_firstlineno and f"def {code.co_name}" in text)
    return place(code, next(heads, code.co_firstlineno))


def raised_in(task: Task, error: BaseException) -> str:
    """The last line of the real task's file that the error came through."""
    file = getattr(getattr(body_of(task), "__code__", None), "co_filename", "")
    frames = traceback.walk_tb((error.__cause__ or error).__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == file]
    return place_in(file, lines[-1]) if lines else definition_of(task)


def raised_when_traced(error: Exception) -> tuple[str, str]:
    """What the task did, and where."""
    frames = traceback.walk_tb(error.__traceback__)
    own = [(frame.f_code, line) for frame, line in frames if isinstance(frame.f_globals, Namespace)]
    message = str(error).partition("\n")[0].rstrip(".")
    what = f"raised {type(error).__name__} when it was traced: {message}"
    return what, place(*own[-1]) if own else ""


def describe(what: str, remedy: str, where: str) -> str:
    return f"it {what}" + (f" ({where})." if where else ".") + (f" {remedy}" if remedy else "")
