"""Emulated hardware. It knows nothing of lattices."""

from typing import TYPE_CHECKING

from machine.errors import CanopyError

__all__ = ["CanopyError", "Machine", "Schedule", "Timing", "allreduce_seconds", "simulate"]

if TYPE_CHECKING:
    from machine.collectives.allreduce import allreduce_seconds
    from machine.schedule import Schedule
    from machine.simulator.simulation import simulate
    from machine.simulator.timing import Timing
    from machine.spec.machine import Machine
else:  # so that the error alone needs no NumPy
    from machine import lazy

    __getattr__, __dir__ = lazy.on_first_use(
        globals(),
        {
            "Machine": "machine.spec.machine",
            "Schedule": "machine.schedule",
            "Timing": "machine.simulator.timing",
            "allreduce_seconds": "machine.collectives.allreduce",
            "simulate": "machine.simulator.simulation",
        },
    )
