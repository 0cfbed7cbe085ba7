"""Tell the user what a trace has shown that is seldom meant."""

from canopy.base.launcher import notice
from canopy.tracing.signals import Line, place_in
from canopy.tracing.trace import Trace

_given: set[tuple[str, Line, str]] = set()


def give_notices(task_name: str, trace: Trace) -> None:
    """Each comes once in a process for a task and a line, as Python's warnings do."""
    for (what, remedy), line in trace.notices:
        if (key := (task_name, line, remedy)) not in _given:
            _given.add(key)
            notice(f"{task_name} {what} ({place_in(*line)}). {remedy}")
