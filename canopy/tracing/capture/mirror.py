"""A copy of all that a task can reach, made as the trace reaches it."""

import collections
import contextvars
import functools
import keyword
import types
import weakref
from collections.abc import Hashable
from typing import Any

import numpy as np

from canopy.base.unknown import Unknown
from canopy.lattice import values
from canopy.lattice.handles import Field, Grid, Map, SiteSet, site_map_of, view_of
from canopy.lattice.offset import Offset
from canopy.tracing.capture import bytecode, classes, purity, records, scopes
from canopy.tracing.capture.containers import FrozenDict, FrozenList, FrozenSet
from canopy.tracing.capture.library import Library
from canopy.tracing.capture.purity import ATOMS, NUMBERS, is_literal
from canopy.tracing.control import identity, recompiling
from canopy.tracing.control.branching import Branches
from canopy.tracing.history import MAX_FOLDED_ARRAY, History, has_changed
from canopy.tracing.rules.indexing import SHORT_AXIS
from canopy.tracing.signals import Namespace, Untraceable
from canopy.tracing.tracer import IDENTITIES, OFFSETS, Tracer
from canopy.tracing.values.lifting import leaves, lift
from canopy.tracing.values.proxies import ClassProxy, Instance, Proxy
from canopy.tracing.values.source import Follower, Source
from canopy.tracing.values.stand_ins import (
    Frozen,
    Refused,
    TracedField,
    TracedMap,
    TracedView,
    changes_outside,
    refuse,
)
from canopy.tracing.values.symbolic import Symbolic
from canopy.tracing.values.uniform import Uniform

MAX_ITEMS = 4096

_CACHED = type(functools.cache(len))
_DICTS = (dict, collections.OrderedDict, types.MappingProxyType)


