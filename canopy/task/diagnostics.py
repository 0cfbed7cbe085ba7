"""Turn an exception from a task into the one that its caller should see."""

import contextlib
import dis
import gc
import re
import warnings
from collections.abc import Iterator
from typing import Any

from canopy.base.errors import CanopyError
from canopy.task.site import FORGOT_AWAIT

_NEVER_AWAITED = "coroutine .* was never awaited"


def explain(error: BaseException, task_name: str, coords: tuple[int, ...]) -> BaseException:
    """The task's own exception, or a tailored one for a slip with `await`; it names the site."""
    tailored = _await_slip(error)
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


def _await_slip(error: BaseException) -> CanopyError | None:
    if not isinstance(error, TypeError | AttributeError) or _is_from_raise(error):
        return None
    text = str(error)
    if re.search("can't be (used in 'await' expression|awaited)", text):
        return CanopyError(
            f"Only site.read, site.gather and async functions are awaited ({text}).\n"
            "  wrong:  await site.write(field, value)\n"
            "  right:  site.write(field, value)\n"
            "The same goes for site.add, random, normal, retry and work."
        )
    if re.search(r"\b(Read|_Ready|coroutine)\b", text):
        return CanopyError(FORGOT_AWAIT)
    if re.search(r"\bField\b", text):
        return CanopyError(
            f"A field was used as a value ({text}).\n"
            "  wrong:  2 * field\n"
            "  right:  2 * await site.read(field)"
        )
    return None


def _is_from_raise(error: BaseException) -> bool:
    """Whether someone wrote this error's text, which may then hold any word."""
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    return (
        last is None or dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    )
