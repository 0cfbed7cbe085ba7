"""What a task gets in place of fields, maps, and the objects whose effects are unknown."""

import types
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from canopy.lattice.handles import Field
from canopy.lattice.sets import SiteMap
from canopy.lattice.storage import Storage
from canopy.lattice.view import View
from canopy.tracing.signals import Signal, Untraceable
from canopy.tracing.values.lifting import leaves, plain
from canopy.tracing.values.symbolic import OPERATORS
from canopy.tracing.values.traced import Traced

_SIDES = ("", "r", "i")
OPERATOR_METHODS = [f"__{s}{f.__name__.rstrip('_')}__" for f in OPERATORS for s in _SIDES]
REFLECTED_METHODS = OPERATOR_METHODS[_SIDES.index("r") :: len(_SIDES)]
SPECIAL_METHODS = [
    *OPERATOR_METHODS,
    *(f"__{name}__" for name in ("call", "getitem", "setitem", "delitem", "len", "iter", "next")),
    *(f"__{name}__" for name in ("bool", "contains", "enter", "exit", "float", "index", "hash")),
    *(f"__{name}__" for name in ("repr", "str", "format", "reversed")),
    *(f"__{name}__" for name in ("int", "complex", "round", "floor", "ceil", "trunc")),
]


def changes_outside(what: str) -> Untraceable:
    return Untraceable(
        f"changes {what}, which outlives the site",
        "Keep state in fields, and give results with return.",
    )


class Wrapper:
    """The base of the stand-ins for a library's functions and types, each for its `real` one."""

    real: Any


def original_of(value: Any) -> Any:
    return value.real if isinstance(value, Wrapper) else value


class Frozen:
    """The base of the copies of lists, dicts and sets, which refuse to change."""

    __slots__ = ()
    original: type

    def before_change(self) -> None:
        """A sketch starts again here, with a copy that takes the change."""


class Refused:
    """Stands for something that cannot be traced.

    Harmless to hold, but any use of it stops the trace.
    """

    __slots__ = ("_signal",)
    _signal: Callable[[], Signal]

    def __init__(self, signal: Callable[[], Signal]) -> None:
        object.__setattr__(self, "_signal", signal)

    def refuse_use(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise self._signal()

    __getattr__ = __setattr__ = __delattr__ = refuse_use


for _name in SPECIAL_METHODS:
    setattr(Refused, _name, Refused.refuse_use)


def refuse(value: Any) -> Refused:
    """The stand-in for something whose effects are unknown."""
    name = _full_name(value).removeprefix("builtins.").lstrip("._")
    what = f"uses {name}, which may have side effects or hidden state"
    if "random" in name.lower():
        remedy = "Use site.random() or site.normal()."
    elif isinstance(value, np.ufunc) or name.startswith("scipy."):
        what = f"uses {name}, which does not compile"
        remedy = "Write that step with NumPy's or math's functions, or do it before the sweep."
    else:
        remedy = "Use it outside the task, and pass in what it gives."
    return Refused(lambda: Untraceable(what, remedy))


def _full_name(value: Any) -> str:
    if not (callable(value) and isinstance(getattr(value, "__name__", None), str)):
        return f"{type(value).__module__}.{type(value).__name__}"
    owner = getattr(value, "__self__", None)
    if owner is not None and not isinstance(owner, types.ModuleType):
        return f"{type(owner).__module__}.{type(owner).__name__}.{value.__name__}"
    module = getattr(value, "__module__", None) or getattr(owner, "__name__", "")
    return f"{module}.{value.__name__}"


class TracedView(View):
    """A view that knows its storage's `slot` among the trace's inputs."""

    __slots__ = ("slot",)

    def __init__(self, storage: Storage, components: NDArray[np.int64], slot: int) -> None:
        super().__init__(storage, components)
        self.slot = slot

    def part(self, components: NDArray[np.int64]) -> "TracedView":
        return TracedView(self.storage, components, self.slot)


class TracedField(Field):
    """A field that may be indexed by a parameter, and whose values only the site can reach."""

    __slots__ = ()

    def to_numpy(self) -> NoReturn:
        raise Untraceable("calls field.to_numpy()", "Use site.read.")

    def local_pieces(self, order: str = "C") -> NoReturn:
        raise Untraceable("calls field.local_pieces()", "Use site.read.")

    def __getitem__(self, index: Any) -> "TracedField":
        for x in leaves(index):
            if isinstance(x, Traced) and _has_many_values(x):
                raise Untraceable(
                    "indexes a field by a value that differs from site to site",
                    "To pick a component, read the field and index its value. "
                    "To pick a site, use site.read(field, at=...).",
                )
        part: TracedField = super().__getitem__(plain(index))
        return part


def _has_many_values(index: Traced) -> bool:
    index = index.narrowed()
    return not index.is_constant() if index.shape else index.is_index and index.has_many_values


class TracedMap(SiteMap):
    """A map that knows its `slot` among the trace's inputs."""

    __slots__ = ("slot",)

    def __init__(self, real: SiteMap, slot: int) -> None:
        super().__init__(real.domain, real.target, real.stored, real.lines)
        self.slot = slot
