"""Write a statement as the task that one would write by hand, under a name that shows it."""

import hashlib
import inspect
import itertools
import linecache
import os
import re
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from _canopy import ROOT
from canopy.algebra.operations import AS_COMPLEX, ATOM, Text
from canopy.algebra.steps import Step
from canopy.algebra.terms import Source
from canopy.base.text import clipped
from canopy.lattice.geometry import Geometry
from canopy.task.sweep import Task

_RUNTIME = f"{ROOT / 'canopy'}{os.sep}"
_LONGEST_NAME = 48
_LONGEST_INLINED = 60  # characters; a longer piece gets a line of its own


class Ending(NamedTuple):
    """What a task does with its value, and what it is then called."""

    code: str
    name: str
    target: str = ""  # what the code calls the first argument, if that is no field of the user's
    shows_last_operand: bool = False  # in the name, in place of the value


def task_of(steps: Sequence[Step], leaves: int, offsets: int, ending: Ending, on: Geometry) -> Task:
    """It takes so many leaves and then offsets. The last step gives its value.

    Its source is kept, for errors and recordings to show.
    """
    names = _argument_names(steps, leaves, offsets, ending.target)
    steps = [
        (*x[:2], leaves + x[2]) if x[0] is Source.FIELD and x[2] is not None else x for x in steps
    ]
    lines = [f"async def statement(site{''.join(f', {name}' for name in names)}):"]
    lines += [f"    {line}" for line in _body(steps, names, ending, on)]
    source = "\n".join(lines) + "\n"
    file = f"<statement {hashlib.sha256(source.encode()).hexdigest()[:8]}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    namespace: dict[str, Any] = {"__name__": "<statement>", "np": np}
    for operation, *_ in steps:
        namespace |= getattr(operation, "names", {})
    exec(compile(source, file, "exec"), namespace)
    task: Task = namespace.pop("statement")
    name = _name(steps, names, ending)
    is_short = len(name) <= _LONGEST_NAME
    task.__name__ = name if is_short else f"{clipped(name, _LONGEST_NAME // 2)} ({_users_line()})"
    return task


def _users_line() -> str:
    frames = traceback.walk_stack(inspect.currentframe())
    frame, line = next(x for x in frames if not x[0].f_code.co_filename.startswith(_RUNTIME))
    return f"{os.path.basename(frame.f_code.co_filename)}:{line}"


def _argument_names(steps: Sequence[Step], leaves: int, offsets: int, target: str) -> list[str]:
    def series(letters: str) -> Iterator[str]:
        numbered = (f"{letters[0]}{n}" for n in itertools.count(len(letters) + 1))
        return itertools.chain(letters, numbered)

    parameters = {step[1] for step in steps if step[0] is Source.PARAMETER}
    fields, numbers, names = series("xyzuvw"), series("abc"), [target] if target else []
    names += [next(numbers if n in parameters else fields) for n in range(len(names), leaves)]
    return [*names, *itertools.islice(series("d"), offsets)]


def _body(steps: Sequence[Step], names: list[str], ending: Ending, on: Geometry) -> Iterator[str]:
    texts: list[Text] = []
    uses = Counter(
        n for operation, *used in steps if not isinstance(operation, Source) for n in used
    )
    reads = [step[1:] for step in steps if step[0] is Source.FIELD]
    if shifted := [(names[field], names[at]) for field, at in reads if at is not None]:
        # All in one suspension.
        variables = ", ".join(f"{field}_{at}" for field, at in shifted)
        fields, offsets = (", ".join(column) for column in zip(*shifted, strict=True))
        yield f"[{variables}] = await site.gather([{fields}], [{offsets}])"
    for number, (operation, *used) in enumerate(steps):
        if operation is Source.FIELD:
            field, at = used
            text = Text(f"{names[field]}_{'here' if at is None else names[at]}")
            if at is None:
                yield f"{text.source} = await site.read({names[field]})"
        elif operation is Source.PARAMETER:
            text = Text(names[used[0]])
        elif operation is Source.COORDS:
            text = Text(_coordinates(used[0], on))
        else:
            text = operation.text([texts[n] for n in used])
        is_compound = used and operation not in (Source.FIELD, Source.PARAMETER)
        if is_compound and (uses[number] > 1 or len(text.source) > _LONGEST_INLINED):
            yield f"t{number} = {text.source}"
            text = Text(f"t{number}")
        texts.append(text)
    yield from ending.code.format(texts[-1].source).splitlines()


def _coordinates(offset: tuple[int, ...] | None, on: Geometry) -> str:
    if offset is None:
        return "np.array(site.coords)"
    axes = enumerate(zip(offset, on.shape, on.periodic, strict=True))
    moved = (f"(site.coords[{mu}] + {x}){f' % {n}' * wraps}" for mu, (x, n, wraps) in axes)
    return f"np.array([{', '.join(moved)}])"


def _name(steps: Sequence[Step], names: list[str], ending: Ending) -> str:
    texts: list[Text] = []
    for operation, *used in steps:
        if operation is Source.COORDS:
            text = Text("coords" if used[0] is None else f"coords.shift({used[0]})")
        elif isinstance(operation, Source):
            shift = f".shift({names[used[1]]})" if used[1:] and used[1] is not None else ""
            text = Text(names[used[0]] + shift, ATOM)
        elif operation is AS_COMPLEX:
            text = texts[used[0]]
        else:
            text = operation.text([texts[n] for n in used])
        brief = re.sub(r"\bnp\.|(?<=\bM)_\w+", "", text.source)
        texts.append(text._replace(source=brief[: 2 * _LONGEST_NAME]))
    return ending.name.format(texts[steps[-1][-1] if ending.shows_last_operand else -1].source)
