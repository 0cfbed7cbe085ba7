"""Tell whether a stretch of a task has changed a container that was there before it."""

import functools
import types
from collections.abc import Iterable, Iterator, MappingView
from typing import Any

import numpy as np

from canopy.tracing.values.mixed import Mixed
from canopy.tracing.values.proxies import Local, Proxy
from canopy.tracing.values.stand_ins import Frozen, Refused
from canopy.tracing.values.traced import Traced


class Snapshot:
    """What some values lead to now, so that a later change to any of it can be seen.

    `with_elements` watches the elements of traced arrays too.
    """

    def __init__(self, values: Iterable[Any], with_elements: bool) -> None:
        self._roots, self._with_elements = list(values), with_elements
        self._state = list(self._walk(self._roots, set()))

    def changed(self) -> bool:
        now = list(self._walk(self._roots, set()))
        return len(now) != len(self._state) or not all(
            old is new or (type(old) is type(new) is bytes and old == new)
            for old, new in zip(self._state, now, strict=True)
        )

    def holds(self, value: Any) -> bool:
        """Whether this object, or an array's `memory`, was within reach."""
        return any(value is held for held in self._state)

    def reached(self, kind: Any) -> list[Any]:
        """The objects of this kind, each as often as something held it."""
        return [value for value in self._state if isinstance(value, kind)]

    def _walk(self, values: Iterable[Any], seen: set[int]) -> Iterator[Any]:
        for value in values:
            yield value
            if id(value) in seen or isinstance(value, Refused | Frozen):
                continue
            seen.add(id(value))
            if isinstance(value, Proxy):
                yield from self._walk([vars(value)] if isinstance(value, Local) else [], seen)
            elif isinstance(value, Mixed):
                yield from self._walk([x for _, x in value.cases], seen)
            elif isinstance(value, Traced):
                yield value.memory
                yield value.refs.tobytes() if self._with_elements else None
            elif isinstance(value, np.ndarray):
                yield value.tobytes()
            elif isinstance(value, Iterator):
                yield object()  # where it has got to cannot be seen, so it counts as changed
            else:
                yield from self._walk(_contents(value), seen)


def _contents(value: Any) -> list[Any]:
    if isinstance(value, tuple | list | set | frozenset):
        return list(value)
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, MappingView):
        return [*value.mapping, *value.mapping.values()]  # type: ignore[attr-defined]
    if isinstance(value, BaseException):
        return [value.args, vars(value)]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.MethodType | types.BuiltinMethodType | types.MethodWrapperType):
        return [value.__self__]
    if isinstance(value, types.FunctionType):
        cells = [cell for cell in value.__closure__ or () if cell != types.CellType()]
        held = [value.__defaults__, value.__kwdefaults__, value.__dict__]
        return [*held, *(cell.cell_contents for cell in cells)]
    return []
