"""Run one program on several jobs, having first checked all that can be checked."""

import contextlib
import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from canopy.base.errors import CanopyError
from canopy.base.progress import progress
from canopy.base.unknown import refusing_text
from canopy.job import advice
from canopy.job.job import Job
from canopy.study.loading import settings
from canopy.study.loading.plain import plain
from canopy.study.loading.program import Program, Run

STATEFUL_WORDS = {"checkpoint", "resume"}
JOB_OPTIONS = (
    "threads",
    "merge_rounds",
    "coalescing",
    "placement",
    "engine",
    "seed",
    "workers",
    "predict",
)
PREDICTED = "This was a prediction: the sweeps were timed, and no values were computed."
SPENT_PIPE = "{} is a pipe, which only the first run can read. Save its data in a file."


class Case(NamedTuple):
    """One run that a study is to make."""

    label: str
    job: dict[str, Any]  # the arguments of `Job`
    values: dict[str, Any]  # the program's options


def check_job_options(job: Mapping[str, Any]) -> None:
    for name in job:
        if name not in JOB_OPTIONS:
            raise CanopyError(
                f"{name}= is not an argument of a study. Its jobs take {', '.join(JOB_OPTIONS)}.\n"
                f'Give an option of the program as options={{"{name}": ...}}.'
            )


def run_all(
    program: Program, cases: Sequence[Case], prepare: Callable[[Job], object] | None = None
) -> list[Run]:
    """`prepare` is called on each job just before the program runs on it."""
    cases = _with_files_read(program, cases)
    for case in cases:
        check_repeatable(program, case.values)
        program.job(case.job)
    runs = []
    for number, case in enumerate(cases):
        with progress(f"{case.label} ({number + 1} of {len(cases)})") as advance:
            advance(number / len(cases))
            try:
                job = program.job(case.job)
                if prepare is not None:
                    prepare(job)
                runs.append(program.run(job, case.values))
            except Exception as error:
                if number:
                    error.add_note(f"This was the run with {case.label}.")
                    for value in case.values.values():
                        if isinstance(value, Path) and value.is_fifo():
                            error.add_note(SPENT_PIPE.format(value))
                raise
    return runs


def predict_or_run_all(program: Program, cases: Sequence[Case]) -> list[Run]:
    """Predictions if the program allows, unless the cases say which, or name an engine."""
    cases = _with_files_read(program, cases)
    if any(case.job.keys() & {"predict", "engine"} for case in cases):
        return run_all(program, cases)
    # A value that is not there can trip a program in any way. A real fault will show again.
    with contextlib.suppress(Exception), refusing_text():
        return run_all(program, [x._replace(job=x.job | {"predict": True}) for x in cases])
    with advice.fitted_to(None):
        return run_all(program, cases)


def notes_on(runs: Sequence[Run], same_problem: bool = True) -> list[str]:
    notes = list(dict.fromkeys(note for run in runs for note in run.report.notes))
    if any(run.predicted for run in runs):
        notes.append(PREDICTED)
    if all(run.report.nodes == 1 for run in runs):
        notes.append("On one node nothing is remote. Ask for more nodes.")
    return notes + (differences(runs) if same_problem else [])


def differences(runs: Sequence[Run]) -> list[str]:
    """A note, if these runs of one problem did not do the same."""
    if len({run.report.sweeps for run in runs}) > 1:
        return [
            "The runs made different numbers of sweeps, so their times are not for the same work. "
            "Does the program keep state from one run to the next?"
        ]
    varying = _varying_results(runs)
    return [f"These results differ from run to run: {', '.join(varying)}."] if varying else []


def solve_one_problem(runs: Sequence[Run]) -> bool:
    """Whether they do the same arithmetic, and get the same results but for rounding."""
    first, *others = ([x.report.sweeps, x.report.flops, plain(x.result)] for x in runs)
    has_evidence = runs[0].report.flops or (runs[0].result and not runs[0].predicted)
    return bool(has_evidence) and all(_is_close(first, other) for other in others)


def _is_close(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_is_close(one[x], other[x]) for x in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_is_close, one, other))
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-14)
    return bool(one == other)


def _with_files_read(program: Program, cases: Sequence[Case]) -> list[Case]:
    """Each file once, however many cases name it."""
    read: dict[tuple[str, int], Any] = {}
    for case in cases:
        for name, given in case.job.items():
            if (name, id(given)) not in read:
                read[name, id(given)] = settings.loaded({name: given}, program)[name]
    return [x._replace(job={k: read[k, id(v)] for k, v in x.job.items()}) for x in cases]


def _varying_results(runs: Sequence[Run]) -> list[str]:
    first, *others = (plain(run.result) for run in runs)
    return [key for key in first if any(other.get(key) != first[key] for other in others)]


def check_repeatable(program: Program, given: Mapping[str, Any]) -> None:
    """Refuse the options with which one run would start from what the last one wrote."""
    values = {name: option.default for name, option in program.options.items()} | dict(given)
    why = f"A study runs {program.name} more than once, and each run must start afresh."
    option_of: dict[str, str] = {}
    for name, value in values.items():
        if STATEFUL_WORDS & set(name.split("_")) and isinstance(value, bool | str | Path) and value:
            raise CanopyError(f"{why}\nLeave out its option {name}, or use `canopy run`.")
        if isinstance(value, Path) or (isinstance(value, str) and os.path.isfile(value)):
            other = option_of.setdefault(os.path.realpath(value), name)
            if other != name and os.path.isfile(value):
                raise CanopyError(f"{why}\nIts options {other} and {name} name one file, {value}.")
