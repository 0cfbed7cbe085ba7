"""One program over a list of node counts, or over the values of some parameters."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from canopy.base.text import counted
from canopy.lattice.box import extents
from canopy.study import weak_scaling
from canopy.study.attribution import attributed
from canopy.study.axes import Target, axes_of, check_not_given, combinations, layout_label, listed
from canopy.study.loading import settings
from canopy.study.loading.program import MachineLike, Program, ProgramLike, Run
from canopy.study.loading.readers import as_typed
from canopy.study.repeating import (
    Case,
    check_job_options,
    differences,
    notes_on,
    predict_or_run_all,
    solve_one_problem,
)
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
    layouts = [extents(entry, "nodes") for entry in listed(nodes, "nodes")]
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
            value=layout_label(layouts[number]),
            size=cases[number].values[size] if size else None,
            speedup=_speedup(runs[0], run, grows=size is not None),
            run=run,
        )
        for number, run in found
    ]
    notes = _notes(cases, found, [] if size else [runs])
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
    """Run `program` with `parameter` at each of `values`.

    A parameter is "threads", "merge_rounds", "coalescing", "placement", "machine" or "nodes"; one
    setting of the policy, such as "hops"; a machine's key; or an option of the program. With a
    list of them, `values` has a list for each, and every combination is run. The other arguments
    are those of `scale`, but `nodes` is one count or layout.
    """
    program = Program.load(program)
    check_job_options(job)
    axes = axes_of(program, parameter, values)
    check_not_given(axes, job | {"machine": machine, "nodes": nodes}, options)
    own = {axis.name: axis.values[0] for axis in axes if axis.target is Target.PROGRAM}
    given = program.values(
        {**(options or {}), **own} if isinstance(options, Mapping | None) else options
    )
    job = settings.loaded(job, program) | {"machine": program.machine(machine), "nodes": nodes}
    combined = list(combinations(axes, job))
    cases = [Case(as_settings(x.labels), x.job, given | x.values) for x in combined]
    found = _run_modes(program, cases, multithreading, [x.when_off for x in combined])

    problems: dict[Hashable, list[Run]] = {}
    for number, run in found:
        problems.setdefault(combined[number].problem, []).append(run)
    runs = [run for _, run in found]
    is_one = not own or solve_one_problem([alike[0] for alike in problems.values()])
    points, (first, *others) = [], (axis.key for axis in axes)
    for number, run in found:
        labels = combined[number].labels
        alike = runs if is_one else problems[combined[number].problem]
        speedup = None if len(alike) == 1 and not is_one else _speedup(alike[0], run)
        points.append(Point(labels[first], None, speedup, run, {x: labels[x] for x in others}))
    report, varied = runs[0].report, {x.name for x in axes if x.target is Target.JOB}
    where = {"nodes": counted(report.nodes, "node"), "machine": report.machine}
    place = " of ".join(text for name, text in where.items() if name not in varied)
    title = f"{program.name}{' on ' * bool(place)}{place}, against {' × '.join([first, *others])}"
    notes = _notes(cases, found, problems.values())
    idle = tuple(axis.key for axis in axes if axis.is_idle_when_off)
    return Series(title, program.name, "scan", first, None, points, notes, tuple(own), is_one, idle)


def _run_modes(
    program: Program, cases: list[Case], multithreading: bool | None, when_off: Sequence[Any] = ()
) -> list[tuple[int, Run]]:
    """Each case's number and run, with multithreading off and then on.

    Cases that are equal in `when_off` share their run with it off.
    """
    modes = (False, True) if multithreading is None else (multithreading,)
    wanted = [(number, mode) for number in range(len(cases)) for mode in modes]
    off_as = list(map(when_off.index, when_off)) or list(range(len(cases)))
    source = {(number, mode): (number if mode else off_as[number], mode) for number, mode in wanted}
    unused = {"coalescing": None} if multithreading is None else {}  # or each report would say so
    distinct = {
        (number, mode): cases[number]._replace(
            label=f"{cases[number].label}, multithreading {'on' if mode else 'off'}",
            job=cases[number].job | {"multithreading": mode} | ({} if mode else unused),
        )
        for number, mode in source.values()
    }
    runs = dict(zip(distinct, predict_or_run_all(program, list(distinct.values())), strict=True))
    return [(number, runs[source[number, mode]]) for number, mode in wanted]


def _notes(
    cases: list[Case], found: list[tuple[int, Run]], problems: Iterable[Sequence[Run]]
) -> list[str]:
    """The runs in each of `problems` should have the same sweeps and results."""
    notes = notes_on([run for _, run in found], same_problem=False)
    notes += dict.fromkeys(note for runs in problems for note in differences(runs))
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
