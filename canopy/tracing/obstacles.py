"""Why a loop could not stay one, or why paths multiplied. The user's frames and source tell."""

import ast
import contextlib
import dis
import linecache
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from canopy.tracing.signals import Namespace, Untraceable, place, user_frame

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_EXITS = (ast.Break, ast.Continue, ast.Return)
_BLOCKS = {ast.Try: "try", ast.With: "with", ast.Match: "match"}
_LOOPS_ON_A_VALUE = "loops on a site's value"


def too_many_paths(limit: int, is_one_path: bool) -> Untraceable:
    """With `is_one_path`, it is a single path that has forked too often."""
    frames, what = list(_user_frames()), f"has more than {limit} paths through its `if`s"
    if frames and _lacks_source(frames[0].f_code):
        return _without_source(_LOOPS_ON_A_VALUE if is_one_path else what)
    if found := next(filter(None, map(_in_a_loop, frames)), None):
        return found
    if is_one_path and is_recursing():
        return Untraceable(
            "calls itself for as long as a site's value says so", "Write it as a `while` loop."
        )
    for loop in _loops_steered_by(frames[0]) if frames and is_one_path else ():
        if isinstance(loop, ast.For):
            return _no_range()
        names = (node.id for node in ast.walk(loop.test) if isinstance(node, ast.Name))
        if any(type(frames[0].f_locals.get(name)) in (list, dict, set) for name in names):
            return Untraceable(
                "has a `while` on a list, dict or set whose length differs from site to site",
                "Keep the items in an array of a fixed size, and their number in an int.",
                place(frames[0].f_code, loop.lineno),
            )
    return Untraceable(
        f"{what}, whose arms cannot be merged",
        "Let the arms only set numbers and arrays, each of one shape, and call the site.",
    )


def is_recursing() -> bool:
    frames = list(_user_frames())
    return len(frames) > 2 * len({frame.f_code for frame in frames})


def varying_int() -> Untraceable:
    """For an int with too many values to get a path for each."""
    if (frame := user_frame()) is not None:
        code = frame.f_code
        may_loop = "range" in code.co_names and dis.opmap["FOR_ITER"] in code.co_code[::2]
        if may_loop and _lacks_source(code):
            return _without_source(_LOOPS_ON_A_VALUE)
        if found := _in_a_loop(frame):
            return found
        if any(isinstance(loop, ast.For) for loop in _loops_steered_by(frame)):
            return _no_range()
    return Untraceable(
        "needs a fixed int, as for a size or the end of a slice, but this one differs from site "
        "to site",
        "Give the array its greatest size, and mask it: np.where(np.arange(len(a)) < n, a, 0). "
        "To repeat a step so often, write a `for` over a range.",
    )


def varying_span() -> Untraceable:
    """For a range or a slice of that kind, which no loop of the graph goes through."""
    frame = user_frame()
    return (frame and _in_a_loop(frame)) or Untraceable(
        "has a range or a slice whose ends differ from site to site, outside a `for` statement",
        "Go through it with a `for` statement, not a comprehension; or mask the whole array: "
        "np.where(np.arange(len(a)) < n, a, 0). For a fixed length, use n + np.arange(length).",
    )


def _no_range() -> Untraceable:
    return Untraceable(
        "has a `for` whose length differs from site to site, over something other than a "
        "range, or a slice of numbers",
        "Loop over a `range`, or use a `while`.",
    )


def _user_frames() -> Iterator[FrameType]:
    frame = user_frame()
    while frame is not None:
        if isinstance(frame.f_globals, Namespace):
            yield frame
        frame = frame.f_back


def _lacks_source(code: CodeType) -> bool:
    return not linecache.getlines(code.co_filename) or "@pytest_ar" in code.co_names


def _without_source(what: str) -> Untraceable:
    return Untraceable(
        f"{what} in a function whose source is not at hand",
        "Put the function in a file, and not in one whose `assert`s pytest rewrites.",
    )


def _in_a_loop(frame: FrameType) -> Untraceable | None:
    """What keeps the loop that this line steers from staying one."""
    for loop in _loops_steered_by(frame):
        if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in _below(loop)):
            return Untraceable(
                f"{_LOOPS_ON_A_VALUE} in a generator",
                "Write the loop where its items are used, with no `yield`.",
                place(frame.f_code, loop.lineno),
            )
        if found := _exit_from_a_block(loop, _function_at(frame)):
            return Untraceable(
                f"{_LOOPS_ON_A_VALUE}, and jumps out of a `{found[0]}`",
                "Set a flag in there, and jump after the block.",
                place(frame.f_code, found[1]),
            )
    return None


def _loops_steered_by(frame: FrameType) -> Iterator[ast.For | ast.While]:
    """Any line of a `while` may end it. Of a `for`, only its head counts."""
    for loop in (x for x in _below(_function_at(frame)) if isinstance(x, ast.For | ast.While)):
        if _spans(loop.iter if isinstance(loop, ast.For) else loop, frame.f_lineno):
            yield loop


def _exit_from_a_block(loop: ast.AST, function: ast.AST | None) -> tuple[str, int] | None:
    """A `break` or a `continue` of that kind spoils each of the function's loops that has exits."""
    if not any(isinstance(node, _EXITS) for node in _below(loop)):
        return None
    for around, kinds in (loop, _EXITS), (function, (ast.Break, ast.Continue)):
        for block in (node for node in _below(around) if type(node) in _BLOCKS):
            inner = (x for x in _below(block) if isinstance(x, ast.For | ast.While))
            staying = {x for one in inner for x in _below(one) if not isinstance(x, ast.Return)}
            for node in _below(block):
                if isinstance(node, kinds) and node not in staying:
                    return _BLOCKS[type(block)], node.lineno
    return None


def _function_at(frame: FrameType) -> ast.AST | None:
    with contextlib.suppress(SyntaxError, ValueError):
        module = ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
        named = (x for x in ast.walk(module) if getattr(x, "name", "") == frame.f_code.co_name)
        return next((x for x in named if _spans(x, frame.f_lineno)), None)
    return None


def _below(node: ast.AST | None) -> Iterator[Any]:
    """Short of the insides of inner functions."""
    for child in () if node is None else ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _FUNCTIONS):
            yield from _below(child)


def _spans(node: Any, line: int) -> bool:
    return bool(node.lineno <= line <= node.end_lineno)
