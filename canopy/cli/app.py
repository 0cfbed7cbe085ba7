"""Choose the command, and turn what goes wrong into a message and an exit status.

The runtime is imported only inside functions, so that `canopy --help` needs no NumPy.
"""

import contextlib
import errno
import gc
import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from canopy.base import launcher
from canopy.base.errors import CanopyError, ConvergenceError
from canopy.base.installed import DISTRIBUTION, installed
from canopy.cli.overview import SUMMARIES, overview
from canopy.ranks import ending

FAILED, BAD_INPUT, INTERRUPTED, CLOSED_PIPE = 1, 2, 130, 141

_HELP = {"-h", "--help"}
_CANNOT_WRITE = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EBADF}
_PACKAGE = Path(__file__).parents[1]


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    try:
        _dispatch(list(sys.argv[1:] if argv is None else argv), owns_process=argv is None)
        print(end="", flush=True)
    except (Exception, KeyboardInterrupt, BaseExceptionGroup) as raised:
        error = _explained(raised)
        _flush_or_discard(sys.stdout)
        if launcher.launch().size > 1:
            ending.fail(error, lambda: _show(error), _status(error))
        with contextlib.suppress(OSError):  # standard error may be full too
            _show(error)
        _flush_or_discard(sys.stderr)
        return _status(error)
    return 0


def _dispatch(words: list[str], owns_process: bool) -> None:
    first = words[0] if words else "--help"
    if launcher.launch().size > 1:
        if first in ("scale", "reproduce"):
            raise CanopyError(
                f"canopy {first} emulates many sizes of machine. Run it with no launcher."
            )
        if first == "tune":
            raise CanopyError("canopy tune compares emulated times. Run it with no launcher.")
        if not launcher.speaks() and (
            first not in ("run", "compare", "calibrate") or _HELP & {*words}
        ):
            return
    if first in _HELP:
        print(overview())
    elif first == "--version":
        from importlib.metadata import version

        print(f"canopy {version(DISTRIBUTION)}")
    elif first in SUMMARIES:
        if owns_process:
            _import_for_good()
        _run(first, words[1:])
    else:
        raise _no_such_command(first)


def _import_for_good() -> None:
    """Load the runtime unseen by the garbage collector, which would search it again and again."""
    gc.disable()
    import canopy.cli.parser  # noqa: F401

    gc.freeze()
    gc.set_threshold(20_000)  # compiling, too, makes many objects that stay
    gc.enable()


def _run(command: str, words: list[str]) -> None:
    from canopy.cli.parser import HelpShown

    with contextlib.suppress(HelpShown):
        if command == "model":
            from canopy.cli.model import model

            model(words)
        elif command == "calibrate":
            from canopy.cli.calibrate import calibrate

            calibrate(words)
        else:
            from canopy.cli import commands

            getattr(commands, command)(words)


def _no_such_command(word: str) -> CanopyError:
    from canopy.study.loading.options import suggestion

    is_program = word.endswith(".py") or word in installed("program")
    hint = f" Did you mean run {word}?" if is_program else suggestion(word, SUMMARIES)
    return CanopyError(
        f"There is no command {word!r}.{hint}\nThe commands are: {', '.join(SUMMARIES)}."
    )


def _explained(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]  # from a nursery of an async main
    if isinstance(error, MemoryError):
        cause = f"The host ran out of memory. {error}".rstrip(". ")
        return CanopyError(f"{cause}.\nUse a smaller problem.")
    if isinstance(error, OSError) and error.errno in _CANNOT_WRITE and not error.filename:
        try:  # the error does not say which file it was, and any `print` may have met it
            print(flush=True)
        except OSError as again:
            return CanopyError(f"Cannot write to standard output: {again.strerror}.")
    return error


def _flush_or_discard(stream: TextIO | None) -> None:
    """Python flushes the stream again as it exits, and would complain."""
    if stream is None or stream.closed:
        return
    try:
        stream.flush()
    except OSError:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def _status(error: BaseException) -> int:
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED
    if isinstance(error, BrokenPipeError):
        return CLOSED_PIPE
    is_bad_input = isinstance(error, CanopyError) and not isinstance(error, ConvergenceError)
    return BAD_INPUT if is_bad_input else FAILED


def _show(error: BaseException) -> None:
    if isinstance(error, KeyboardInterrupt):
        if launcher.launch().size > 1:
            print(f"canopy: Rank {launcher.launch().rank} was interrupted.", file=sys.stderr)
    elif isinstance(error, CanopyError):
        from canopy.base.text import printable

        message = "\n".join([f"canopy: {error}", *getattr(error, "__notes__", []), *_origin(error)])
        print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)
    elif not isinstance(error, BrokenPipeError):
        _show_bug(error)


def _origin(error: BaseException) -> list[str]:
    """The line of a user's file that made the faulty call, as no traceback will show it."""
    from canopy.study.loading.modules import is_users_file

    calls = list(traceback.walk_tb(error.__traceback__))[:-1]
    return [
        f"Called from {Path(frame.f_code.co_filename).name}, line {line}."
        for frame, line in calls
        if is_users_file(frame.f_globals.get("__name__", ""))
    ][-1:]


def _show_bug(error: BaseException) -> None:
    """The traceback from the program's first frame on, or all of it if the bug is Canopy's."""
    frames = error.__traceback__
    while frames and Path(frames.tb_frame.f_code.co_filename).is_relative_to(_PACKAGE):
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames or error.__traceback__)
