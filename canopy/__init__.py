"""One Python task per lattice site: compiled to SIMD code, and timed on emulated machines."""

from typing import TYPE_CHECKING

from canopy.base import platforms as _platforms  # noqa: F401  first, as it may refuse

# isort: split
from canopy.base import interrupts as _interrupts
from canopy.base.errors import CanopyError, ConvergenceError, PredictionError
from canopy.base.progress import progress
from canopy.ranks import ending as _ending

__all__ = [
    "CanopyError",
    "Coalescing",
    "ConvergenceError",
    "Field",
    "Grid",
    "Job",
    "Machine",
    "PredictionError",
    "Report",
    "Site",
    "atomic_write",
    "check_memory",
    "check_writable",
    "collectives",
    "fft",
    "load_checkpoint",
    "models",
    "open_text",
    "partition",
    "progress",
    "refuse_prediction",
    "save_checkpoint",
    "solvers",
    "study",
    "write_npy",
    "write_records",
]

if TYPE_CHECKING:
    from canopy import collectives, models, solvers, study
    from canopy.base.files import check_writable
    from canopy.base.hardware import Machine, open_text
    from canopy.base.records import write_records
    from canopy.fourier.transform import fft
    from canopy.job.advice import refuse_prediction
    from canopy.job.checkpoint import load_checkpoint, save_checkpoint
    from canopy.job.files import atomic_write, write_npy
    from canopy.job.job import Job
    from canopy.job.report import Report
    from canopy.lattice.handles import Field, Grid
    from canopy.lattice.memory import check_memory
    from canopy.lattice.metis import partition
    from canopy.schedule.coalescing import Coalescing
    from canopy.task.site import Site
else:  # only those who use a name pay for its import
    from _canopy import lazy as _lazy

    __getattr__, __dir__ = _lazy.on_first_use(
        globals(),
        __name__,
        {
            "": "collectives models solvers study",
            "base.files": "check_writable",
            "base.hardware": "Machine open_text",
            "base.records": "write_records",
            "fourier.transform": "fft",
            "job.advice": "refuse_prediction",
            "job.files": "atomic_write write_npy",
            "job.checkpoint": "load_checkpoint save_checkpoint",
            "job.job": "Job",
            "job.report": "Report",
            "lattice.handles": "Field Grid",
            "lattice.memory": "check_memory",
            "lattice.metis": "partition",
            "schedule.coalescing": "Coalescing",
            "task.site": "Site",
        },
    )

_interrupts.watch()
_ending.watch()
