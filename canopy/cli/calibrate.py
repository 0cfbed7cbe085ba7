"""`canopy calibrate`: measure this host, or read another's benchmarks, and write a machine."""

import os
from pathlib import Path
from typing import Any

from canopy import study
from canopy.base import launcher
from canopy.base.hardware import Machine
from canopy.cli import flags, output
from canopy.cli.overview import SUMMARIES
from canopy.cli.parser import Flag, Parser
from canopy.cli.request import Request, last_settings
from canopy.job import advice
from canopy.study.calibration import host
from canopy.study.calibration.logs import Logs
from canopy.study.loading.readers import INT, PATH, reader_for
from canopy.study.plots.display import check_plot

_OUT = Path("host.toml")
_SEVERAL = {"nargs": "+", "action": "extend", "default": []}
_OUT_FLAG = Flag("out", f"The machine file to write (default: {_OUT}).", PATH)
_WORKERS, _SECONDS = _MEASURING = (
    Flag("workers", "Each rank's cores (default: its share of the host's).", INT),
    Flag("seconds", f"How long to go on timing (default: {host.SECONDS:g}).", reader_for(float)),
)
_READING = (
    Flag(
        "from",
        "Logs of osu_latency or IMB PingPong, and of osu_bw or osu_mbw_mr. Their times decide "
        "which ran within a host, and which between hosts.",
        PATH,
        _SEVERAL,
    ),
    Flag("within", "Such logs, of ranks that shared a host.", PATH, _SEVERAL),
    Flag("between", "Such logs, of ranks on two hosts.", PATH, _SEVERAL),
    flags.MACHINE._replace(help="A preset or a TOML file, for what the logs do not tell."),
    flags.SET._replace(help="Give a parameter, such as host.nodes=128. May be repeated."),
    flags.plot("the fit")._replace(yields=False),
)
_OF_FILES = tuple(f"--{x.name}" for x in _READING if x.extra is _SEVERAL)
_HOW = (
    "Start it as you start your runs, such as `mpiexec -n 2 canopy calibrate`. Ranks on\n"
    "several hosts measure the network. With no launcher it starts two ranks itself, if it can.\n"
    "With a PROGRAM, it also times that one's tasks. Give it a small lattice.\n"
    "With --from it measures nothing, and fits the machine to ping-pongs that you have run."
)


def calibrate(words: list[str]) -> None:
    summary = f"{SUMMARIES['calibrate']}\n\n{_HOW}"
    parser = Parser("calibrate", "[PROGRAM] [options]", summary)
    parser.add_flags([_OUT_FLAG, flags.JSON, *_MEASURING, *_READING])
    place = parser.first_bare_word(words)
    if place is not None and not any(x.startswith(_OF_FILES) for x in words[:place]):
        _with_program(summary, words)
        return
    given = parser.read(words)
    given.out = given.out or _OUT
    files = vars(given)["from"], given.within, given.between
    logs = Logs.of(*files, given.machine, last_settings(given.set))
    for flag in _READING if logs is None else _MEASURING:
        if vars(given)[flag.name] not in (None, []):
            fault = "needs --from" if logs is None else "has no use with logs: nothing is measured"
            parser.error(f"--{flag.name} {fault}")
    if logs is None:
        _show(_measured(vars(given)), vars(given))
        return
    if given.plot:
        check_plot(given.plot)
        logs.check_spared(given.plot)
        if os.path.realpath(given.plot) == os.path.realpath(given.out):
            parser.error(f"the options --out and --plot name one file, {given.out}")
    sheet = host.fitted_to(logs, given.out)
    if given.plot and launcher.speaks():
        sheet.plot(given.plot)
    output.notice(f"Wrote {given.out}.")
    output.show(sheet, given.json)


def _with_program(summary: str, words: list[str]) -> None:
    own = _OUT_FLAG._replace(yields=True), flags.JSON, _WORKERS, _SECONDS._replace(yields=True)
    request = Request.parse("calibrate", summary, own, words)
    request.mention_shadowed(own)
    request.given.setdefault("out", _OUT)
    with request.running():
        machine = _measured(request.given, program=request.program, options=request.values)
    _show(machine, request.given)


def _measured(given: dict[str, Any], **program: Any) -> Machine:
    timing = {x.name: given[x.name] for x in _MEASURING if given.get(x.name) is not None}
    with advice.fitted_to(None):
        return study.calibrate(given["out"], **timing, **program)


def _show(machine: Machine, given: dict[str, Any]) -> None:
    output.notice(f"Wrote {given['out']}.")
    output.show(study.machines(machine), given["json"])
