"""A progress bar for programs."""

import contextlib
import contextvars
import sys
from collections.abc import Callable, Iterator
from typing import Any, TextIO

from canopy.base.launcher import speaks

_display: contextvars.ContextVar[Any] = contextvars.ContextVar("display", default=None)


@contextlib.contextmanager
def progress(description: str) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the fraction done. The bar shows only on a terminal."""
    if _display.get() is None and not (speaks() and _is_terminal(sys.stderr)):
        yield lambda fraction: None
        return
    with _shared_display() as display:
        bar = display.add_task(description, total=1.0)
        try:
            yield lambda fraction: display.update(bar, completed=fraction)
        finally:
            display.remove_task(bar)


@contextlib.contextmanager
def _shared_display() -> Iterator[Any]:
    """A terminal has room for one live display, so nested bars share it."""
    if _display.get() is not None:
        yield _display.get()
        return
    from rich import console, progress

    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=_is_terminal(sys.stdout),  # prints go above the bar, or on into their pipe
    )
    token = _display.set(display)
    try:
        with display:
            yield display
    finally:
        _display.reset(token)


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()
