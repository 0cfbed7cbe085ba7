"""Turn an exception from a task into the one that its caller should see."""

import contextlib
import dis
import gc
import inspect
import itertools
import re
import traceback
import warnings
from collections import ChainMap
from collections.abc import Iterator
from types import CoroutineType, FrameType
from typing import Any

from canopy.base.errors import CanopyError
from canopy.lattice.handles import Field, FieldAsNumber
from canopy.task.executor import FORGOT_AWAIT, Read

_NEVER_AWAITED = "coroutine .* was never awaited"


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
    phases, show = ["stop"], warnings.showwarning

    def note(message: Any, category: Any, filename: str, line: int, *rest: Any) -> None:
        if not re.match(_NEVER_AWAITED, str(message)):
            show(message, category, filename, line, *rest)
        elif phases[0] == "stop" and not dropped:  # what the collector finds may be long dead
            dropped.append(f"Line {line}: {message}.")

    def follow_collector(phase: str, _: Any) -> None:
        phases[0] = phase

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
    """What an error of Python's own means in a task, told from the objects that it involved."""
    frames = list(traceback.walk_tb(error.__traceback__))
    culprit = error.obj if isinstance(error, AttributeError) else None
    if isinstance(error, FieldAsNumber) or isinstance(culprit, Field):
        return CanopyError(
            f"A field was used as a value ({error}).\n"
            "  wrong:  2 * field\n"
            "  right:  2 * await site.read(field)"
        )
    instruction = failed_instruction(error)
    if not isinstance(error, TypeError | AttributeError) or instruction in (None, "RAISE_VARARGS"):
        return None
    if instruction == "GET_AWAITABLE":
        return CanopyError(
            f"Only site.read, site.gather and async functions are awaited ({error}).\n"
            "  wrong:  await site.write(field, value)\n"
            "  right:  site.write(field, value)\n"
            "The same goes for site.add, random, normal, retry and work."
        )
    if isinstance(culprit, Read | CoroutineType) or any(itertools.starmap(_lacks_an_await, frames)):
        return CanopyError(FORGOT_AWAIT)
    return None


def failed_instruction(error: BaseException) -> str | None:
    """The name of the bytecode that raised `error`; "RAISE_VARARGS" is a `raise` statement."""
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    return None if last is None else dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]]


def _is_unawaited(value: Any) -> bool:
    if type(value) in (tuple, list):
        return any(_is_unawaited(x) for x in value if type(x) not in (tuple, list))
    return type(value) is CoroutineType and inspect.getcoroutinestate(value) == inspect.CORO_CREATED


def _lacks_an_await(frame: FrameType, line: int) -> bool:
    """Whether a line has called an async function with no await, or names what such a call gave.

    The operands of a failed instruction are gone, so they are looked up again by their names.
    """
    variables, codes = ChainMap(frame.f_locals, frame.f_globals), [frame.f_code]
    for code in codes:
        codes += filter(inspect.iscode, code.co_consts)  # a comprehension has its own
        named: dict[Any, Any] = {}  # by the column at which an expression starts
        for step, after in itertools.pairwise(dis.get_instructions(code)):
            has_run = code is not frame.f_code or after.offset <= frame.f_lasti
            if not has_run or step.positions is None or step.positions.lineno != line:
                continue
            column = step.positions.col_offset
            if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                named[column] = inspect.getattr_static(named.get(column), step.argval, None)
            elif "LOAD_" in step.opname and step.opname != "LOAD_CONST":
                names = step.argval if isinstance(step.argval, tuple) else [step.argval]
                if any(_is_unawaited(variables.get(name)) for name in names):
                    return True
                named[column] = variables.get(names[0])
            is_bare_call = step.opname.startswith("CALL") and after.opname != "GET_AWAITABLE"
            if is_bare_call and inspect.iscoroutinefunction(named.get(column)):
                return True
    return False
