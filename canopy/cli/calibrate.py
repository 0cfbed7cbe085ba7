"""`canopy calibrate`: measure this host, and write it down as a machine."""

from pathlib import Path

from canopy import study
from canopy.cli import flags, output
from canopy.cli.overview import SUMMARIES
from canopy.cli.parser import Flag, Parser
from canopy.job import advice
from canopy.study.calibration.host import SECONDS
from canopy.study.loading.readers import INT, PATH, reader_for

_OUT = Path("host.toml")
_FLAGS = (
    Flag("out", f"The machine file to write (default: {_OUT}).", PATH, {"default": _OUT}),
    Flag("workers", "Each rank's cores (default: its share of the host's).", INT),
    Flag(
        "seconds",
        f"How long to go on timing (default: {SECONDS:g}).",
        reader_for(float),
        {"default": SECONDS},
    ),
    flags.JSON,
)
_HOW = (
    "Start it as you start your runs, such as `mpiexec -n 2 canopy calibrate`.\n"
    "With no launcher it starts two ranks itself, if it can."
)


def calibrate(words: list[str]) -> None:
    parser = Parser("calibrate", "[options]", f"{SUMMARIES['calibrate']}\n\n{_HOW}")
    parser.add_flags(_FLAGS)
    given = parser.read(words)
    with advice.fitted_to(None):
        machine = study.calibrate(given.out, workers=given.workers, seconds=given.seconds)
    output.notice(f"Wrote {given.out}.")
    output.show(study.machines(machine), given.json)
