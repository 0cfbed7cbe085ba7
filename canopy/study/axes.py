"""What a scan may vary, and the run that each combination of values stands for."""

import enum
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from canopy.base.errors import CanopyError
from canopy.base.hardware import Machine
from canopy.lattice.box import extents
from canopy.schedule.coalescing import PAPERS, SWITCHES, Coalescing
from canopy.study.loading import settings
from canopy.study.loading.options import checked, suggestion
from canopy.study.loading.program import Program
from canopy.study.loading.readers import FLAG, INT, Reader, as_typed, reader_for

OURS = "study_"  # begins a key of the job, where the program has an option of that name

_OF_JOB = "threads", "merge_rounds", "coalescing", "placement", "machine", "nodes"
_OF_POLICY = "hops", "buffer_bytes", *SWITCHES
_IDLE_WHEN_OFF = "threads", "merge_rounds", "coalescing", *_OF_POLICY
_LONGEST_LIST = 8  # places that a label spells out


class Target(enum.Enum):
    """What the values of an axis are given to."""

    JOB = enum.auto()
    POLICY = enum.auto()
    MACHINE = enum.auto()
    PROGRAM = enum.auto()


class Axis(NamedTuple):
    """One key of a scan, with its values read and checked."""

    key: str  # as the results name it
    target: Target
    name: str  # as the target knows it
    values: list[Any]
    labels: list[Any]  # the values as the results show them

    @property
    def is_idle_when_off(self) -> bool:
        return self.target is not Target.PROGRAM and self.name in _IDLE_WHEN_OFF


class Combination(NamedTuple):
    """One value from each axis."""

    labels: dict[str, Any]
    job: dict[str, Any]
    values: dict[str, Any]  # the program's scanned options
    problem: tuple[int, ...]  # equal where those are
    when_off: tuple[int, ...]  # equal where the runs with multithreading off are


def axes_of(program: Program, parameter: str | Sequence[str], values: Iterable[Any]) -> list[Axis]:
    axes = [_axis(program, key, given) for key, given in _pairs(parameter, values)]
    keys = [axis.key for axis in axes]
    for key in keys:
        if keys.count(key) > 1:
            raise CanopyError(f"{key} is scanned twice. Give all of its values in one list.")
    return axes


def check_not_given(axes: Sequence[Axis], job: Mapping[str, Any], options: Any) -> None:
    given = {Target.JOB: job, Target.PROGRAM: options if isinstance(options, Mapping) else {}}
    for axis in axes:
        if given.get(axis.target, {}).get(axis.name) is not None:
            raise CanopyError(
                f"The scan gives {axis.name} its values. Leave out the option {axis.name}."
            )


def combinations(axes: Sequence[Axis], job: Mapping[str, Any]) -> Iterator[Combination]:
    """The last axis varies fastest. `job` has what they share, with its machine loaded."""
    for numbers in itertools.product(*(range(len(axis.values)) for axis in axes)):
        chosen = list(zip(axes, numbers, strict=True))
        wanted = {to: {x.name: x.values[n] for x, n in chosen if x.target is to} for to in Target}
        labels = {axis.key: axis.labels[number] for axis, number in chosen}
        whole = {**job, **wanted[Target.JOB]}
        if changes := wanted[Target.MACHINE]:
            whole["machine"] = whole["machine"].with_settings(changes)
            labels |= {x.key: x.value for x in whole["machine"].parameters() if x.key in changes}
        if changes := wanted[Target.POLICY]:
            whole["coalescing"] = _changed(whole.get("coalescing", PAPERS), changes)
        problem = tuple(n for axis, n in chosen if axis.target is Target.PROGRAM)
        when_off = tuple(n for axis, n in chosen if not axis.is_idle_when_off)
        yield Combination(labels, whole, wanted[Target.PROGRAM], problem, when_off)


def target_of(program: Program, key: str) -> tuple[Target, str]:
    """Whose key it is, and its name there. A program keeps its options, but for `threads`."""
    name = key.replace("-", "_")
    for option in program.options:
        if name in (option, option.strip("_")) and name != "threads":
            return Target.PROGRAM, option
    if (ours := name.removeprefix(OURS)) in _OF_JOB + _OF_POLICY:
        return Target.JOB if ours in _OF_JOB else Target.POLICY, ours
    if "." in key:
        return Target.MACHINE, key
    parameters = [x.key for x in program.machine(None).parameters()]
    dotted = [f" Did you mean {x}?" for x in parameters if x.endswith(f".{name}")]
    hint = dotted[0] if dotted else suggestion(name, [*_OF_JOB, *_OF_POLICY, *program.options])
    raise CanopyError(
        f"A scan cannot vary {key!r}.{hint}\n"
        f"It takes {', '.join(_OF_JOB)}; a setting of the policy, such as hops; a machine's key, "
        f"such as node.flop_rate; or an option of {program.name}: "
        f"{', '.join(program.options) or 'it has none'}."
    )


def listed(values: Any, name: str) -> list[Any]:
    is_list = isinstance(values, Iterable) and not isinstance(values, str)
    if not (found := list(values) if is_list else []):
        raise CanopyError(f"{name} is a list, such as [1, 4, 16], not {values!r}.")
    return found


def layout_label(layout: tuple[int, ...]) -> int | str:
    return as_typed(layout) if len(layout) > 1 else layout[0]


