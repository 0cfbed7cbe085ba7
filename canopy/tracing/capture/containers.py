"""The copies of the lists, dicts and sets around a task. They take traced keys."""

from collections.abc import Iterator
from typing import Any, NoReturn

from canopy.tracing.control import lookups
from canopy.tracing.values.stand_ins import Frozen, changes_outside
from canopy.tracing.values.traced import Traced
from canopy.tracing.values.uniform import Uniform


def _refuse(self: Frozen, *args: Any, **kwargs: Any) -> NoReturn:
    self.before_change()
    raise changes_outside(f"a {self.original.__name__}")


class FrozenList(Frozen, list[Any]):
    original = list
    source: str | None = None  # set for a long list of numbers: its variable in the guards

    append = extend = insert = pop = remove = clear = sort = reverse = _refuse
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, Traced):
            return lookups.item(list(self), index)
        if self.source is None or not isinstance(index, Uniform) or index.shape:
            return super().__getitem__(index)
        # A loop counter can run through the list without a new trace.
        if not (index.is_known and -len(self) <= index.value < len(self)):
            index.pin()
        value = super().__getitem__(index.value)
        name = index.tracer.guards.let(f"{self.source}[{index.name}]")
        return Uniform(index.tracer, value.value if isinstance(value, Uniform) else value, name)


class FrozenDict(Frozen, dict[Any, Any]):
    original = dict

    pop = popitem = clear = update = setdefault = _refuse
    __setitem__ = __delitem__ = __ior__ = _refuse

    def __getitem__(self, key: Any) -> Any:
        if lookups.tracer_of(key) is None:
            return super().__getitem__(key)
        return lookups.item(dict(self), key)

    def __contains__(self, key: Any) -> bool:
        if lookups.tracer_of(key) is None:
            return super().__contains__(key)
        return bool(lookups.contains(self, key))

    def get(self, key: Any, default: Any = None, /) -> Any:
        tracer = lookups.tracer_of(key)
        if tracer is None:
            return super().get(key, default)
        return lookups.from_dict(tracer, self, key, default)


class FrozenSet(Frozen, set[Any]):
    original = set

    def __init__(self, items: list[Any]) -> None:
        super().__init__(items)
        self._items = items

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)  # in the original's order, which its history has decided

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self.original(self._items))

    add = discard = remove = pop = clear = update = _refuse
    difference_update = intersection_update = symmetric_difference_update = _refuse
    __ior__ = __iand__ = __isub__ = __ixor__ = _refuse

    def __contains__(self, key: Any) -> bool:
        if lookups.tracer_of(key) is None:
            return super().__contains__(key)
        return bool(lookups.contains(self, key))
