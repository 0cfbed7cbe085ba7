"""A program, and one run of it."""

import contextlib
import inspect
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import attrs

from canopy.base import dataflow
from canopy.base.errors import CanopyError, no_swallowed_refusals
from canopy.base.hardware import Machine
from canopy.base.installed import FUNCTIONS
from canopy.base.unknown import without_nans
from canopy.job import advice
from canopy.job.job import Job
from canopy.job.report import Report
from canopy.lattice.box import whole_number
from canopy.study.loading import modules
from canopy.study.loading.options import Option, checked, options_of
from canopy.study.loading.plain import plain

ProgramLike = str | os.PathLike[str] | Callable[..., Any]
MachineLike = str | os.PathLike[str] | Machine


@attrs.frozen
class Run:
    """What one run of a program gave: the dict that it returned, and its job's report."""

    result: dict[str, Any]
    report: Report
    predicted: bool = False

    def to_dict(self) -> dict[str, Any]:
        return {"result": plain(self.result), "report": plain(self.report)}


@attrs.frozen
class Program:
    """A function with options: a program's `main(job)`, or a paper's `reproduce(machine)`."""

    name: str
    function: Callable[..., Any]
    options: dict[str, Option]
    default_machine: MachineLike
    job_defaults: dict[str, Any]  # keywords of `Job` that the program's module names

    @staticmethod
    def load(source: "ProgramLike | Program", kind: str = "program") -> "Program":
        if isinstance(source, Program):
            return source
        entry, first = FUNCTIONS[kind], "job" if kind == "program" else "machine"
        home: object
        if isinstance(source, str | os.PathLike):
            name, home = Path(source).name, modules.load(kind, source)
            function: Any = getattr(home, entry, None)
        elif callable(source):
            name, function = getattr(source, "__name__", kind), source
            home = inspect.getmodule(source)
        else:
            raise CanopyError(f"A {kind} is a name, a .py file or a function, not {source!r}.")
        if not _takes_one_argument(function):
            raise CanopyError(
                f"{name} needs a function like `def {entry}({first}, *, size: int = 64)`, "
                f"which takes the {first} first and then its options."
            )
        machine = getattr(home, "MACHINE", "acpmaps")
        return Program(name, function, options_of(function), machine, _job_defaults(name, home))

    def machine(self, chosen: MachineLike | None) -> Machine:
        chosen = self.default_machine if chosen is None else chosen
        return chosen if isinstance(chosen, Machine) else Machine.load(chosen)

    def job(self, options: Mapping[str, Any]) -> Job:
        return Job(**{**self.job_defaults, **options})

    def values(self, options: Mapping[str, Any] | None) -> dict[str, Any]:
        return checked(self.name, self.options, options)

    @dataflow.takes_result
    def run(self, job: Job, values: Mapping[str, Any]) -> Run:
        refusals = no_swallowed_refusals() if job.predict else contextlib.nullcontext()
        with job, advice.fitted_to(job), refusals:
            result = self.function(job, **values)
            if inspect.iscoroutine(result):
                import trio

                result = trio.run(_awaited, result)
        if not isinstance(result, Mapping):
            result = {} if result is None else {"value": result}
        found = without_nans(dict(result)) if job.predict else dict(result)
        return Run(found, job.report(), job.predict)


def _job_defaults(name: str, home: object) -> dict[str, Any]:
    threads = getattr(home, "THREADS", None)
    return {} if threads is None else {"threads": whole_number(threads, f"THREADS in {name}")}


@dataflow.takes_result
async def _awaited(coroutine: Any) -> Any:
    return await coroutine


def _takes_one_argument(function: Any) -> bool:
    try:
        inspect.signature(function).bind_partial(None)
    except (TypeError, ValueError):
        return False
    return True
