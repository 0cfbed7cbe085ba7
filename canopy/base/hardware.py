"""All that the runtime takes from the package `machine`, each name when it is first used.

No other module of the runtime imports that package: a user's `machine.py` may have its name.
"""

from typing import TYPE_CHECKING

from _canopy import lazy

if TYPE_CHECKING:
    from machine.collectives.algorithms import MOST_BLOCKS_TRIED, Algorithm, Plan, Planner
    from machine.collectives.allreduce import allreduce_seconds
    from machine.collectives.halving import cuts
    from machine.collectives.stages import Blocks, Transpose, working
    from machine.errors import CanopyError
    from machine.intrinsics import copy_slice, prefetch
    from machine.jit import bare_jit, end_allowance, instruction, jit, plain_if_short
    from machine.models import allreduce, cg, energy, fft, read_chain, restart
    from machine.schedule import Schedule
    from machine.simulator.floorplan import Floorplan, floorplan, places
    from machine.simulator.mix import Mix, speed_at
    from machine.simulator.overflow import refusing_overflow
    from machine.simulator.simulation import simulate
    from machine.simulator.timing import DetailedTiming, Timeline, Timing
    from machine.spec.machine import Machine
    from machine.spec.network import MAX_NODES
    from machine.spec.parameter import Parameter
    from machine.spec.values import whole_numbers
    from machine.spec.writer import as_toml, assembled
    from machine.text import open_text
    from machine.topology.network import Placement
else:
    __getattr__, __dir__ = lazy.on_first_use(
        globals(),
        "_canopy.machine",
        {
            "collectives.algorithms": "MOST_BLOCKS_TRIED Algorithm Plan Planner",
            "collectives.allreduce": "allreduce_seconds",
            "collectives.halving": "cuts",
            "collectives.stages": "Blocks Transpose working",
            "errors": "CanopyError",
            "intrinsics": "copy_slice prefetch",
            "jit": "bare_jit end_allowance instruction jit plain_if_short",
            "models": "allreduce cg energy fft read_chain restart",
            "schedule": "Schedule",
            "simulator.floorplan": "Floorplan floorplan places",
            "simulator.mix": "Mix speed_at",
            "simulator.overflow": "refusing_overflow",
            "simulator.simulation": "simulate",
            "simulator.timing": "DetailedTiming Timeline Timing",
            "spec.machine": "Machine",
            "spec.parameter": "Parameter",
            "spec.network": "MAX_NODES",
            "spec.values": "whole_numbers",
            "spec.writer": "as_toml assembled",
            "text": "open_text",
            "topology.network": "Placement",
        },
    )
