"""Find out what the instruction that raised an error was working on.

Python names an operand's type only in the text of the error, and the operands themselves are gone.
So the expression is gone through again, with each name looked up and nothing called.
"""

import dis
import inspect
from collections import ChainMap
from collections.abc import Callable, Mapping
from types import CodeType, TracebackType
from typing import Any

Span = tuple[tuple[int, int], tuple[int, int]]  # a line and a column, at each end

PENDING = object()  # stands for what a call gave, if that must be awaited and was not


def last_entry(error: BaseException) -> TracebackType | None:
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    return last


def failed_instruction(error: BaseException) -> str | None:
    """The bytecode's name, which is "RAISE_VARARGS" for a `raise` statement."""
    last = last_entry(error)
    return None if last is None else dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]]


def operands(error: BaseException, gives_awaitable: Callable[[Any], bool]) -> list[Any]:
    """Those that can be found, a call's function first. A part of a value stands as the whole."""
    if (last := last_entry(error)) is None:
        return []
    frame = last.tb_frame
    steps = [x for x in dis.get_instructions(frame.f_code) if x.offset <= last.tb_lasti]
    found = _evaluated(steps, ChainMap(frame.f_locals, frame.f_globals), gives_awaitable)
    start, end = _span(steps[-1])
    if steps[-1].opname.startswith("UNPACK"):  # its span is only the names that it fills
        return [value for _, value in found[-1:]]
    return [value for (first, stop), value in found if start <= first and stop <= end]


def _evaluated(
    steps: list[dis.Instruction],
    variables: Mapping[str, Any],
    gives_awaitable: Callable[[Any], bool],
) -> list[tuple[Span, Any]]:
    """The values that no call or await has used up before the last step, each with its span."""
    found: list[tuple[Span, Any]] = []
    for step in steps[:-1]:
        start, end = span = _span(step)
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and found:
            found[-1] = span, inspect.getattr_static(found[-1][1], step.argval, None)
        elif isinstance(step.argval, CodeType):  # a comprehension
            inner = _evaluated(list(dis.get_instructions(step.argval)), variables, gives_awaitable)
            found += [(span, value) for _, value in inner if value is PENDING]
        elif "LOAD_" in step.opname and step.opname != "LOAD_CONST":
            names = step.argval if isinstance(step.argval, tuple) else [step.argval]
            found += [(span, variables.get(name)) for name in names]
        elif step.opname.startswith("CALL") or step.opname == "GET_AWAITABLE":
            used = []
            while found and start <= found[-1][0][0] and found[-1][0][1] <= end:
                used.append(found.pop()[1])
            is_pending = bool(used) and (
                gives_awaitable(used[-1]) or any(x is PENDING for x in used)
            )
            found.append((span, PENDING if is_pending and step.opname != "GET_AWAITABLE" else None))
    return found


def _span(step: dis.Instruction) -> Span:
    line, end_line, column, end_column = (x or 0 for x in step.positions or (0, 0, 0, 0))
    return (line, column), (end_line, end_column)
