"""Caches that stay small in a program that makes ever new tasks, sets or maps.

A full one drops an entry at random. If it dropped the oldest, a loop over one more than it holds
would miss every time.
"""

import random
import weakref
from typing import Any, Generic, NamedTuple, TypeVar

K = TypeVar("K")
V = TypeVar("V")

MAX_KEPT = 512

_chance = random.Random(0)  # not the user's generator


def victim(count: int) -> int:
    """Which of so many entries to drop."""
    return _chance.randrange(count)


def remember(cache: dict[K, V], key: K, value: V) -> V:
    """Store `value`, and drop another entry if there are too many."""
    if len(cache) >= MAX_KEPT and key not in cache:
        del cache[list(cache)[victim(len(cache))]]
    cache[key] = value
    return value


class _Item(NamedTuple):
    value: Any
    nbytes: int
    watchers: list["weakref.ref[Any]"]


class Budgeted(Generic[V]):
    """Values that take at most `budget` bytes together, unless there are only `fewest` of them.

    A key is a tuple. A value goes as soon as any weak reference in its key dies.
    """

    def __init__(self, budget: int, fewest: int) -> None:
        self._budget, self._fewest = budget, fewest
        self._items: dict[tuple[Any, ...], _Item] = {}
        self._nbytes = 0

    def get(self, key: tuple[Any, ...]) -> V | None:
        item = self._items.get(key)
        return None if item is None else item.value

    def put(self, key: tuple[Any, ...], value: V, nbytes: int) -> None:
        self.drop(key)
        while self._nbytes + nbytes > self._budget and len(self._items) >= self._fewest:
            keys = list(self._items.copy())  # a collection may drop some at any time
            self.drop(keys[victim(len(keys))])
        owner = weakref.ref(self)  # with no cycle, all is freed as soon as its owner is

        def on_death(_: object) -> None:
            if (cache := owner()) is not None:
                cache.drop(key)

        watchers = [weakref.ref(x(), on_death) for x in key if isinstance(x, weakref.ref)]
        self._items[key] = _Item(value, nbytes, watchers)
        self._nbytes += nbytes

    def drop(self, key: tuple[Any, ...]) -> None:
        if (item := self._items.pop(key, None)) is not None:
            self._nbytes -= item.nbytes
