"""The CPU back end, and its kernels."""

import copy
import itertools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.backends.cpu.buffer import Host, HostBuffer
from canopy.backends.cpu.launch import Code, CpuLaunch
from canopy.backends.cpu.loops import Loops
from canopy.backends.cpu.staging import FieldLayout
from canopy.backends.cpu.tables import make_tables
from canopy.backends.interface import Backend, Kernel, Totals
from canopy.backends.llvm import native
from canopy.ir.analysis import Analysis
from canopy.ir.inputs import Inputs
from canopy.lattice.domain import Domain
from canopy.lattice.ghosts import Ghosts
from canopy.lattice.layout import lanes_for
from canopy.lattice.sets import SiteCache, Sites, Where
from canopy.lattice.storage import Storage
from canopy.task.sweep import Sweep

_CHUNK_OPERATIONS = 1 << 15  # enough to hide the cost of starting a chunk


class Cpu(Host, Backend):
    """Runs one site in each SIMD lane, on `workers` threads, whose number changes no result."""

    def __init__(self, workers: int) -> None:
        self._workers, self._tables = workers, SiteCache()

    def compile(
        self, analysis: Analysis, swept: Domain, fields: Sequence[Storage], jitter: float = 0
    ) -> Kernel:
        domains = itertools.chain((storage.domain for storage in fields), itertools.repeat(swept))
        layouts = [
            FieldLayout(x.dtype, x.outside, lanes_for(x.dtype.itemsize, domain.layout.lanes))
            for x, domain in zip(analysis.program.fields, domains, strict=False)
        ]
        loops = Loops(analysis, layouts, swept.layout.lanes, jitter)
        operations = len(analysis.ops) + len(analysis.program.stores) + 1
        chunk = max(4, _CHUNK_OPERATIONS // operations)
        compiled = native.compile_ir(str(loops.code.module))
        code = Code(
            analysis, compiled, loops.signature, loops.varying, loops.lanes, operations, chunk
        )
        return CpuKernel(code, self._workers, self._tables)


class CpuKernel(Kernel):
    """A program's machine code for the host.

    Kernels that walk alike, such as an operator and its adjoint, share their tables.
    """

    def __init__(self, code: Code, workers: int, tables: SiteCache) -> None:
        self.analysis = code.analysis
        self._code, self._workers, self._tables = code, workers, tables

    def launch(self, sites: Sites, wheres: Sequence[Where], ghosts: Ghosts) -> CpuLaunch:
        followed = [wheres[address] for address in self.analysis.followed]
        walk = self._code.lanes, self._code.chunk
        tables = self._tables.get(
            sites,
            followed,
            (*walk, weakref.ref(ghosts)),
            lambda: make_tables(sites, followed, *walk, ghosts),
        )
        return CpuLaunch(self._code, tables, sites.domain, self._workers)

    def try_site(
        self, slot: int, sweep: Sweep, inputs: Inputs, wheres: Sequence[Where], ghosts: Ghosts
    ) -> tuple[Totals, dict[int, NDArray[Any]]]:
        code, followed = self._code, [wheres[address] for address in self.analysis.followed]
        tables = make_tables(sweep.sites, followed, code.lanes, code.chunk, ghosts, only=slot)
        storages, stored = list(map(copy.copy, inputs.storages)), self.analysis.stores
        for storage in map(storages.__getitem__, stored):
            assert isinstance(storage.buffer, HostBuffer)
            group = storage.buffer.raw.reshape(-1, storage.lanes * storage.site_bytes)
            storage.spare = HostBuffer(group[slot // storage.lanes].copy())
            # Aim each store so that this one group of sites lands in the small spare.
            storage.spare.address -= slot // storage.lanes * storage.spare.nbytes
        launch = CpuLaunch(code, tables, sweep.sites.domain, workers=1)
        totals = launch.run(
            inputs._replace(storages=tuple(storages)), sweep.seed, sweep.epoch, stored
        )
        values = {
            n: x.get(np.array(slot % x.lanes), np.arange(x.components), x.spare)
            for n, x in enumerate(storages)
            if n in stored
        }
        return totals, values

    def assembly(self) -> str:
        return self._code.native.assembly()
