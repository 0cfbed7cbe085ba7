"""Where a stand-in's original came from, and how to go on from there."""

from typing import Any, NamedTuple, Protocol

from canopy.tracing.guards import Guards
from canopy.tracing.tracer import Tracer


class Source(NamedTuple):
    """How a value is reached from the task and its arguments."""

    name: str  # its variable in the guards
    label: str  # the way to it from the task, the same in every trace
    is_argument: bool = False


class Follower(Protocol):
    """Gives the stand-in for each value that a trace reaches, and leaves a guard for it."""

    tracer: Tracer
    guards: Guards

    def follow(self, value: Any, parent: Source, step: str) -> Any:
        """For `value`, which `step`, such as `[0]` or `.x`, reaches from `parent`."""

    def attribute(self, owner: Any, source: Source, name: str) -> Any: ...

    def assign(self, source: Source, name: str, value: Any) -> None:
        """The task sets an attribute."""

    def fixed(self, value: Any, label: str) -> Any:
        """For a value that is reached in the same way on every sweep."""
