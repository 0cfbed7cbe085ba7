"""Remember on disk that a kernel has passed its spot check."""

import numpy as np

from canopy.backends.interface import Backend
from canopy.base import disk_cache
from canopy.engines.compiled import spot_check
from canopy.ir.inputs import Inputs
from canopy.task.sweep import Sweep
from canopy.tracing.trace import Trace


class Verdict:
    """That of one stored trace, as code for this processor, these layouts and this kind of sweep.

    As within a job, it stands for any values in the fields. Only a pass is kept.
    """

    def __init__(
        self, backend: Backend, trace: Trace, sweep: Sweep, inputs: Inputs, kind: str
    ) -> None:
        sites, self._source = sweep.sites, ""
        # If NumPy is to act on floating-point errors, the real task must get its chance to.
        if trace.name and set(np.geterr().values()) <= {"ignore", "warn"}:
            domains = sites.domain, *(storage.domain for storage in inputs.storages)
            code = backend.target(), [(x.layout.lanes, x.layout.axes) for x in domains]
            check = spot_check.CHECKED_SITES, sites.domain.world.size, sites.parity, sites.size
            self._source = repr(("passed", trace.name, kind, code, check))

    def is_known(self) -> bool:
        return bool(self._source) and disk_cache.load(self._source) is not None

    def keep(self) -> None:
        if self._source:
            disk_cache.store(self._source, b"")
