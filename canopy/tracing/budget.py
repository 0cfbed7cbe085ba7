"""How much tracing a task is worth. It is counted and not timed, so that every run ends alike."""

from canopy.tracing.signals import Untraceable

STEPS = 700_000  # each is about the time that it takes to add an operation to the graph
CALL = 20  # the steps of one operator or NumPy call, apart from its operations
MAX_OPERATIONS = 100_000
TOO_LONG = "is too long to compile"


class Budget:
    """One is shared by all the attempts at a trace."""

    def __init__(self) -> None:
        self._left = STEPS

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise too_long()

    def grow(self, size: int) -> None:
        """Pay for one more operation in a graph of this size."""
        self._left -= 1
        if self._left < 0 or size > MAX_OPERATIONS:
            raise too_long()


def too_long() -> Untraceable:
    return Untraceable(
        TOO_LONG,
        "Write a long loop as a `for` statement over a range, in a file; or use "
        "operations on whole arrays, such as `@`; or split the task.",
    )
