"""One Python task per lattice site: compiled to SIMD code, and timed on emulated machines."""

from typing import TYPE_CHECKING

from canopy.base.errors import CanopyError, ConvergenceError, PredictionError
from canopy.base.progress import progress
from canopy.ranks import ending as _ending

__all__ = [
    "CanopyError",
    "ConvergenceError",
    "Field",
    "Grid",
    "Job",
    "Machine",
    "PredictionError",
    "Report",
    "Site",
    "atomic_write",
    "check_writable",
    "collectives",
    "load_checkpoint",
    "models",
    "progress",
    "save_checkpoint",
    "study",
]

if TYPE_CHECKING:
    from canopy import collectives, models, study
    from canopy.base.files import atomic_write, check_writable
    from canopy.job.checkpoint import load_checkpoint, save_checkpoint
    from canopy.job.job import Job
    from canopy.job.report import Report
    from canopy.lattice.field import Field
    from canopy.lattice.grid import Grid
    from canopy.task.site import Site
    from machine import Machine
else:  # only those who use a name pay for its import
    from machine import lazy as _lazy

    __getattr__, __dir__ = _lazy.on_first_use(
        globals(),
        {
            "Field": "canopy.lattice.field",
            "Grid": "canopy.lattice.grid",
            "Job": "canopy.job.job",
            "Machine": "machine",
            "Report": "canopy.job.report",
            "Site": "canopy.task.site",
            "atomic_write": "canopy.base.files",
            "check_writable": "canopy.base.files",
            "collectives": "canopy.collectives",
            "load_checkpoint": "canopy.job.checkpoint",
            "models": "canopy.models",
            "save_checkpoint": "canopy.job.checkpoint",
            "study": "canopy.study",
        },
    )

_ending.watch()
