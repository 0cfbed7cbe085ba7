"""The CPU back end, and its kernels."""

import copy
import functools
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from canopy.backends.cpu import listing, scalar
from canopy.backends.cpu.addressing import FieldLayout
from canopy.backends.cpu.buffer import Host, HostBuffer
from canopy.backends.cpu.code import Code
from canopy.backends.cpu.launch import CpuLaunch, SplitLaunch
from canopy.backends.cpu.setting import Edges, Setting
from canopy.backends.cpu.tables import FIRST_ADDRESS, Tables, boundary_tables, make_tables
from canopy.backends.cpu.tactics import Tactics
from canopy.backends.interface import Backend, Boundary, Kernel, Pass, Step, Totals
from canopy.ir.analysis import Analysis
from canopy.ir.inputs import Inputs
from canopy.lattice import memory
from canopy.lattice.arrangement import Arrangement
from canopy.lattice.domain import Domain
from canopy.lattice.ghosts import Ghosts
from canopy.lattice.sets import SiteCache, Sites, Where
from canopy.lattice.storage import Storage
from canopy.task.sweep import Sweep

if TYPE_CHECKING:
    from canopy.backends.cpu.wavefront import Wavefronts
    from canopy.ir.cutting import Side


class Cpu(Host, Backend):
    """Runs one site in each SIMD lane, on `workers` threads, whose number changes no result."""

    def __init__(self, workers: int) -> None:
        self._workers, self._tables = workers, SiteCache()

    def compile(
        self,
        analysis: Analysis,
        swept: Domain,
        fields: Sequence[Storage],
        jitter: float = 0,
        like: Analysis | None = None,
    ) -> Kernel:
        layouts, layout = _layouts(analysis, swept, fields), swept.layout
        setting = Setting(layouts, layout.lanes, layout.axes, Edges.of(swept), jitter)
        if like is not None:
            model = Code(like, setting._replace(fields=_layouts(like, swept, fields)))
            setting = setting._replace(walk=(model.lanes, model.chunk))
        return CpuKernel(Code(analysis, setting), self._workers, self._tables)

    def wavefront(self, steps: Sequence[Step]) -> Pass:
        return self._wavefronts.get(steps)

    @functools.cached_property
    def _wavefronts(self) -> "Wavefronts":
        """A small job has no pass, and is spared the import."""
        from canopy.backends.cpu.wavefront import Wavefronts

        return Wavefronts()


def _layouts(analysis: Analysis, swept: Domain, fields: Sequence[Storage]) -> list[FieldLayout]:
    types = analysis.program.fields
    orders = [storage.arrangement for storage in fields] + [
        Arrangement.of(np.array(x.outside, x.dtype), swept.layout) for x in types[len(fields) :]
    ]
    return [FieldLayout(x.dtype, x.outside, order) for x, order in zip(types, orders, strict=False)]


class CpuKernel(Kernel):
    """A program's machine code for the host.

    Kernels that walk alike, such as an operator and its adjoint, share their tables.
    """

    def __init__(self, code: Code, workers: int, tables: SiteCache) -> None:
        self.analysis, self.is_alike = code.analysis, code.setting.walk == (code.lanes, code.chunk)
        self.code, self._workers, self._tables = code, workers, tables
        self._tactics = Tactics(0)  # those of the last launch, whose code is at hand

    def launch(
        self,
        sites: Sites,
        wheres: Sequence[Where],
        ghosts: Ghosts,
        boundary: Boundary | None = None,
    ) -> CpuLaunch:
        followed = [wheres[address] for address in self.analysis.followed]
        walk = self.code.lanes, self.code.chunk, listing.may_list(self.analysis)
        tables = self._tables.get(
            sites,
            followed,
            (*walk, weakref.ref(ghosts)),
            lambda: self._made_tables(sites, followed, ghosts),
        )
        if not (self.code.setting.edges.are_ragged or tables.listed_bits):  # it stages no offset
            shuffles = tables.runs[:, FIRST_ADDRESS + 1 :: 2].min(axis=0, initial=0)
            assert not shuffles[[isinstance(x, tuple) for x in followed]].any()
        given = tables, sites.domain, self._workers
        if boundary is None:
            launch = CpuLaunch(self.code, *given)
        else:
            kernel = cast(CpuKernel, boundary.kernel)
            own = kernel.boundary_tables(sites, wheres, ghosts, boundary.sides)
            launch = SplitLaunch(self.code, *given, (kernel.code, own))
        self._tactics = launch.tactics
        return launch

    def boundary_tables(
        self, sites: Sites, wheres: Sequence[Where], ghosts: Ghosts, sides: Sequence["Side"]
    ) -> Tables:
        """For this kernel as a `Boundary`. The `wheres` are the other's."""
        origins = [*((x, None) for x in range(len(wheres))), *sides]
        used = [origins[address] for address in self.analysis.followed]
        followed = [wheres[address] for address, _ in used]
        chosen = {n: is_ghost for n, (_, is_ghost) in enumerate(used) if is_ghost is not None}
        tables = boundary_tables(sites, followed, self.code.lanes, self.code.chunk, ghosts, chosen)
        return self._listed_if_better(tables, followed)

    def try_site(
        self, slot: int, sweep: Sweep, inputs: Inputs, wheres: Sequence[Where], ghosts: Ghosts
    ) -> tuple[Totals, dict[int, NDArray[Any]]]:
        code, followed = self.code, [wheres[address] for address in self.analysis.followed]
        tables = self._made_tables(sweep.sites, followed, ghosts, only=slot)
        storages, stored = list(map(copy.copy, inputs.storages)), self.analysis.stores
        for storage in map(storages.__getitem__, stored):
            assert isinstance(storage.buffer, HostBuffer)
            sites = storage.arrangement.room(1)
            stretches = storage.buffer.raw.reshape(-1, sites * storage.site_bytes)
            storage.spare = HostBuffer(memory.allocate(stretches.shape[1]))
            storage.spare.raw[:] = stretches[slot // sites]
            # Aim each store so that this one stretch of sites lands in the small spare.
            storage.spare.address -= slot // sites * storage.spare.nbytes
        unshuffled = self._tactics.unshuffled & tables.unshuffled  # it may be another set's
        tactics = self._tactics._replace(listed_bits=tables.listed_bits, unshuffled=unshuffled)
        launch = CpuLaunch(code, tables, sweep.sites.domain, 1, tactics)
        totals = launch.run(
            inputs._replace(storages=tuple(storages)), sweep.seed, sweep.epoch, stored
        )
        values = {
            n: x.get(np.array(slot % x.arrangement.room(1)), np.arange(x.components), x.spare)
            for n, x in enumerate(storages)
            if n in stored
        }
        return totals, values

    def _made_tables(
        self, sites: Sites, followed: list[Where], ghosts: Ghosts, only: int | None = None
    ) -> Tables:
        if self.code.lanes == 1:
            return scalar.make_tables(sites, self.code.chunk, only)
        tables = make_tables(sites, followed, self.code.lanes, self.code.chunk, ghosts, only)
        if only is not None:
            bits = self._tactics.listed_bits
            return listing.listed(tables, followed, bits) if bits else tables
        return self._listed_if_better(tables, followed)

    def _listed_if_better(self, tables: Tables, followed: list[Where]) -> Tables:
        is_better = listing.may_list(self.analysis) and listing.pays(tables)
        return listing.listed(tables, followed) if is_better else tables

    def assembly(self) -> str:
        return self.code.variant(self._tactics).assembly()
