"""The progress bar of a solver."""

import contextlib
import contextvars
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

from canopy.base.progress import progress
from canopy.solvers.control import Monitor, Stop

DELAY_SECONDS = 0.25  # a quicker solve shows no bar, or a run of them would flicker

_is_solving = contextvars.ContextVar("is_solving", default=False)


@contextlib.contextmanager
def monitoring(name: str, stop: Stop, monitor: Monitor | None) -> Iterator[Monitor]:
    """Gives the user's `monitor`, or else one that shows a bar, unless another solver called."""
    is_nested, token = _is_solving.get(), _is_solving.set(True)
    try:
        with contextlib.ExitStack() as stack:
            if monitor is None:
                monitor = _ignore if is_nested else _Bar(name, stop, stack).show
            yield monitor
    finally:
        _is_solving.reset(token)


def _ignore(iterations: int, residual: Any) -> None:
    pass


class _Bar:
    """It opens late, takes the residual to fall geometrically, and never goes back."""

    def __init__(self, name: str, stop: Stop, stack: contextlib.ExitStack) -> None:
        self._name, self._stop, self._stack = name, stop, stack
        self._due, self._fraction = time.perf_counter() + DELAY_SECONDS, 0.0
        self._advance: Callable[[float], None] | None = None

    def show(self, iterations: int, residual: Any) -> None:
        if (now := time.perf_counter()) < self._due or not iterations:
            return
        tolerance, most = self._stop
        self._due, self._fraction = now + DELAY_SECONDS / 4, max(self._fraction, iterations / most)
        if tolerance is not None and tolerance < 1 and residual > 0:
            self._fraction = max(self._fraction, math.log(residual, tolerance))
        self._advance = self._advance or self._stack.enter_context(progress(self._name))
        self._advance(min(self._fraction, 1.0))