def _pairs(parameter: str | Sequence[str], values: Iterable[Any]) -> list[tuple[str, list[Any]]]:
    if isinstance(parameter, str):
        return [(parameter, listed(values, "values"))]
    keys, lists = parameter, listed(values, "values")
    if not isinstance(keys, Sequence) or not all(isinstance(key, str) for key in keys):
        raise CanopyError(f"parameter is a key or a list of keys, not {parameter!r}.")
    if len(keys) != len(lists):
        raise CanopyError(f"values needs one list for each of the parameters {list(keys)}.")
    return [(key, listed(x, "Each entry of values")) for key, x in zip(keys, lists, strict=True)]


def _axis(program: Program, key: str, given: list[Any]) -> Axis:
    target, name = target_of(program, key)
    if target is Target.MACHINE:
        return Axis(key, target, name, given, given)
    if target is Target.PROGRAM:
        values = labels = _options(program, name, given)
        return Axis(name, target, name, values, labels)
    if name == "machine":
        values, labels = _machines(program, given)
    elif name == "coalescing":
        values, labels = _policies(program, given)
    elif name == "placement":
        values, labels = _placements(given)
    elif name == "nodes":
        values = [extents(_read(reader_for(tuple[int, ...]), name, x), name) for x in given]
        labels = list(map(layout_label, values))
    else:
        reader = FLAG if name in ("merge_rounds", *SWITCHES) else INT
        given = [None if (name, x) == ("buffer_bytes", "none") else x for x in given]
        values = [_read(reader, name, x) for x in given]
        labels = ["none" if x is None else x for x in values]
    is_taken = name in program.options and name != "threads"
    return Axis(OURS * is_taken + name, target, name, values, labels)


def _read(reader: Reader | None, name: str, given: Any) -> Any:
    """Text is read as on the command line. Brackets keep a value's own commas together."""
    if reader is None or not isinstance(given, str):
        return given
    try:
        return reader.read(_unbracketed(given))
    except ValueError as error:
        raise CanopyError(f"In the scan of {name}: {error}.") from None


def _unbracketed(text: str) -> str:
    return text[1:-1].strip() if text.startswith("[") and text.endswith("]") else text


def _options(program: Program, name: str, given: list[Any]) -> list[Any]:
    option = program.options[name]
    try:
        values = [_read(option.reader, name, x) for x in given]
    except CanopyError as error:
        if name not in _OF_JOB + _OF_POLICY:
            raise
        raise CanopyError(
            f"{error}\nThat is an option of {program.name}. For Canopy's, scan {OURS}{name}."
        ) from None
    for value in values:
        checked(program.name, {name: option}, {name: value})
    typed = list(map(as_typed, values))
    if len(set(typed)) < len(typed) and all(isinstance(x, tuple | list) for x in values):
        raise CanopyError(
            f"The scan of {name} has a value twice, as commas part its values.\n"
            f"Write one value as 8x8 or [8,8], and two as {name}=8x8,16x16."
        )
    return values


def _machines(program: Program, given: list[Any]) -> tuple[list[Machine], list[str]]:
    """A machine goes by its name, unless another has the same one."""
    machines = [program.machine(x) for x in given]
    names = [machine.name for machine in machines]
    labels = []
    for number, (name, source) in enumerate(zip(names, given, strict=True)):
        apart = os.fsdecode(source) if isinstance(source, str | os.PathLike) else None
        labels.append(name if names.count(name) == 1 else apart or f"{name} ({number + 1})")
    return machines, labels


def _policies(program: Program, given: list[Any]) -> tuple[list[Coalescing], list[str]]:
    given = [_unbracketed(x.strip()) if isinstance(x, str) else x for x in given]
    for text in given:
        if isinstance(text, str) and (not text or text.isdigit()):
            raise CanopyError(
                f"{text!r} is no policy. Commas part the policies of a scan, and + joins settings."
                "\nWrite coalescing=default,distinct+hops=2, or scan one setting, as in hops=1,2."
            )
    policies = [settings.policy_from(x, program) for x in given]
    return policies, [
        os.fsdecode(x) if isinstance(x, str | os.PathLike) else str(policy).replace(",", "+")
        for x, policy in zip(given, policies, strict=True)
    ]


def _placements(given: list[Any]) -> tuple[list[Any], list[str]]:
    if len(given) > 1 and all(isinstance(x, str) and x.strip().isdigit() for x in given):
        raise CanopyError(
            "Commas part the placements of a scan.\n"
            f"Put a list of places in brackets, as in placement=default,[{','.join(given)}]."
        )
    placements, labels = list(map(settings.placement_from, given)), []
    for number, source in enumerate(given):
        if source is None or isinstance(source, str | os.PathLike):
            labels.append("default" if source is None else os.fsdecode(source))
        elif len(places := np.ravel(np.asarray(source, object))) <= _LONGEST_LIST:
            labels.append(f"[{','.join(map(str, places))}]")
        else:
            labels.append(f"array {number + 1}")
    return placements, labels


def _changed(policy: Coalescing, changes: Mapping[str, Any]) -> Coalescing:
    """A switch may be scanned within "modern", but a number would be silently lost."""
    for name in changes.keys() - SWITCHES:
        if getattr(policy, name) != getattr(PAPERS, name):
            raise CanopyError(f"The scan gives {name} its values. Leave it out of {policy}.")
    return attrs.evolve(policy, **changes)
