"""One program over a list of node counts, or over the values of some parameters."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from canopy.base.errors import CanopyError
from canopy.base.text import counted
from canopy.lattice.box import extents
from canopy.study import weak_scaling
from canopy.study.attribution import attributed
from canopy.study.loading.program import MachineLike, Program, ProgramLike, Run
from canopy.study.loading.readers import as_typed
from canopy.study.repeating import Case, check_job_options, notes_on, predict_or_run_all
from canopy.study.series import Point, Series, as_settings

DEFAULT_NODES = (1, 2, 4, 8, 16)


def scale(
    program: ProgramLike | Program,
    options: Mapping[str, Any] | None = None,
    *,
    nodes: Iterable[int | Sequence[int]] | None = None,
    weak: bool | str = False,
    machine: MachineLike | None = None,
    multithreading: bool | None = None,
    **job: Any,
) -> Series:
    """Run `program` on each count or layout of `nodes`, with multithreading off and on.

    With `weak`, the problem grows with the nodes: the option that `weak` names, or else `lattice`
    or `size`, gives one node's share. `multithreading` keeps to one setting. The other arguments
    are those of `compare`. Unless `predict` or `engine` is given, the runs are predictions where
    the program allows.
    """
    program = Program.load(program)
    values = program.values(options)
    check_job_options(job)
    job["machine"] = hardware = program.machine(machine)
    size = weak_scaling.size_option(program, values, weak) if weak else None
    if nodes is None:
        counts = (weak_scaling.default_nodes(program, size) if size else None) or DEFAULT_NODES
        nodes = [count for count in counts if count <= hardware.max_nodes]
    layouts = [extents(entry, "nodes") for entry in _listed(nodes, "nodes")]
    for layout in layouts:
        hardware.check_nodes(math.prod(layout))

    cases = []
    for layout in layouts:
        grown = {}
        label = f"{as_typed(layout)} nodes" if len(layout) > 1 else counted(layout[0], "node")
        if size is not None:
            share = values.get(size, program.options[size].default)
            layout, grown[size] = weak_scaling.grow(program, size, share, layout)
        cases.append(Case(label, job | {"nodes": layout}, values | grown))
    found = _run_modes(program, cases, multithreading)

    runs = [run for _, run in found]
    points = [
        Point(
            value=as_typed(layouts[number]) if len(layouts[number]) > 1 else run.report.nodes,
            size=cases[number].values[size] if size else None,
            speedup=_speedup(runs[0], run, grows=size is not None),
            run=run,
        )
        for number, run in found
    ]
    notes = _notes(cases, found, same_problem=size is None)
    if size and size not in weak_scaling.sides(program):
        notes += weak_scaling.notes_on(runs, size)
    study = "weak" if size else "strong"
    title = f"{study.capitalize()} scaling of {program.name} on {hardware.name}"
    return Series(title, program.name, study, "nodes", size, points, notes)


def scan(
    program: ProgramLike | Program,
    options: Mapping[str, Any] | None = None,
    *,
    parameter: str | Sequence[str],
    values: Iterable[Any],
    machine: MachineLike | None = None,
    nodes: int | Sequence[int] | None = None,
    multithreading: bool | None = None,
    **job: Any,
) -> Series:
    """Run `program` with `parameter`, "threads" or a machine's key, at each of `values`.

    With a list of parameters, `values` has a list for each, and every combination is run. The
    other arguments are those of `scale`, but `nodes` is one count or layout.
    """
    program = Program.load(program)
    given = program.values(options)
    check_job_options(job)
    hardware = program.machine(machine)
    job |= {"machine": hardware, "nodes": nodes}
    axes = _axes(parameter, values)
    for key in axes:
        if key in job.keys() | program.options.keys() and key != "threads":
            raise CanopyError(
                f"A scan varies threads or a machine's key, such as node.flop_rate, not {key}."
            )
        if key in job:
            raise CanopyError(
                "The scan gives the threads their values. Leave out the option threads."
            )

    cases, settings = [], []
    for combination in itertools.product(*axes.values()):
        wanted = dict(zip(axes, combination, strict=True))
        change = {"threads": wanted.pop("threads")} if "threads" in wanted else {}
        change["machine"] = hardware.with_settings(wanted) if wanted else hardware
        taken = change | {x.key: x.value for x in change["machine"].parameters()}
        settings.append({key: taken[key] for key in axes})
        cases.append(Case(as_settings(settings[-1]), job | change, given))
    machines = [case.job["machine"] for case in cases]  # with multithreading off, threads are idle
    found = _run_modes(program, cases, multithreading, list(map(machines.index, machines)))

    runs, (first, *others) = [run for _, run in found], axes
    points = [
        Point(
            value=settings[number][first],
            size=None,
            speedup=_speedup(runs[0], run),
            run=run,
            others={key: settings[number][key] for key in others},
        )
        for number, run in found
    ]
    where = f"{counted(runs[0].report.nodes, 'node')} of {hardware.name}"
    title = f"{program.name} on {where}, against {' × '.join(axes)}"
    return Series(title, program.name, "scan", first, None, points, _notes(cases, found))


def _axes(parameter: str | Sequence[str], values: Iterable[Any]) -> dict[str, list[Any]]:
    if isinstance(parameter, str):
        return {parameter: _listed(values, "values")}
    keys, lists = parameter, _listed(values, "values")
    if not isinstance(keys, Sequence) or not all(isinstance(key, str) for key in keys):
        raise CanopyError(f"parameter is a key or a list of keys, not {parameter!r}.")
    if len(keys) != len(lists):
        raise CanopyError(f"values needs one list for each of the parameters {list(keys)}.")
    for key in keys:
        if keys.count(key) > 1:
            raise CanopyError(f"{key} is scanned twice. Give all of its values in one list.")
    return {key: _listed(x, "Each entry of values") for key, x in zip(keys, lists, strict=True)}


def _listed(values: Any, name: str) -> list[Any]:
    is_list = isinstance(values, Iterable) and not isinstance(values, str)
    if not (listed := list(values) if is_list else []):
        raise CanopyError(f"{name} is a list, such as [1, 4, 16], not {values!r}.")
    return listed


def _run_modes(
    program: Program, cases: list[Case], multithreading: bool | None, off_as: Sequence[int] = ()
) -> list[tuple[int, Run]]:
    """Each case's number and run, with multithreading off and then on.

    `off_as` has, for each case, the first one that gives the same run with it off.
    """
    modes = (False, True) if multithreading is None else (multithreading,)
    wanted = [(number, mode) for number in range(len(cases)) for mode in modes]
    off_as = off_as or range(len(cases))
    source = {(number, mode): (number if mode else off_as[number], mode) for number, mode in wanted}
    distinct = {
        (number, mode): cases[number]._replace(
            label=f"{cases[number].label}, multithreading {'on' if mode else 'off'}",
            job=cases[number].job | {"multithreading": mode},
        )
        for number, mode in source.values()
    }
    runs = dict(zip(distinct, predict_or_run_all(program, list(distinct.values())), strict=True))
    return [(number, runs[source[number, mode]]) for number, mode in wanted]


def _notes(cases: list[Case], found: list[tuple[int, Run]], same_problem: bool = True) -> list[str]:
    notes = notes_on([run for _, run in found], same_problem)
    return attributed(notes, [(cases[number].label, run) for number, run in found])


def _speedup(first: Run, run: Run, grows: bool = False) -> float | None:
    before, now = first.report, run.report
    if not (before.emulated_seconds and now.emulated_seconds):
        return None
    gain = before.emulated_seconds / now.emulated_seconds
    if not grows:
        return gain
    # By flops, since a solver may need more iterations on a larger problem.
    return gain * (now.flops / before.flops if before.flops else now.nodes / before.nodes)
