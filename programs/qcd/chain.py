"""A Markov chain of gauge fields, with its measurements and its checkpoint."""

import time
from pathlib import Path
from typing import Any, Self

import numpy as np

import canopy
from programs.common import ranks

# Another value of one of these would make another chain.
FIXED = ("lattice", "beta", "overrelax", "precision", "start")
SAVING_SHARE = 0.05  # of the host's time, at most


class Chain:
    """The latest gauge field and all measurements so far, from which a run can resume."""

    def __init__(
        self,
        job: canopy.Job,
        links: canopy.Field,
        settings: dict[str, Any],
        checkpoint: Path | None,
    ) -> None:
        self.links, self.settings = links, settings
        self.plaquettes: list[float] = []
        self.loops: list[complex] = []
        self._job, self._checkpoint, self._next_save = job, checkpoint, 0.0

    @classmethod
    def resume(cls, job: canopy.Job, checkpoint: Path, given: dict[str, Any]) -> Self:
        state = canopy.load_checkpoint(checkpoint, job)
        if state.get("program") != "heatbath":
            raise canopy.CanopyError(f"{checkpoint} is a checkpoint, but not of the heat bath.")
        saved = state["settings"] | {"lattice": state["links"].grid.shape}
        for name in FIXED:
            if name in given and name in saved and given[name] != saved[name]:
                raise canopy.CanopyError(
                    f"The chain in {checkpoint} has {name} {saved[name]}, not {given[name]}.\n"
                    "Leave the option out, or start a new chain from a saved field."
                )
        chain = cls(job, state["links"], saved | given, checkpoint)
        chain.plaquettes, chain.loops = state["plaquettes"].tolist(), state["loops"].tolist()
        if len(chain) > chain.goal:
            raise canopy.CanopyError(
                f"The chain in {checkpoint} has made {len(chain)} sweeps, more than the "
                f"{chain.goal} asked for.\nwarmup and sweeps count from the chain's beginning."
            )
        return chain

    @property
    def goal(self) -> int:
        return int(self.settings["warmup"] + self.settings["sweeps"])

    def __len__(self) -> int:
        return len(self.plaquettes)

    def record(self, plaquette: float, loop: complex) -> None:
        """Note a sweep's measurements, and save as often as that stays cheap."""
        self.plaquettes.append(plaquette)
        self.loops.append(loop)
        if self._checkpoint is None:
            return
        began = time.monotonic()
        # One rank's clock decides for all.
        if ranks.once(self._job, lambda: began >= self._next_save) or len(self) == self.goal:
            canopy.save_checkpoint(
                self._checkpoint,
                self._job,
                program="heatbath",
                settings=self.settings,
                links=self.links,
                plaquettes=np.array(self.plaquettes),
                loops=np.array(self.loops),
            )
            self._next_save = began + (time.monotonic() - began) / SAVING_SHARE
