"""Choose among ways to do the same work, by timing them as the work is done."""

import statistics
from collections.abc import Sequence
from typing import Generic, TypeVar

from canopy.base import disk_cache

T = TypeVar("T")

PATIENCE = 2.0  # times the cost of the trials, which the work must have taken before they begin
ROUNDS = 5
# A turn's first run meets the caches as a rival left them. The other two go opposite ways.
RUNS_IN_A_TURN = 3
_CLEARLY_BETTER = 0.97


class Tuner(Generic[T]):
    """Says which of some candidates is to do the next run. The first is the choice of a rule.

    Once the runs have taken long enough to repay it, the candidates take turns. The winner does
    all later runs, and is kept on disk under the `name` for other processes.
    """

    def __init__(self, name: str, candidates: Sequence[T], cost: float) -> None:
        """`cost` is about the seconds that it takes to get one more candidate ready."""
        self._name, self._candidates = repr(("winner", name, candidates)), candidates
        winner = disk_cache.load(self._name)
        self.is_settled = winner is not None or len(candidates) == 1
        self.choice = candidates[int(winner or 0)]
        self._wait = PATIENCE * cost * (len(candidates) - 1)
        self._runs: list[float] = []  # of the present turn
        self._trials: list[float] = []

    def note(self, seconds: float) -> None:
        """The `choice` has done a run."""
        if self._wait > 0:
            self._wait -= seconds
            return
        self._runs.append(seconds)
        if len(self._runs) < RUNS_IN_A_TURN:
            return
        trials, count = self._trials, len(self._candidates)
        trials.append(sum(self._runs[-2:]))
        self._runs.clear()
        turn = len(trials) % count
        if len(trials) == ROUNDS * count:
            # Each against the first in its own round, since the host's other load comes and goes.
            ratios = [
                statistics.median(map(float.__truediv__, trials[n::count], trials[::count]))
                for n in range(count)
            ]
            turn = ratios.index(min(ratios)) if min(ratios) < _CLEARLY_BETTER else 0
            disk_cache.store(self._name, str(turn).encode())
            self.is_settled = True
        self.choice = self._candidates[turn]
