"""Jobs that watch a program for the search, and one that replays a real run as a prediction."""

import copy
from collections import deque
from typing import Any

from canopy.base.errors import PredictionError
from canopy.job.job import Job, runner_of
from canopy.job.wavefront import Outcome
from canopy.lattice.geometry import Geometry
from canopy.lattice.handles import Grid, domain_of
from canopy.task import results

Answer = tuple[str, Any]  # a task's name, and what its sweep returned

_MOST_BYTES = 1 << 26  # of the answers that are kept
_BYTES_EACH = 100  # beside the value


class WatchedJob(Job):
    """A job that notes what the search has to know of the program's grids."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.largest: Geometry | None = None  # of those that are cut by the job's layout
        self.fullest = 1  # the most sites of one grid on a node

    def grid(self, shape: Any, boundary: Any = "periodic", nodes: Any = None, **more: Any) -> Grid:
        grid = super().grid(shape, boundary, nodes, **more)
        domain = domain_of(grid)
        self.fullest = max(self.fullest, domain.partition.fullest)
        is_largest = self.largest is None or domain.size > self.largest.size
        if is_largest and nodes is None and more.get("owners") is None:
            self.largest = domain.geometry
        return grid


class NotingJob(WatchedJob):
    """A real job that keeps what its sweeps return, until that grows too large."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._answers: list[Answer] = []
        self._room = _MOST_BYTES

    def sweep(self, task: Any, /, *args: Any, **kwargs: Any) -> Any:
        value = super().sweep(task, *args, **kwargs)
        if self._room > 0:
            is_ready = value is not None and type(value) is not Outcome
            self._room -= _BYTES_EACH + (results.payload(value) if is_ready else 0)
            self._answers.append((_name(task), copy.deepcopy(value) if is_ready else value))
        return value

    def answers(self) -> list[Answer] | None:
        """Once the program has ended."""
        if self._room <= 0:
            return None
        return [(name, x.value if type(x) is Outcome else x) for name, x in self._answers]


class ReplayingJob(Job):
    """A prediction whose sweeps return what those of a real run did.

    No setting of a job changes a value, so a program that tests for convergence takes the same
    steps as it did then. It is not told that this is a prediction.
    """

    def __init__(self, answers: list[Answer], **options: Any) -> None:
        options["predict"] = True
        super().__init__(**options)
        self.answers = deque(answers)  # those still to give

    @property
    def predict(self) -> bool:
        return False

    def sweep(self, task: Any, /, *args: Any, **kwargs: Any) -> Any:
        super().sweep(task, *args, **kwargs)
        name, value = self.answers.popleft() if self.answers else (None, None)
        if name != _name(task):
            raise PredictionError("The program makes other sweeps than in its real run.")
        return runner_of(self).wavefront.outcome(copy.deepcopy(value))


def _name(task: Any) -> str:
    return str(getattr(task, "__qualname__", type(task).__qualname__))
