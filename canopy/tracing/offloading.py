"""Under `offload`: find the parts of a trace that an owner had better work out itself."""

import pickle
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from canopy.base import disk_cache
from canopy.ir.program import fixed_part
from canopy.task.demands import Access, Offload, Part
from canopy.tracing.trace import Trace

NO_TRACE = "it has no trace that holds, and so no graph to cut."

_NOT_SMALLER = "no result that needs only the owner's values is smaller than those values."
_IN_LOOPS = "it has a loop that is not unrolled, or its work differs too much from site to site."
_ALL_LOCAL = "the reads that it could make smaller are not among the remote ones."

Read = tuple[int, Part]  # with the address at which a site asks for it


class Cut(NamedTuple):
    """The `results` of the tuned program that take the place of some `reads` at one address."""

    address: int  # of the loads
    reads: list[Read]
    results: list[int]
    offload: Offload


class Cuts(NamedTuple):
    """All of one trace's. `reason` says why, if no result should travel."""

    cuts: list[Cut]
    reason: str = ""

    @property
    def offloads(self) -> dict[Read, Offload]:
        return {read: cut.offload for cut in self.cuts for read in cut.reads}


NO_CUTS = Cuts([])

_known: weakref.WeakKeyDictionary[Trace, Cuts] = weakref.WeakKeyDictionary()


def cuts_of(trace: Trace) -> Cuts:
    trace = trace.original
    if trace.notes is not None:
        return Cuts([], _IN_LOOPS)
    if trace not in _known:

        def found() -> bytes:
            return pickle.dumps(list(_cuts(trace)))

        # A stored trace's name covers Canopy's own source too.
        cuts = pickle.loads(
            disk_cache.cached(f"cuts {trace.name}", found) if trace.name else found()
        )
        _known[trace] = Cuts(cuts, _ALL_LOCAL if cuts else _NOT_SMALLER)
    return _known[trace]


def _cuts(trace: Trace) -> Iterator[Cut]:
    from canopy.ir import passes
    from canopy.ir.cutting import Remote
    from canopy.tracing.cost import flops_of

    if not (by_address := _reads_by_address(trace)):
        return
    program, textbook = passes.tuned(trace.program), trace.program.graph.textbook()
    remote, names = (
        Remote(program, [*program.all_roots, trace.choice]),
        dict[tuple[int, ...], int](),
    )
    flops_left, pieces = trace.cost.flops, 0  # pieces on different paths may have more together
    for address, reads in by_address.items():
        loads = remote.loads(address)
        brought = {
            read: [loads[x] for x in _numbers(trace, read[1]) if x in loads] for read in reads
        }
        for piece in remote.pieces(address, brought.values()):
            own = [read for read, refs in brought.items() if refs and refs[0] in piece]
            sizes = {ref: program.graph.ops[ref].dtype.itemsize for ref in piece}
            if not own or min(sizes.values()) >= (asked := _fewest_bytes(trace, own)):
                continue  # as for most stencils, which then need not import SciPy
            results = remote.narrowest(piece)
            if (nbytes := sum(map(sizes.__getitem__, results))) < asked:
                flops = min(flops_of(textbook, results)[()], flops_left)
                value = names.setdefault(remote.name(results), len(names))
                yield Cut(address, own, results, Offload(pieces, value, nbytes, flops))
                flops_left, pieces = flops_left - flops, pieces + 1


def _reads_by_address(trace: Trace) -> dict[int, dict[Read, Access]]:
    """A read that only some sites make is asked for at an address of its own."""
    addresses, found = trace.program.addresses, defaultdict[int, dict[Read, Access]](dict)
    for access in (x for pattern in trace.patterns for x in pattern.reads):
        fixed = fixed_part(addresses[access.address])
        loaded = access.address if fixed is None else addresses.index(fixed)
        found[loaded][access.address, access.part] = access
    return found


def _numbers(trace: Trace, part: Part) -> list[tuple[int, int]]:
    parts = trace.program.fields[part.slot].parts
    return [(part.slot, k * parts + n) for k in part.components for n in range(parts)]


def _fewest_bytes(trace: Trace, reads: list[Read]) -> int:
    """That any site asks for, if it makes one of these reads."""
    nbytes = Counter[tuple[int, int]]()
    for number, pattern in enumerate(trace.patterns):
        sizes = {(x.address, x.part): x.nbytes for x in pattern.reads}
        for read in sizes.keys() & reads:
            nbytes[number, read[0]] += sizes[read]
    return min(nbytes.values())