class Mirror(Follower):
    """The world in which a task is traced. A side effect hits this copy, and so is caught in time.

    Each value that is copied leaves a guard, so a later change to the original is noticed.
    `history` holds the numbers that earlier traces took as constant. With `branches`, functions
    are rewritten so that their `if`s can merge.
    """

    allows_stores = False  # to the copies of globals and of closures' variables
    varies_offsets = True  # whether an `Offset` may be made of parameters

    def __init__(self, tracer: Tracer, history: History, branches: Branches | None) -> None:
        self.tracer, self.guards = tracer, tracer.guards
        self.storages: dict[Any, str] = {}
        self.maps: list[str] = []
        self.steps: set[str] = set()  # the names of the parameters in `Offset`s
        self.branches, self.library = branches, Library(self)
        self._history = history
        self._by_name: dict[str, Any] = {}
        self._by_identity: dict[int, tuple[Any, str, Any]] = {}
        self._namespaces: dict[int, Namespace] = {}
        self._tests_identity = False
        self._patterns: dict[str, str] = {}  # the kinds that the task's `match`es use, and where
        self._misled: set[str] = set()  # those that some stand-in would mislead
        self._routes: dict[int, Source] = {}
        self._members = classes.Members(self.guards)
        self._watched: list[tuple[Any, list[Any]]] = []

    def follow(self, value: Any, parent: Source, step: str) -> Any:
        is_argument = parent.is_argument and step.startswith("[")
        name = self.guards.let(parent.name + step)
        return self.of(value, Source(name, parent.label + step, is_argument))

    def attribute(self, owner: Any, source: Source, name: str) -> Any:
        if isinstance(owner, type | types.ModuleType):
            classes.check_stored(owner, name)
        if not hasattr(owner, name):
            self.guards.check(f"not hasattr({source.name}, {name!r})")
        value = getattr(owner, name)
        is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        reach = f"{source.name}.{name}" if is_plain else f"getattr({source.name}, {name!r})"
        return self.of(value, Source(self.guards.let(reach), f"{source.label}.{name}"))

    def assign(self, source: Source, name: str, value: Any) -> None:
        raise changes_outside(f"the attribute {name}")

    def fixed(self, value: Any, label: str) -> Any:
        return self.of(value, Source(self.guards.constant(value), label))

    def of(self, value: Any, source: Source) -> Any:
        if source.name not in self._by_name:
            self._by_name[source.name] = self._copy(value, source)
        return self._by_name[source.name]

    def check_path(self) -> None:
        """Refuse what a path may have done, and what no stand-in could see it do."""
        if misled := self._misled.intersection(self._patterns):
            where = self._patterns[min(misled)]
            raise Untraceable(
                "has a `match` on a type that it cannot tell", "Use isinstance.", where
            )
        self._members.check_unchanged()
        for copy, items in self._watched:
            if list(map(id, _items(copy))) != list(map(id, items)):
                raise changes_outside("a list, a dict or a function's attribute")

    def finish(self) -> list[str]:
        """Add the last guards, and return the fields' names."""
        names, alike = list(self.storages.values()), collections.defaultdict(list)
        for value, name, copy in self._by_identity.values():
            if self._tests_identity or not isinstance(copy, Frozen | Symbolic):  # `==` tells those
                alike[_likeness(value)].append(name)
        for group in (names, *alike.values()):
            self.guards.all_different(group)
        return names

    def release(self) -> None:
        """Leave all as it was, and let go of the fields: the mirror's cycles make it linger."""
        self._members.restore()
        self.storages.clear()
        self._by_identity.clear()
        self.tracer.signals.clear()

    def _copy(self, value: Any, source: Source) -> Any:
        kind, guards = type(value), self.guards
        if isinstance(value, type):
            self._misled |= purity.patterns_misled_by(value)
            guards.same_object(source.name, value)
        if kind is Offset and self._may_vary(value, source):
            return self._offset(value, source)
        if value is None:  # a guard meets many, as the defaults of functions
            guards.check(f"{source.name} is None")
            return value
        if kind in ATOMS:
            if isinstance(value, tuple) and IDENTITIES in self.tracer.forked:
                guards.is_portable = False  # it may be one of a grid's own
            guards.same_type(source.name, value)
            guards.equal(source.name, value)
            if kind is range:  # `==` looks only at the numbers in it
                guards.equal(f"repr({source.name})", repr(value))
            return value
        if kind is Unknown:
            guards.same_type(source.name, value)
            name = guards.let(f"{source.name}.sample")
            return Uniform(self.tracer, value.sample, name, source.is_argument, is_known=False)
        if purity.is_number(value):
            return self._number(value, source)
        if kind is Field:
            return self._field(value, source)
        if kind in (object, Grid, SiteSet) or isinstance(value, np.dtype):
            guards.same_object(source.name, value)
            return value
        if purity.is_plain_enum(value):
            guards.same_object(source.name, value)
            self._members.lend(value)
            return value
        known = self.library.find(value)
        if known is not None:
            guards.same_object(source.name, value)
            return known
        guards.same_type(source.name, value)
        if kind is slice:
            return slice(
                *(self.attribute(value, source, part) for part in ("start", "stop", "step"))
            )
        if kind is types.MethodType and not purity.is_library_method(value):
            parts = (self.attribute(value, source, part) for part in ("__func__", "__self__"))
            return types.MethodType(*parts)
        may_be_parameter = isinstance(value, tuple) or (kind is np.ndarray and source.is_argument)
        if may_be_parameter and IDENTITIES not in self.tracer.forked:
            return self._object(value, source)  # and a constant where it is reached otherwise
        if IDENTITIES in self.tracer.forked and kind in (tuple, np.ndarray):
            self._check_one_route(value, source)
        if id(value) in self._by_identity:
            _, name, copy = self._by_identity[id(value)]
            guards.check(f"{source.name} is {name}")
            return copy
        return self._remember(value, source, self._object(value, source))

    def _check_one_route(self, value: Any, source: Source) -> None:
        """In place of an array among the arguments, the real task may get a view of it."""
        if any(isinstance(leaf, np.ndarray) for leaf in leaves(value)):
            first = self._routes.setdefault(id(value), source)
            if first is not source and (first.is_argument or source.is_argument):
                self.guards.check(f"{source.name} is {first.name}")  # the refusal lasts no longer
                raise Untraceable("uses `is`, and gets one array twice", "Pass it only once.")

    def _remember(self, value: Any, source: Source, copy: Any) -> Any:
        self._by_identity[id(value)] = value, source.name, copy
        return copy

    def _number(self, value: Any, source: Source) -> Any:
        """A constant, unless it is an argument, is large, or has been seen to change."""
        uniform = Uniform(self.tracer, value, source.name, source.is_argument)
        if source.is_argument or uniform.size > MAX_FOLDED_ARRAY:
            return uniform
        varies = has_changed(self._history, source.label, value)
        self.guards.asked_history(source.name, source.label, varies)
        if varies:
            return uniform
        uniform.pin()
        return lift(self.tracer, value).frozen() if uniform.is_array else value

    def _may_vary(self, offset: Offset, source: Source) -> bool:
        """As a number may. A task that asks which offset it has, with `is`, needs the real one."""
        if not self.varies_offsets or self.tracer.forked & {OFFSETS, IDENTITIES}:
            return False
        if not all(isinstance(x, int | np.integer) and purity.is_number(x) for x in offset):
            return False
        return source.is_argument or has_changed(self._history, source.label, offset)

    def _offset(self, offset: Offset, source: Source) -> Offset:
        self.guards.same_type(source.name, offset)
        self._check_length(offset, source)
        names = [self.guards.let(f"{source.name}[{axis}]") for axis in range(len(offset))]
        self.steps.update(names)
        return Offset(Uniform(self.tracer, *pair) for pair in zip(offset, names, strict=True))

    def _field(self, field: Field, source: Source) -> Any:
        self.guards.same_type(source.name, field)
        view = view_of(field)
        behind = self.guards.let(f"{self.guards.constant(view_of)}({source.name})")
        self.guards.equal(f"{behind}.signature", view.signature)
        name = self.guards.let(f"{behind}.storage")
        first = self.storages.setdefault(view.storage, name)
        if first != name:
            self.guards.check(f"{name} is {first}")
        if id(field) in self._by_identity:
            _, same, copy = self._by_identity[id(field)]
            self.guards.check(f"{source.name} is {same}")
            return copy
        slot = list(self.storages).index(view.storage)
        traced = TracedView(weakref.proxy(view.storage), view.components, slot)
        return self._remember(field, source, TracedField(field.grid, traced))

    def _sequence(self, items: Any, source: Source) -> list[Any]:
        self._check_length(items, source)
        return [self.follow(item, source, f"[{position}]") for position, item in enumerate(items)]

    def _check_length(self, items: Any, source: Source) -> None:
        if len(items) > MAX_ITEMS:
            self.guards.check(f"len({source.name}) > {MAX_ITEMS}")
            what = f"reaches a {type(items).__name__} of more than {MAX_ITEMS:,} items"
            raise Untraceable(what, "Use a NumPy array, or a field.")
        self.guards.check(f"len({source.name}) == {len(items)}")

    def _object(self, value: Any, source: Source) -> Any:
        kind = type(value)
        if kind is np.ndarray and values.is_numeric(value.dtype):
            return self._number(value, source)
        if kind is tuple:
            return tuple(self._sequence(value, source))
        if purity.is_record(kind) and purity.is_open_class(kind):
            if hasattr(value, "__dict__"):
                self.guards.check(f"bool({source.name}.__dict__) is {bool(vars(value))}")
                if vars(value):
                    return refuse(value)
            return tuple.__new__(self._class_of(value, source), self._sequence(value, source))
        if kind in (list, set, frozenset, *_DICTS):
            return self._container(value, source)
        if kind is Map:
            grids = f"({source.name}.grid, {source.name}.target)"
            self.guards.equal(grids, (value.grid, value.target))
            self.maps.append(f"{self.guards.constant(site_map_of)}({source.name})")
            return Map(value.grid, value.target, TracedMap(site_map_of(value), len(self.maps) - 1))
        if kind is functools.partial:
            function = self.attribute(value, source, "func")
            args, keywords = (self.attribute(value, source, part) for part in ("args", "keywords"))
            copy = functools.partial(function, *args, **keywords)
            vars(copy).update(self.attribute(value, source, "__dict__"))
            self._watched.append((vars(copy), _items(vars(copy))))
            return copy
        if kind is contextvars.ContextVar:
            self.guards.same_object(source.name, value)
            return scopes.Scratch(self, value, source)
        if isinstance(value, types.ModuleType):
            return Proxy(self, value, source)
        if isinstance(value, _CACHED):
            return scopes.Cached(self, value, source)
        if kind is types.FunctionType and not purity.is_library_code(value):
            return self._function(value, source)
        if isinstance(value, type) and purity.is_open_class(value):
            return self._class(value, source)
        if purity.is_open_class(kind):
            return Instance(self, value, source, self._class_of(value, source))
        if callable(value) and not hasattr(value, "__self__"):  # a bound method is new each time
            self.guards.same_object(source.name, value)
        return refuse(value)

    def _class_of(self, value: Any, source: Source) -> Any:
        name = self.guards.let(f"type({source.name})")
        return self.of(type(value), Source(name, f"type({source.label})"))

    def _class(self, kind: type, source: Source) -> Any:
        classes.guard_members(self.guards, kind)
        proxy = ClassProxy(self, kind, source)
        if not purity.is_record(kind):
            return proxy
        return records.copy_of_class(self, kind, proxy, source)

    def _container(self, value: Any, source: Source) -> Any:
        copy: Any
        if type(value) is list:
            copy = self._remember(value, source, FrozenList())  # it may contain itself
            list.extend(copy, self._sequence(value, source))
            if len(value) > SHORT_AXIS and all(isinstance(x, (*NUMBERS, np.number)) for x in value):
                copy.source = source.name
        elif type(value) in _DICTS:
            copy = self._remember(value, source, FrozenDict())
            dict.update(copy, self._entries(value, source))
        elif all(is_literal(x) or purity.is_plain_enum(x) for x in value):
            copy = FrozenSet(self._keys(value, source))
        else:
            return refuse(value)
        copy.original = type(value)
        self._watched.append((copy, _items(copy)))
        return copy

    def _entries(self, table: dict[Any, Any], source: Source) -> list[tuple[Any, Any]]:
        guards, entries, keys = self.guards, [], self._keys(table, source)
        for position, (key, item) in enumerate(table.items()):
            name = guards.let(f"{source.name}[{guards.constant(key)}]")
            place = Source(name, f"{source.label}[{position}]", source.is_argument)
            entries.append((keys[position], self.of(item, place)))
        return entries

    def _keys(self, container: Any, source: Source) -> list[Any]:
        """Of a dict or a set, in their order."""
        self._check_length(container, source)
        guards, keys = self.guards, list(container)
        if not keys:
            return keys
        listed = Source(guards.let(f"list({source.name})"), f"keys({source.label})")
        guards.equal(listed.name, list(keys))
        for position, key in enumerate(keys):
            if is_literal(key) and type(key) is not str:
                guards.same_literal(f"{listed.name}[{position}]", key)
        return [
            key if is_literal(key) else self.follow(key, listed, f"[{position}]")
            for position, key in enumerate(keys)
        ]

    def _function(self, function: types.FunctionType, source: Source) -> Any:
        code, guards = function.__code__, self.guards
        guards.same_object(f"{source.name}.__code__", code)
        effect = next(bytecode.stores_outside(code, set(code.co_freevars)), None)
        if effect is not None and not self.allows_stores:
            what = f"assigns to {effect[0]}, a variable that outlives the site"
            remedy = "Use a local variable, a field or a contextvars.ContextVar."
            return Refused(lambda: Untraceable(what, remedy, effect[1]))
        if (name := classes.unwatched_attribute(code)) is not None:
            what = f"uses .{name}, whose changes could not be seen"
            where = bytecode.first_place(code, name)
            return Refused(lambda: Untraceable(what, "Pass in what it gives.", where))
        guards.same_object(f"{source.name}.__globals__", function.__globals__)
        guards.equal(f"{source.name}.__name__", function.__name__)
        guards.equal(f"{source.name}.__qualname__", function.__qualname__)
        traced = code if self.branches is None else recompiling.with_merging_branches(code)
        if self.branches is not None and traced is code and recompiling.should_have_source(code):
            guards.is_portable = False  # with its source, the same code would be counted otherwise
        self._tests_identity |= bool(bytecode.identities_tested(code, code.co_freevars))
        self._patterns |= {
            x: bytecode.first_place(code, x) for x in purity.PATTERNS if bytecode.has(code, x)
        }
        if tested := bytecode.identities_tested(traced, code.co_freevars):
            identity.keep_apart(self.tracer, tested, bytecode.first_place(traced, "IS_OP"))
        cells = {name: types.CellType() for name in code.co_freevars}
        closure = tuple(cells[name] for name in traced.co_freevars)
        copy = types.FunctionType(
            traced, self._namespace(function), function.__name__, None, closure
        )
        copy.__qualname__ = function.__qualname__
        self._remember(function, source, copy)  # it may call itself
        for position, cell in enumerate(function.__closure__ or ()):
            step = f".__closure__[{position}]"
            if cell == types.CellType():  # not yet assigned
                guards.equal(source.name + step, types.CellType())
                continue
            content, step = cell.cell_contents, f"{step}.cell_contents"
            cells[code.co_freevars[position]].cell_contents = self.follow(content, source, step)
        copy.__defaults__ = self.attribute(function, source, "__defaults__")
        copy.__kwdefaults__ = self.attribute(function, source, "__kwdefaults__")
        copy.__dict__.update(self.attribute(function, source, "__dict__"))
        self._watched.append((copy.__dict__, _items(copy.__dict__)))
        return copy

    def _namespace(self, function: types.FunctionType) -> Namespace:
        real = function.__globals__
        if id(real) not in self._namespaces:
            source = Source(self.guards.constant(real), f"{real.get('__name__')}.globals")
            self._namespaces[id(real)] = scopes.Globals(
                self, real, source, self.library, self.branches
            )
        return self._namespaces[id(real)]


def _likeness(value: Any) -> Hashable:
    """Two objects that differ in this cannot become one without another guard seeing it."""
    if isinstance(value, Field):
        return id(view_of(value).storage)
    if isinstance(value, type | types.ModuleType):
        return id(value)
    return id(value.__code__ if isinstance(value, types.FunctionType) else type(value))


def _items(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)
