"""Turn an exception from a task into the one that its caller should see."""

import contextlib
import functools
import gc
import inspect
import re
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator
from types import CoroutineType, FunctionType, MethodType
from typing import Any

from canopy.base.errors import CanopyError
from canopy.lattice.handles import Field
from canopy.task.executor import FORGOT_AWAIT, Read
from canopy.task.operands import PENDING, failed_instruction, operands

_NEVER_AWAITED = "coroutine .* was never awaited"  # Python has no category for this warning


def explain(error: BaseException, task_name: str, coords: tuple[int, ...]) -> BaseException:
    """The task's own exception, or a tailored one for a common slip. It names the site."""
    tailored = _misuse(error)
    if tailored is not None:
        tailored.__cause__ = error
        error = tailored
    error.add_note(f"in task {task_name}, at site {tuple(coords)}")
    return error


@contextlib.contextmanager
def no_dropped_coroutines() -> Iterator[None]:
    """Raise, on leaving, if a helper was called but never awaited. Python would only warn."""
    dropped: list[str] = []
    phases, show = OrderedDict.fromkeys(["start", "stop"]), warnings.showwarning
    follow_collector: Any = phases.move_to_end  # no Python code, in which Ctrl-C could be dropped

    def note(message: Any, category: Any, filename: str, line: int, *rest: Any) -> None:
        if not re.match(_NEVER_AWAITED, str(message)):
            show(message, category, filename, line, *rest)
        elif list(phases)[-1] == "stop" and not dropped:  # what is collected may be long dead
            dropped.append(f"Line {line}: {message}.")

    with warnings.catch_warnings():
        warnings.filterwarnings("always", _NEVER_AWAITED, RuntimeWarning)
        warnings.showwarning = note  # type: ignore[assignment]
        gc.callbacks.append(follow_collector)
        try:
            yield
        finally:
            gc.callbacks.remove(follow_collector)
    if dropped:
        raise CanopyError(f"{FORGOT_AWAIT}\n{dropped[0]}")


def _misuse(error: BaseException) -> CanopyError | None:
    """What an error of Python's own means in a task, told from the types of what it was about."""
    instruction = failed_instruction(error) or "RAISE_VARARGS"
    if not isinstance(error, TypeError | AttributeError) or instruction == "RAISE_VARARGS":
        return None
    if instruction == "GET_AWAITABLE":
        return CanopyError(
            f"Only site.read, site.gather and async functions are awaited ({error}).\n"
            "  wrong:  await site.write(field, value)\n"
            "  right:  site.write(field, value)\n"
            "The same goes for site.add, minimum, maximum, random, normal, retry and work."
        )
    used = [error.obj] if isinstance(error, AttributeError) else operands(error, _gives_awaitable)
    if "CALL" in instruction and used and _is_python_function(used[0]):
        return None  # its arguments did not fit its parameters
    if any(_holds(value, _is_unawaited) for value in used):
        return CanopyError(FORGOT_AWAIT)
    if any(_holds(value, lambda x: isinstance(x, Field)) for value in used):
        return field_as_value(str(error))
    return None


def field_as_value(why: str) -> CanopyError:
    return CanopyError(
        f"A field was used as a value ({why}).\n"
        "  wrong:  2 * field\n"
        "  right:  2 * await site.read(field)"
    )


def _gives_awaitable(function: Any) -> bool:
    is_read = inspect.isfunction(function) and function.__annotations__.get("return") is Read
    return is_read or (_is_python_function(function) and inspect.iscoroutinefunction(function))


def _is_python_function(value: Any) -> bool:
    is_class = isinstance(value, type) and inspect.isfunction(
        inspect.getattr_static(value, "__init__")
    )
    return is_class or isinstance(value, FunctionType | MethodType | functools.partial)


def _is_unawaited(value: Any) -> bool:
    if type(value) is CoroutineType:
        return inspect.getcoroutinestate(value) == inspect.CORO_CREATED
    return value is PENDING or isinstance(value, Read)


def _holds(value: Any, is_it: Callable[[Any], bool], depth: int = 3) -> bool:
    """Whether `value` is such a thing, or a container of nothing else."""
    if type(value) in (tuple, list, dict) and value and depth:
        items = value.values() if type(value) is dict else value
        return all(_holds(item, is_it, depth - 1) for item in items)
    return is_it(value)
