"""A traced task: one graph, and what goes into it and comes out of it at each site."""

from typing import Any, NamedTuple

import attrs

from canopy.ir.builder import DType, Graph
from canopy.task.sweep import Cost

Place = tuple[int, int]  # a field's slot, and a real number's position in one site's value
FixedRoute = tuple[int, ...] | int  # an offset, or a map's slot


@attrs.frozen
class Computed:
    """A route that the graph works out, into the grid of the field in `slot`.

    `ref` is the C-order index of the site that it reaches, and -1 for none. With `along`, the
    fixed route gives the site instead, wherever `ref` is not negative.
    """

    ref: int
    slot: int
    along: FixedRoute | None = None


Route = FixedRoute | Computed


class Part(NamedTuple):
    """A field's slot, and the components that a view of it has."""

    slot: int
    components: tuple[int, ...]


class Stop(NamedTuple):
    """One await, or one write or add."""

    writes: bool
    values: tuple[tuple[int, int], ...]  # the route and the bytes of each
    parts: tuple[Part, ...] = ()  # on MPI ranks only: an emulation cares for no more than bytes


class Send(NamedTuple):
    """A write or an add to a field that is also changed from other sites."""

    slot: int
    components: tuple[int, ...]
    route: int
    add: bool
    buffered: range  # the components of the field's buffer in which the kernel leaves the value


class Itinerary(NamedTuple):
    """All that the schedule needs to know about one way through a task."""

    stops: tuple[Stop, ...]
    declared: float


class FieldType(NamedTuple):
    dtype: DType  # of one real number
    outside: tuple[Any, ...]  # one for each real number
    lanes: int


class Total(NamedTuple):
    """A number that is combined over the sites."""

    ref: int
    dtype: DType
    how: str


class Leaf(NamedTuple):
    """One number or array of a sweep's result."""

    shape: tuple[int, ...]
    dtype: DType
    totals: range
    given: int  # the total that tells whether any site returned it


@attrs.frozen(eq=False)
class Program:
    graph: Graph
    fields: tuple[FieldType, ...]
    routes: tuple[Route, ...]
    stores: dict[Place, int]
    totals: tuple[Total, ...]
    result: Any  # None, a Leaf, or a list of these for a tuple
    returns: int  # the total that tells whether any site returned a value
    drew: int  # the total that tells whether any site drew
    fails: int  # true at the sites where the real task raises, or may
    itineraries: tuple[Itinerary, ...]
    itinerary: int  # which of them a site takes
    cost: Cost
    sends: tuple[Send, ...]
    # For each field with sends: its slot, and a site's value in its buffer. The buffers are the
    # last of `fields`.
    buffers: tuple[tuple[int, Any], ...]

    @property
    def roots(self) -> list[int]:
        return [*self.stores.values(), *(x.ref for x in self.totals), self.fails]

    @property
    def first_buffer(self) -> int:
        return len(self.fields) - len(self.buffers)

    def buffer_of(self, send: Send) -> int:
        return self.first_buffer + [slot for slot, _ in self.buffers].index(send.slot)

    def __str__(self) -> str:
        lines = [f"# {self.cost.flops:g} flops and {self.cost.memory_bytes:g} bytes a site"]
        addresses = [route.ref for route in self.routes if isinstance(route, Computed)]
        for ref in self.graph.live([*self.roots, *addresses, self.itinerary]):
            node = self.graph.nodes[ref]
            if node.op != "const":
                operands = ", ".join(
                    filter(None, [*map(self._name, node.args), self._detail(node)])
                )
                lines.append(f"t{ref}: {node.dtype} = {node.op}({operands})")
        lines += [f"field{slot}[{n}] = {self._name(ref)}" for (slot, n), ref in self.stores.items()]
        for send in self.sends:
            buffer = self.buffer_of(send)
            target = f"field{send.slot}{list(send.components)}{self._where(send.route)}"
            lines.append(
                f"{'add' if send.add else 'write'}({target}, field{buffer}{[*send.buffered]})"
            )
        flags = (self.returns, self.drew)
        shown = (total for n, total in enumerate(self.totals) if n not in flags)
        lines += [f"{total.how} over the sites: {self._name(total.ref)}" for total in shown]
        return "\n".join(lines + [f"fails if {self._name(self.fails)}"] * bool(self.fails))

    def _name(self, ref: int) -> str:
        value = self.graph.value(ref)
        return f"{'-' * (ref < 0)}t{abs(ref)}" if value is None else repr(value)

    def _detail(self, node: Any) -> str:
        if node.op == "load":
            slot, number, route = node.attr
            return f"field{slot}[{number}]{self._where(route)}"
        if node.op in ("coord", "param", "table", "retry"):
            return f"{'limit=' * (node.op == 'retry')}{node.attr[node.op == 'retry']}"
        return str(node.attr) if node.op in ("outcome", "uniform") else ""

    def _where(self, number: int | None) -> str:
        route = None if number is None else self.routes[number]
        condition = ""
        if isinstance(route, Computed):
            if route.along is None:
                return f", at={self._name(route.ref)}"
            condition = f" if {self._name(route.ref)} >= 0" * bool(route.ref)
            route = route.along
        return "" if route is None else f", {'map' * isinstance(route, int)}{route}{condition}"
