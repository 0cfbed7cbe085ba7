"""A Markov chain of gauge fields, with its measurements and its checkpoint."""

import time
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

import canopy
from programs.common import ranks

SAVING_SHARE = 0.05  # of the host's time, at most


class Algorithm(NamedTuple):
    """What tells one program's chains from another's."""

    program: str
    name: str
    update: str  # what one update is called
    updates: str  # the plural, which is also the setting that counts them
    defaults: dict[str, Any]


class Chain:
    """The latest gauge field and all measurements so far, from which a run can resume.

    `history` has a list for each thing that is measured, with a value for each update.
    """

    def __init__(
        self,
        job: canopy.Job,
        algorithm: Algorithm,
        links: canopy.Field,
        settings: dict[str, Any],
        checkpoint: Path | None,
    ) -> None:
        self.algorithm, self.links, self.settings = algorithm, links, settings
        self.history: dict[str, list[Any]] = {"plaquettes": []}
        self._job, self._checkpoint, self._next_save = job, checkpoint, 0.0

    @classmethod
    def resume(
        cls, job: canopy.Job, algorithm: Algorithm, checkpoint: Path, given: dict[str, Any]
    ) -> Self:
        state = canopy.load_checkpoint(checkpoint, job)
        _check_program(checkpoint, state.pop("program", None), algorithm)
        links, counts = state.pop("links"), ("warmup", algorithm.updates)
        saved = state.pop("settings") | {"lattice": links.grid.shape}
        for name, value in given.items():
            if name not in counts and value != saved.get(name, value):
                raise canopy.CanopyError(
                    f"The chain in {checkpoint} has {name} {saved[name]}, not {value}.\n"
                    "Leave the option out, or start a new chain from a saved field."
                )
        chain = cls(job, algorithm, links, saved | given, checkpoint)
        chain.history = {name: values.tolist() for name, values in state.items()}
        if len(chain) > chain.goal:
            raise canopy.CanopyError(
                f"The chain in {checkpoint} has made {len(chain)} {algorithm.updates}, more than "
                f"the {chain.goal} asked for.\n"
                f"warmup and {algorithm.updates} count from the chain's beginning."
            )
        return chain

    @property
    def goal(self) -> int:
        return int(self.settings["warmup"] + self.settings[self.algorithm.updates])

    def __len__(self) -> int:
        return len(self.history["plaquettes"])

    def kept(self, name: str) -> NDArray[Any]:
        """The measurements after the warm-up."""
        return np.array(self.history[name][self.settings["warmup"] :])

    def record(self, **measurements: Any) -> None:
        """Note an update's measurements, and save as often as that stays cheap."""
        for name, value in measurements.items():
            self.history.setdefault(name, []).append(value)
        if self._checkpoint is None:
            return
        began = time.monotonic()
        # One rank's clock decides for all.
        if ranks.once(self._job, lambda: began >= self._next_save) or len(self) == self.goal:
            canopy.save_checkpoint(
                self._checkpoint,
                self._job,
                program=self.algorithm.program,
                settings=self.settings,
                links=self.links,
                **{name: np.array(values) for name, values in self.history.items()},
            )
            self._next_save = began + (time.monotonic() - began) / SAVING_SHARE


def _check_program(checkpoint: Path, program: Any, algorithm: Algorithm) -> None:
    if not isinstance(program, str) or program != algorithm.program:
        whose = f"\nThe program {program} saved it." if isinstance(program, str) else ""
        raise canopy.CanopyError(
            f"{checkpoint} is a checkpoint, but not of the {algorithm.name}.{whose}"
        )
