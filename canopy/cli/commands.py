"""The commands. Each takes the words that follow its name."""

import functools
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
from canopy.study.loading.plain import plain
from canopy.study.repeating import PREDICTED

_MACHINE = (flags.MACHINE, flags.SET)
_EXPLAINED = "lines", "load"  # the keys of a recording that --explain adds to the JSON


def run(words: list[str]) -> None:
    outputs = (
        flags.JSON,
        flags.EXPLAIN,
        flags.html("the partition, the network, the costs and a replay"),
        flags.plot("the time, the traffic and the load"),
        flags.TRACE,
    )
    own = (*_MACHINE, flags.NODES, flags.MULTITHREADING, *flags.JOB, *outputs)
    request = Request.parse("run", SUMMARIES["run"], own, words)
    job, explains = request.program.job(request.job_options()), request.given["explain"]
    recording, by_line = None, explains or "html" in request.given
    if by_line or request.given.keys() & {"plot", "trace"}:
        from canopy.study.recording import recording_of

        recording = recording_of(job, takes_census=by_line)
    with request.running():
        done = request.program.run(job, request.values)
    if job.predict:
        output.notice(PREDICTED)
    if recording is not None:
        page = functools.partial(recording.html, title=request.program.name)
        _write(request, plot=recording.plot, trace=recording.trace, html=page)
    explained = recording if explains else None
    if request.given["json"]:
        found = explained.to_dict() if explained else {}
        output.print_json(done.to_dict() | {key: plain(found[key]) for key in _EXPLAINED if found})
    else:
        result = as_text(output.result_table(done.result))
        output.print_text("\n\n".join(filter(None, [result, str(explained or done.report)])))


def compare(words: list[str]) -> None:
    outputs = flags.JSON, flags.html("a replay of both runs"), flags.plot("where the time went")
    own = (*_MACHINE, flags.NODES, flags.BOTH_MODES, *flags.JOB, *outputs)
    request = Request.parse("compare", SUMMARIES["compare"], own, words)
    if "multithreading" in request.given:
        raise CanopyError("compare runs with multithreading off and on. For one, use `canopy run`.")
    request.mention_shadowed(own)
    with request.running():
        job, explain = request.job_options(), "html" in request.given
        comparison = study.compare(request.program, request.values, explain=explain, **job)
    _write(request, plot=comparison.plot, html=comparison.html)
    output.show(comparison, request.given["json"])


def scale(words: list[str]) -> None:
    outputs = (
        flags.JSON,
        flags.CSV,
        flags.html("the tables and the plot"),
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
    _write(request, csv=series.to_csv, plot=series.plot, html=series.html)
    output.show(series, request.given["json"])


def tune(words: list[str]) -> None:
    outputs = (
        flags.JSON,
        flags.html("the table and the plot"),
        flags.plot("where the time of the best settings went"),
    )
    own = (*_MACHINE, flags.TUNED_NODES, flags.MULTITHREADING, *flags.JOB, *outputs)
    summary = f"{SUMMARIES['tune']}\nThose of them that an option gives are not searched."
    request = Request.parse("tune", summary, own, words)
    request.mention_shadowed(own)
    with request.running():
        ranking = study.tune(request.program, request.values, **request.job_options())
    _write(request, plot=ranking.plot, html=ranking.html)
    output.show(ranking, request.given["json"])


def reproduce(words: list[str]) -> None:
    plot = flags.plot("the figure (default: PAPER.png)")
    own = flags.PAPER_MACHINE, flags.SET, flags.JSON, plot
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
