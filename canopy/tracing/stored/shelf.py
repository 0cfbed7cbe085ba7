"""The places on disk where a sweep's trace may lie."""

import contextlib
import hashlib
import inspect
import random
from typing import Any

import attrs
import numpy as np

from canopy.base import disk_cache
from canopy.lattice.handles import Field
from canopy.task.sweep import Sweep, body_of
from canopy.tracing.capture import handles
from canopy.tracing.guards import Guard, Script
from canopy.tracing.history import History
from canopy.tracing.stored import packing
from canopy.tracing.stored.descriptions import Describer
from canopy.tracing.trace import Trace

PLACES = 32  # for the variants of one task, on one grid and with arguments of the same kinds
MOST_BYTES = 1 << 20  # of one


def label_of(sweep: Sweep) -> str | None:
    """Names a shelf. It has all that a trace depends on but its guard does not tell, and some more.

    None if the task's traces cannot be stored.
    """
    with contextlib.suppress(Exception):
        describe, given = Describer(sweep.grid), (*enumerate(sweep.args), *sweep.kwargs.items())
        task = describe(body_of(sweep.task).__code__), [(key, _kind(x)) for key, x in given]
        setting = describe.swept, sweep.reduce, sweep.sites.domain.scope.predict, np.geterr()
        if software := disk_cache.software():
            text = repr((software, task, setting, sorted(handles.patched())))
            return f"trace {hashlib.sha256(text.encode()).hexdigest()}"
    return None


def _kind(value: Any) -> Any:
    """Enough of an argument to spread a task's usual variants over the shelves."""
    if type(value) is Field:
        return value.shape, value.dtype.char
    if inspect.isfunction(value):
        return value.__code__.co_qualname
    return value if type(value) is bool else type(value).__name__


class Shelf:
    """One job's view of a few places on disk. It reads each once, and writes each at most once.

    Any fault is a miss. A trace that comes from here or has gone here has a `name`.
    """

    def __init__(self, label: str) -> None:
        self._label = label
        self._read = 0  # places; those that hold anything come first
        self._unused: dict[int, bytes] = {}  # what lies in those that the job has had no use for

    def find(self, sweep: Sweep, history: History) -> tuple[Guard, Trace] | None:
        for place in range(PLACES):
            if place == self._read and not self._read_next():
                break
            if (data := self._unused.get(place)) is not None:
                with contextlib.suppress(Exception):
                    if found := packing.link(packing.unpack(data), sweep, history):
                        del self._unused[place]
                        return found[0], _named(found[1], self._label, data)
        return None

    def add(self, script: Script, trace: Trace, sweep: Sweep) -> Trace:
        """After `find` has failed. On a full shelf it takes the place of one that is unused."""
        if self._read == PLACES and not self._unused:
            return trace
        try:
            data = packing.pack(script, trace, sweep)
        except Exception:
            return trace
        if len(data) > MOST_BYTES:
            return trace
        if self._read < PLACES:
            place, self._read = self._read, self._read + 1
        else:
            del self._unused[place := random.SystemRandom().choice([*self._unused])]
        disk_cache.store(f"{self._label} {place}", data)
        return _named(trace, self._label, data)

    def _read_next(self) -> bool:
        data = disk_cache.load(f"{self._label} {self._read}")
        if data is not None:
            self._unused[self._read], self._read = data, self._read + 1
        return data is not None


def _named(trace: Trace, label: str, data: bytes) -> Trace:
    return attrs.evolve(trace, name=hashlib.sha256(label.encode() + data).hexdigest())
