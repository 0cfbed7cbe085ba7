"""A program's machine code, in each of its variants."""

import functools
import math

from canopy.backends.cpu import batching
from canopy.backends.cpu.frame import Signature
from canopy.backends.cpu.prefetching import leading
from canopy.backends.cpu.setting import Setting, streamed, varying
from canopy.backends.cpu.tactics import STRANDED, Tactics, batched_beyond
from canopy.backends.llvm import bulky, libraries, native
from canopy.backends.llvm.native import NativeCode
from canopy.base import disk_cache
from canopy.ir.analysis import Analysis
from canopy.ir.digest import digest
from canopy.ir.loops import loops_among, nests
from canopy.ir.operations import Loop

_CHUNK_OPERATIONS = 1 << 15  # enough to hide the cost of starting a chunk
_CHUNK_BYTES = 1 << 16  # a wavefront keeps several of each sweep in the cache
_FEWEST_VECTORS = 4
_MOST_SPECIALISED = 2  # sets of unshuffled addresses, for each of which there is code
_USUAL_TRIPS = 16  # of a loop whose length is not known
_SECONDS_TO_COMPILE = 0.02, 1e-4  # roughly: for any kernel, and for each operation


class Code:
    """How a program's kernel is to be called, and its machine code for any tactics.

    All variants take the same frame and tables, and give the same bits.
    """

    def __init__(self, analysis: Analysis, setting: Setting) -> None:
        self.analysis, self.setting = analysis, setting
        self.signature = Signature(analysis)
        self.varying = varying(analysis)  # the totals that each chunk works out
        self.lanes = setting.lanes(analysis)
        self.may_stream = bool(streamed(analysis, setting.fields, self.lanes))
        at_first, later = (bulky.are_shared(analysis.ops, x) for x in (False, True))
        self.may_inline = at_first and not later
        self.length = batching.length_to_split(analysis, self.lanes)
        # These two are for one vector. A number counts once, at however many sites it is read.
        self.operations = len(analysis.ops) + len(analysis.program.stores) + 1
        loaded = {(slot, n) for (slot, _), numbers in analysis.loads.items() for n in numbers}
        sizes = (setting.fields[x].dtype.itemsize for x, _ in (*loaded, *analysis.program.stores))
        self.nbytes = self.lanes * max(1, sum(sizes))
        self.work = self.operations + _more_trips(analysis)
        most = min(_CHUNK_OPERATIONS // self.work, _CHUNK_BYTES // self.nbytes)
        loops_long = self.work >= 2 * self.operations  # and a loop stays decoded
        is_batched = self.length > batched_beyond() and not loops_long
        fewest = batching.vectors_in_a_batch(setting.block_lanes) if is_batched else _FEWEST_VECTORS
        self.chunk = setting.walk[1] if setting.walk else max(fewest, most)  # vectors
        self.seconds_to_compile = _SECONDS_TO_COMPILE[0] + _SECONDS_TO_COMPILE[1] * self.operations
        self._variants: dict[Tactics, NativeCode] = {}

    @functools.cached_property
    def name(self) -> str:
        """Equal, in any process, for those whose variants are equal."""
        program, axes = self.analysis.program, self.setting.axes
        prefetched = [leading(program, self.analysis.loads, axes, x) for x in (False, True)]
        return repr(
            (digest(program), self.setting, prefetched, native.toolchain(), native.has_fma())
        )

    def has_variant(self, tactics: Tactics) -> bool:
        return self._possible(tactics) in self._variants

    def variant(self, tactics: Tactics) -> NativeCode:
        tactics = self._possible(tactics)
        if tactics not in self._variants:
            text = self._text(tactics)
            libraries.link(text)
            self._variants[tactics] = native.compile_ir(text)
        return self._variants[tactics]

    def _possible(self, tactics: Tactics) -> Tactics:
        if not self.length or (tactics.strands and self.length <= STRANDED):
            tactics = tactics._replace(splits=False, strands=False, unshuffled=0)
        streams, unshuffled = tactics.streams and self.may_stream, self._usable(tactics.unshuffled)
        return tactics._replace(streams=streams, unshuffled=unshuffled)

    def _usable(self, unshuffled: int) -> int:
        """Those of these addresses for which to leave out the tests.

        A kernel whose offsets are parameters meets many tables, which are to share a few variants.
        """
        known = {tactics.unshuffled for tactics in self._variants} - {0}
        anew = unshuffled if len(known) < _MOST_SPECIALISED else 0
        return max((x for x in known if x & unshuffled == x), key=int.bit_count, default=anew)

    def _text(self, tactics: Tactics) -> str:
        def write() -> bytes:
            from canopy.backends.cpu.loops import Loops  # a warm start needs none of the emitter

            return str(Loops(self.analysis, self.setting, tactics).code.module).encode()

        software = disk_cache.software()
        source = repr(("kernel", software, self.name, tactics))
        return (disk_cache.cached(source, write) if software else write()).decode()


def _more_trips(analysis: Analysis) -> int:
    """A guess at the operations of the trips after the first."""
    graph = analysis.program.graph
    if not any(type(op) is Loop and op.trips != 1 for op in analysis.ops):
        return 0
    live = graph.live(analysis.program.roots)
    trips = {nest: x.trips or _USUAL_TRIPS for nest, x in loops_among(graph, live).items()}
    around = ((nest[: n + 1] for n in range(len(nest))) for nest in nests(graph, live).values())
    return sum(math.prod(map(trips.__getitem__, x)) - 1 for x in around)
