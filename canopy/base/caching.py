"""Caches that stay small in a program that makes ever new tasks, sets or maps."""

from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")

MAX_KEPT = 512


def remember(cache: dict[K, V], key: K, value: V) -> V:
    """Store `value`, and drop the oldest entry if there are too many."""
    cache[key] = value
    if len(cache) > MAX_KEPT:
        del cache[next(iter(cache))]
    return value
