"""Hold Ctrl-C back while a change must happen whole, and see that it is never lost."""

import _signal as signal  # type: ignore[import-not-found]  # `signal` spends 10 µs on enums
import _thread
import contextlib
import sys
import time
from types import FrameType
from typing import Any

_PATIENCE_SECONDS = 0.05  # with the finalizers that follow an interrupted one


class uninterrupted:
    """A context in which SIGINT is noted, and delivered on leaving."""

    __slots__ = ("_handler", "_interrupted")

    def __enter__(self) -> None:
        self._interrupted = False
        self._handler: Any = signal.getsignal(signal.SIGINT)
        if not callable(self._handler):
            self._handler = None
            return
        try:
            signal.signal(signal.SIGINT, self._note)
        except ValueError:  # not the main thread, which alone gets signals
            self._handler = None

    def __exit__(self, *exception: object) -> None:
        if self._handler is not None:
            signal.signal(signal.SIGINT, self._handler)
            if self._interrupted:
                signal.raise_signal(signal.SIGINT)

    def _note(self, number: int, frame: FrameType | None) -> None:
        self._interrupted = True


def watch() -> None:
    """Deliver again a Ctrl-C that lands in a finalizer, where Python would print and drop it.

    Dropping a field or a job runs many: each weak dictionary that knew it has a callback.
    """
    show = sys.unraisablehook

    def on_unraisable(unraisable: Any) -> Any:
        caller = sys._getframe().f_back  # noqa: SLF001  it is documented
        if caller is not None and isinstance(unraisable.exc_value, KeyboardInterrupt):
            with contextlib.suppress(ValueError):  # not the main thread
                return _Postponed(caller).send()
        return show(unraisable)

    sys.unraisablehook = on_unraisable


class _Postponed:
    """A handler that keeps SIGINT pending until `caller`, which set off finalizers, runs again."""

    def __init__(self, caller: FrameType) -> None:
        self._caller, self._place = caller, caller.f_lasti
        self._deadline = time.monotonic() + _PATIENCE_SECONDS
        self._handler: Any = signal.getsignal(signal.SIGINT)

    def send(self) -> object:
        if not callable(self._handler):
            raise ValueError("No SIGINT can have raised it.")
        signal.signal(signal.SIGINT, self)
        return _Pending()

    def __call__(self, number: int, frame: FrameType | None) -> object:
        is_held_up = frame is not self._caller and self._caller.f_lasti == self._place
        if is_held_up and time.monotonic() < self._deadline:
            return _Pending()
        signal.signal(signal.SIGINT, self._handler)
        return self._handler(number, frame)


class _Pending:
    """Sends SIGINT when it is dropped: so after the function that returns it, and not inside."""

    __del__ = staticmethod(_thread.interrupt_main)
