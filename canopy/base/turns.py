"""Let threads take turns with a job, so that none sees half of another's change."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from threading import get_ident
from typing import Any, TypeVar

from canopy.base.interrupts import uninterrupted

T = TypeVar("T")

_HEAD_START_SECONDS = 0.001
_SEVERAL = 0  # no thread has this number


class Turns:
    """A lock that a thread may take again, and that a busy thread cannot keep from the others.

    The first thread to use it may put work off, as long as it is the only one. Whoever takes a turn
    then finds that work done.
    """

    __slots__ = ("_lock", "_only", "_readers", "_waiting", "put_off")

    def __init__(self) -> None:
        self._lock, self._waiting = threading.RLock(), 0
        self._readers: list[_Reader] = []
        self._only: int | None = None  # the thread that has taken all turns so far, or `_SEVERAL`
        self.put_off: Callable[[], None] | None = None  # does the work, and resets this

    def take(self, catches_up: bool = True) -> "threading.RLock":
        """For a `with`. It is the bare lock, as Ctrl-C can stop an `__exit__` that is Python's.

        Unless it `catches_up`, what has been put off stays so.
        """
        is_due = catches_up and self.put_off is not None
        if self._only == get_ident() and not is_due and not self._waiting:
            return self._lock
        if self._waiting > 0:  # else the thread that has just let go would be first again
            time.sleep(_HEAD_START_SECONDS)
        try:
            self._waiting += 1
            with self._lock:
                self._only = get_ident() if self._only in (None, get_ident()) else _SEVERAL
                if catches_up and self.put_off is not None:
                    self.put_off()
                return self._lock
        finally:
            self._waiting -= 1

    def is_alone(self) -> bool:
        """In a turn. Another thread might be between `take` and its `with`, and miss new work."""
        return self._only == get_ident()

    def in_one_turn(self, items: Iterator[T]) -> Iterator[T]:
        """The `items` as if no other thread had a turn between them, though none has to wait."""
        reader = _Reader(items)
        self._readers.append(reader)
        try:
            while True:
                with self.take():
                    reader.thread = get_ident()
                    try:
                        item = reader.next()
                    except StopIteration:
                        return
                yield item
        finally:
            self._readers.remove(reader)

    def before_change(self) -> None:
        """Call it in a turn. What other threads are still to get from `in_one_turn` is copied."""
        for reader in self._readers.copy():
            if reader.thread not in (None, get_ident()):
                reader.copy_the_rest()


class _Reader:
    """An iteration that is under way, and the thread whose changes alone it may see."""

    def __init__(self, items: Iterator[Any]) -> None:
        self._items, self._copies = items, deque[Any]()
        self._failure: Exception | None = None
        self.thread: int | None = None

    def next(self) -> Any:
        if self._failure is not None:
            raise self._failure
        return self._copies.popleft() if self._copies else next(self._items)

    def copy_the_rest(self) -> None:
        with uninterrupted():  # an iterator that Ctrl-C had stopped would seem to have ended
            try:
                self._copies.extend(self._items)
            except Exception as error:  # such as a lack of memory, which is the reader's to hear
                self._failure = error
                self._copies.clear()
