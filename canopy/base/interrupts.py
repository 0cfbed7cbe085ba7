"""Hold Ctrl-C back while a change must happen whole."""

import _signal as signal  # type: ignore[import-not-found]  # `signal` spends 10 µs on enums
from types import FrameType
from typing import Any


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
