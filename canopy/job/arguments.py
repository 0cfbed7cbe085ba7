"""Notice when the ranks give a sweep different plain arguments, as an unseeded draw does."""

import dataclasses
import enum
import functools
import numbers
import types
import zlib
from collections import Counter, deque
from collections.abc import Mapping, Set
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.base.launcher import notice
from canopy.lattice.handles import Field
from canopy.ranks.world import World
from canopy.task.sweep import Sweep, is_plain


class _Reach(NamedTuple):
    """How much of a value goes into its fingerprint. Of anything longer, a sample does."""

    items: int  # of a container
    elements: int  # of an array


_QUICK, _THOROUGH = _Reach(32, 256), _Reach(1 << 16, 1 << 22)
_DEEPEST = 8
_NUMERIC, _ARRAYS = (float, int, np.ndarray, np.bool_, numbers.Number), (np.ndarray, np.timedelta64)


class ArgumentWatch:
    """Gives one notice in a launch, at the first sweep whose plain arguments are seen to differ.

    A task's first, second, fourth and so on sweep is looked at thoroughly, and the others quickly.
    """

    def __init__(self, world: World) -> None:
        self._world, self._has_spoken = world, False
        self._sweeps: Counter[str] = Counter()  # by task
        self._reach = _QUICK
        self._outputs = _Outputs()

    def fingerprint(self, sweep: Sweep, is_traced: bool) -> int:
        """A number for the ranks to compare. If theirs differ, all must call `explain`."""
        if self._has_spoken:
            return 0
        self._reach = self._next_reach(sweep.name)
        self.count(sweep.name)
        self._outputs.follow(sweep, is_traced, self._reach)
        return hash(tuple(self._fingerprints(sweep).values()))

    def glance(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> int:
        """As `fingerprint`, for a repeated sweep. If the ranks have the same, they `count` it."""
        if self._has_spoken:
            return 0
        self._outputs.take_back()
        reach, found = self._next_reach(name), 0
        for value in (*args, *map(kwargs.get, sorted(kwargs))) if kwargs else args:
            found = hash((found, _fingerprint(value, reach)))
        return found

    def count(self, name: str) -> None:
        self._sweeps[name] += 1

    def explain(self, sweep: Sweep, call: str) -> None:
        outputs = set().union(*self._world.gather(call, self._outputs.names))
        first, *others = self._world.gather(call, self._fingerprints(sweep))
        for rank, theirs in enumerate(others, 1):
            for name in first | theirs:
                if first.get(name) != theirs.get(name) and name not in outputs:
                    self._has_spoken, self._outputs = True, _Outputs()
                    notice(
                        f"In {call}, {name} differs between ranks 0 and {rank}, so the result "
                        "is not that of one process.\nIf it is a random number, draw it with "
                        "job.random() or job.normal(), which are equal on all ranks."
                    )
                    return

    def _next_reach(self, name: str) -> _Reach:
        before = self._sweeps[name]
        return _QUICK if before & (before + 1) else _THOROUGH

    def _fingerprints(self, sweep: Sweep) -> dict[str, int]:
        return {name: _fingerprint(value, self._reach) for name, value in _named(sweep).items()}


class _Outputs:
    """The arguments that untraced tasks change, such as a list of what a rank's own sites find.

    That these differ between ranks is no mistake. `names` are those of the latest sweep.
    """

    def __init__(self) -> None:
        self.names: set[str] = set()
        self._lent: list[tuple[tuple[str, str], Any, int]] = []  # to the latest sweep
        self._reach = _QUICK
        # By the names of a task and of its argument.
        self._values: dict[tuple[str, str], Any] = {}  # which may go on to another task

    def take_back(self) -> None:
        """See which arguments the latest sweep has changed."""
        while self._lent:
            place, value, before = self._lent.pop()
            if _fingerprint(value, self._reach) != before:
                self._values[place] = value

    def follow(self, sweep: Sweep, is_traced: bool, reach: _Reach) -> None:
        self.take_back()
        self._reach, self.names = reach, set()
        for name, value in () if is_traced else _named(sweep).items():
            place = sweep.name, name
            if not isinstance(value, Field | np.ndarray):  # a task cannot change an array
                self._lent.append((place, value, _fingerprint(value, reach)))
            if place in self._values or any(value is x for x in self._values.values()):
                self.names.add(name)


watch_of = functools.cache(ArgumentWatch)


def _named(sweep: Sweep) -> dict[str, Any]:
    """The arguments, with those that a partial holds, by the names that a notice gives them."""
    task: Any = sweep.task
    kwargs, named = sweep.kwargs, {}
    while isinstance(task, functools.partial):
        if task.args:
            named["an argument of the partial"] = task.args
        task, kwargs = task.func, task.keywords | kwargs
    is_known = is_plain(task) and not named
    names = task.__code__.co_varnames[1 : task.__code__.co_argcount] if is_known else ()
    for place, value in enumerate(sweep.args):
        if type(value) is not Field:
            name = f"the argument {names[place]}" if place < len(names) else f"argument {place + 1}"
            named[name] = value
    for name in sorted(kwargs):
        named[f"the argument {name}"] = kwargs[name]
    return named


def _fingerprint(value: Any, reach: _Reach, around: tuple[int, ...] = ()) -> int:
    """Equal for equal values in any process, and 0 for all that is not plain."""
    if type(value) is Field or value is None:  # the usual ones, which would meet every test below
        return 0
    if isinstance(value, _NUMERIC):
        if isinstance(value, _ARRAYS):
            return _of_array(np.asarray(value), reach, around)
        # The hash of a NaN is its address, and that of -1 is -2.
        return hash((value, bool(value == -1))) if value == value else 1
    if isinstance(value, str | bytes):
        return zlib.crc32(value if isinstance(value, bytes) else value.encode(errors="replace"))
    if isinstance(value, range):
        return _fingerprint((value.start, value.stop, value.step), reach)
    if isinstance(value, enum.Enum):
        return _fingerprint(value.name, reach)
    if id(value) in around or len(around) >= _DEEPEST:
        return 0
    around = (*around, id(value))
    if isinstance(value, tuple | list | deque):
        items = list(value) if isinstance(value, deque) else value
        sample = items[:: _stride(len(items), reach.items)]
        return hash((len(items), *[_fingerprint(item, reach, around) for item in sample]))
    if isinstance(value, dict | types.MappingProxyType | set | frozenset):
        return _of_unordered(value, reach, around)
    attributes = _attributes(value)
    return _of_unordered(attributes, reach, around) if attributes else 0


def _of_array(array: NDArray[Any], reach: _Reach, around: tuple[int, ...]) -> int:
    if array.dtype.names:  # between the members lie bytes that mean nothing
        return hash(tuple(_of_array(array[name], reach, around) for name in array.dtype.names))
    if array.dtype.kind not in "biufcSU":
        sample = array.flat[:: _stride(array.size, reach.items)].tolist()
        return _fingerprint(tuple(sample), reach, (*around, id(array)))
    stride = _stride(array.size, reach.elements)
    sample = array.ravel() if stride == 1 else array.flat[::stride]
    if array.dtype.char in "gG":  # and so they do in a long double
        with np.errstate(all="ignore"):
            sample = sample.astype(complex)
    return hash((array.shape, zlib.crc32(sample.view(np.uint8).data)))


def _of_unordered(value: Mapping[Any, Any] | Set[Any], reach: _Reach, around: Any) -> int:
    if len(value) > reach.items:  # a sample would depend on the order
        return len(value)
    items = value.items() if isinstance(value, Mapping) else value
    return hash(sum(_fingerprint(item, reach, around) for item in items))


def _attributes(value: Any) -> dict[str, Any]:
    """Those of a user's record of parameters."""
    kind = type(value)
    if kind is types.SimpleNamespace:
        return dict(vars(value))
    if dataclasses.is_dataclass(kind):
        return {x.name: getattr(value, x.name, None) for x in dataclasses.fields(kind) if x.compare}
    if attrs.has(kind) and not kind.__module__.startswith("canopy."):
        return {x.name: getattr(value, x.name, None) for x in attrs.fields(kind) if x.eq}
    return {}


def _stride(length: int, most: int) -> int:
    """Odd, so that a sample does not keep to one column of a table."""
    return max(-(-length // most), 1) | 1
