"""When addresses that come from fields have stayed the same for long enough to be planned."""

from typing import Any

_FIRST_WAIT = 3  # sweeps
_REPAID = 64  # sweeps; a plan costs about as much as so many direct ones


class Steadiness:
    """Follows what one task's addresses are computed from, sweep by sweep.

    Each plan that has not repaid itself makes the wait for the next one much longer.
    """

    def __init__(self) -> None:
        self._state: list[Any] | None = None
        self._sweeps, self._wait = 0, _FIRST_WAIT

    def repays_a_plan(self, state: list[Any]) -> bool:
        if state != self._state:
            self._wait *= 8 if self._wait < self._sweeps < self._wait + _REPAID else 1
            self._state, self._sweeps = state, 0
        self._sweeps += 1
        return self._sweeps > self._wait
