"""Choose among ways to do the same work, by timing them as the work is done."""

import statistics
from collections.abc import Sequence
from operator import truediv
from typing import Generic, TypeVar

from canopy.base import disk_cache

T = TypeVar("T")

PATIENCE = 2.0  # times the cost of the trials, which the work must have taken before they begin
FEWEST_ROUNDS, MOST_ROUNDS = 3, 7
# A turn's first run meets the caches as a rival left them. The other two go opposite ways.
RUNS_IN_A_TURN = 3
_CLEARLY_BETTER = 0.97
_HOPELESS = 1.1  # times the leader's time, in every round so far


class Tuner(Generic[T]):
    """Says which of some candidates is to do the next run. The first is the choice of a rule.

    Once the runs have taken long enough to repay it, the candidates take turns, and hopeless ones
    drop out. The winner does all later runs, and is kept on disk under the `name`.
    """

    def __init__(self, name: str, candidates: Sequence[T], cost: float) -> None:
        """`cost` is about the seconds that it takes to get one more candidate ready."""
        self._name, self._candidates = repr(("winner", name, candidates)), candidates
        winner = disk_cache.load(self._name)
        self.is_settled = winner is not None or len(candidates) == 1
        self.choice = candidates[int(winner or 0)]
        self._wait = PATIENCE * cost * (len(candidates) - 1)
        self._runs: list[float] = []  # of the present turn
        self._trials: dict[int, list[float]] = {n: [] for n in range(len(candidates))}  # by round

    def note(self, seconds: float) -> None:
        """The `choice` has done a run."""
        if self._wait > 0:
            self._wait -= seconds
            return
        self._runs.append(seconds)
        if len(self._runs) < RUNS_IN_A_TURN:
            return
        self._trials[self._turn()].append(sum(self._runs[-2:]))
        self._runs.clear()
        if (
            len(rounds := set(map(len, self._trials.values()))) == 1
            and max(rounds) >= FEWEST_ROUNDS
        ):
            self._weed_out(is_last=max(rounds) == MOST_ROUNDS)
        self.choice = self._candidates[self._turn()]
        if len(self._trials) == 1:
            disk_cache.store(self._name, str(self._turn()).encode())
            self.is_settled = True

    def _turn(self) -> int:
        return min(self._trials, key=lambda n: len(self._trials[n]))

    def _weed_out(self, is_last: bool) -> None:
        """Times are compared within a round, since the host's other load comes and goes."""
        trials = self._trials
        usual = list(map(statistics.median, zip(*trials.values(), strict=True)))
        scores = {n: statistics.median(map(truediv, x, usual)) for n, x in trials.items()}
        if 0 in scores:
            scores[0] *= _CLEARLY_BETTER
        leader = min(scores, key=scores.__getitem__)
        self._trials = {
            n: x
            for n, x in trials.items()
            if n == leader or (not is_last and min(map(truediv, x, trials[leader])) < _HOPELESS)
        }
