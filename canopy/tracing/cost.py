"""Count what a graph does besides its flops, for the machines that give such work a time."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from canopy.base.hardware import Mix
from canopy.ir.builder import F32, F64, Node
from canopy.ir.primitives import LIBM, NUMPY
from canopy.ir.program import Computed, Place, Program, Route

_KINDS = {
    **dict.fromkeys([*NUMPY, "select", "cast"], "integer"),
    **dict.fromkeys(["div", "sqrt", "hypot", "floordiv", "mod"], "division"),
    **dict.fromkeys(["exp", "log", "sin", "cos"], "function"),
    **dict.fromkeys(LIBM, "library"),
    "table": "gather",
    "uniform": "draw",
}


def mixes(program: Program) -> tuple[Mix, Mix]:
    """For a sweep over any set of sites, and for one over a parity."""
    nodes = [program.graph.nodes[ref] for ref in program.graph.live(program.roots)]
    kinds = Counter(_kind(node, program) for node in nodes)
    types = Counter(node.dtype for node in nodes)
    single = types[F32] / (types[F32] + types[F64] or 1)
    mix = Mix(single, **{kind: count for kind, count in kinds.items() if kind})
    loads = [node.attr for node in nodes if node.op == "load"]
    anywhere, on_parity = (_cached_bytes(program, loads, classes) for classes in (1, 2))
    return mix._replace(cached_bytes=anywhere), mix._replace(cached_bytes=on_parity)


def _kind(node: Node, program: Program) -> str | None:
    if node.op == "load":
        slot, _, route = node.attr
        if route is None:
            return None
        if _offset(program.routes[route]) is None:
            return "gather"
        return "neighbor" if len(program.fields[slot].outside) == 1 else "wide_neighbor"
    is_flop = node.op in ("add", "sub", "mul") and node.dtype.kind == "f"
    is_broadcast = node.op == "table" and program.graph.value(node.args[0]) is not None
    return None if is_flop or is_broadcast else _KINDS.get(node.op)


def _offset(route: Route) -> tuple[int, ...] | None:
    fixed = route.along if isinstance(route, Computed) else route
    return fixed if isinstance(fixed, tuple) else None


def _cached_bytes(
    program: Program, loads: Sequence[tuple[int, int, int | None]], classes: int
) -> float:
    """Reads at offsets share one fetch, unless they reach sites of different parity `classes`."""
    fetches: dict[Place, set[int]] = defaultdict(set)
    read_elsewhere = set()
    for slot, number, route in loads:
        offset = () if route is None else _offset(program.routes[route])
        stream = -1 - (route or 0) if offset is None else sum(offset) % classes
        fetches[slot, number].add(stream)
        if route is not None:
            read_elsewhere.add((slot, number))
    moves = Counter({place: len(streams) for place, streams in fetches.items()})
    for place in program.stores:  # a cache fetches a line before it writes there
        is_in_place = place in fetches and place not in read_elsewhere and not program.fails
        moves[place] += 1 if is_in_place else 2
    return sum(n * program.fields[slot].dtype.itemsize for (slot, _), n in moves.items())
