"""Emulated hardware. It knows nothing of lattices.

Its modules import each other relatively, as the runtime loads them under another name (`_canopy`).
"""

from typing import TYPE_CHECKING

from _canopy import lazy

__all__ = ["CanopyError", "Machine", "Schedule", "Timing", "allreduce_seconds", "simulate"]

if TYPE_CHECKING:
    from .collectives.allreduce import allreduce_seconds
    from .errors import CanopyError
    from .schedule import Schedule
    from .simulator.simulation import simulate
    from .simulator.timing import Timing
    from .spec.machine import Machine
else:  # so that the error alone needs no NumPy
    __getattr__, __dir__ = lazy.on_first_use(
        globals(),
        "_canopy.machine",
        {
            "collectives.allreduce": "allreduce_seconds",
            "errors": "CanopyError",
            "schedule": "Schedule",
            "simulator.simulation": "simulate",
            "simulator.timing": "Timing",
            "spec.machine": "Machine",
        },
    )
