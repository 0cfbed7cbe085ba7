"""The commands. Each takes the words that follow its name."""

from collections.abc import Callable
from pathlib import Path

from canopy import study
from canopy.base import launcher
from canopy.base.errors import CanopyError
from canopy.base.hardware import Machine
from canopy.base.text import as_text
from canopy.cli import flags, output
from canopy.cli.overview import SUMMARIES
from canopy.cli.parser import Parser
from canopy.cli.request import Request, with_settings
from canopy.job import advice
from canopy.job.report import parts_of
from canopy.study.repeating import PREDICTED

_MACHINE = (flags.MACHINE, flags.SET)


def run(words: list[str]) -> None:
    outputs = flags.JSON, flags.plot("the time, the traffic and the load"), flags.TRACE
    own = (*_MACHINE, flags.NODES, flags.MULTITHREADING, *flags.JOB, *outputs)
    request = Request.parse("run", SUMMARIES["run"], own, words)
    job = request.program.job(request.job_options())
    recording = study.record(job) if request.given.keys() & {"plot", "trace"} else None
    with request.running():
        done = request.program.run(job, request.values)
    if job.predict:
        output.notice(PREDICTED)
    if recording is not None:
        _write(request, plot=recording.plot, trace=recording.trace)
    if request.given["json"]:
        output.print_json(done.to_dict())
    else:
        output.print_text(as_text([*output.result_table(done.result), *parts_of(done.report)]))


def compare(words: list[str]) -> None:
    outputs = flags.JSON, flags.plot("where the time went")
    own = (*_MACHINE, flags.NODES, flags.BOTH_MODES, *flags.JOB, *outputs)
    request = Request.parse("compare", SUMMARIES["compare"], own, words)
    if "multithreading" in request.given:
        raise CanopyError("compare runs with multithreading off and on. For one, use `canopy run`.")
    request.mention_shadowed(own)
    with request.running():
        comparison = study.compare(request.program, request.values, **request.job_options())
    _write(request, plot=comparison.plot)
    output.show(comparison, request.given["json"])


def scale(words: list[str]) -> None:
    outputs = (
        flags.JSON,
        flags.CSV,
        flags.plot("speed-up, efficiency, degree and where the time went"),
    )
    series_flags = flags.NODE_LIST, flags.WEAK, flags.SCAN, flags.ONE_MODE
    own = (*_MACHINE, *series_flags, *flags.JOB, *outputs)
    request = Request.parse("scale", SUMMARIES["scale"], own, words)
    request.mention_shadowed(own)
    with request.running():
        if "scan" in request.given:
            from canopy.cli.scan import scan

            series = scan(request)
        else:
            weak, job = request.given.get("weak", False), request.job_options()
            series = study.scale(request.program, request.values, weak=weak, **job)
    _write(request, csv=series.to_csv, plot=series.plot)
    output.show(series, request.given["json"])


def reproduce(words: list[str]) -> None:
    own = (*_MACHINE, flags.JSON, flags.plot("the figure (default: PAPER.png)"))
    request = Request.parse("reproduce", SUMMARIES["reproduce"], own, words, kind="paper")
    request.given.setdefault("plot", Path(request.program.name.removesuffix(".py") + ".png"))
    with request.running(), advice.fitted_to(None):
        found = study.reproduce(request.program, request.values, machine=request.machine())
    _write(request, plot=found.plot)
    output.show(found, request.given["json"])


def machines(words: list[str]) -> None:
    parser = Parser("machines", "[NAME|FILE] [options]", SUMMARIES["machines"])
    parser.add_flags([flags.SET, flags.JSON])
    place = parser.first_bare_word(words)
    given = parser.read([word for number, word in enumerate(words) if number != place])
    if place is None and given.set:
        parser.error("--set needs the name of a machine")
    machine = None if place is None else with_settings(Machine.load(words[place]), given.set)
    output.show(study.machines(machine), given.json)


def _write(request: Request, **writers: Callable[[Path], None]) -> None:
    """Before anything is printed, so that a closed pipe costs no file."""
    for name, write in writers.items():
        if launcher.speaks() and (path := request.given.get(name)):
            write(path)
            output.notice(f"Wrote {path}.")
