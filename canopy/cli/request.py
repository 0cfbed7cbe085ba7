"""What the words after a command ask for: a program, its options and the command's own."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs

from canopy.base.errors import CanopyError
from canopy.base.files import check_writable
from canopy.base.hardware import Machine
from canopy.base.installed import installed
from canopy.cli import flags, output
from canopy.cli.parser import OWN, Flag, Parser, mention_repeated
from canopy.study.loading import settings
from canopy.study.loading.program import Program
from canopy.study.plots.display import check_plot


@attrs.frozen
class Request:
    """A parsed command line: the program, loaded, and the values of all options."""

    program: Program
    values: dict[str, Any]  # the program's options
    given: dict[str, Any]  # the command's

    @staticmethod
    def parse(
        command: str, summary: str, own: Sequence[Flag], words: list[str], kind: str = "program"
    ) -> "Request":
        usage = f"{kind.upper()} [options] [the {kind}'s options]"
        general = Parser(command, usage, summary)
        general.add_flags(own)
        place = general.first_bare_word(words)
        if place is None:
            choices = f"{', '.join(installed(kind))}, or the path of a .py file"
            general = Parser(command, usage, f"{summary}\n\n{kind.upper()} is one of {choices}.")
            general.add_flags(own)
            general.read(words)
            general.error(f"name a {kind}: {choices}")

        with output.prints_to_stderr("--json" in words):
            program = Program.load(words[place], kind)
        parser = Parser(f"{command} {words[place]}", "[options]")
        reserved = [flag.name.replace("_", "-") for flag in own if not flag.yields]
        negations = ["no-multithreading", "no-predict", "no-merge-rounds"]
        scans = flags.SCAN in own and any(x.startswith(("--scan", "--study-scan")) for x in words)
        parser.add_program(program, [*reserved, *negations, "help"], insists=not scans)
        parser.add_flags(own, f"options of canopy {command}")
        read = vars(parser.read(words[:place] + words[place + 1 :]))
        values = {name.removeprefix(OWN): x for name, x in read.items() if name.startswith(OWN)}
        given = {name: x for name, x in read.items() if x is not None and not name.startswith(OWN)}
        return Request(program, values, given)

    def machine(self) -> Machine:
        machine = self.program.machine(self.given.get("machine"))
        try:
            return with_settings(machine, self.given.get("set"))
        except CanopyError as error:
            if "machine" in self.given:
                raise
            whose = f"The default machine for {self.program.name} is {machine.name}"
            raise CanopyError(f"{error}\n{whose}; --machine chooses another.") from None

    def job_options(self) -> dict[str, Any]:
        return self.job_settings() | {"machine": self.machine()}

    def job_settings(self) -> dict[str, Any]:
        """The keywords of `Job` that were given, but for the machine."""
        names = ["nodes", "multithreading", *(flag.name for flag in flags.JOB)]
        chosen = {name: self.given[name] for name in names if name in self.given}
        with output.prints_to_stderr(self.given["json"]):  # a policy's file may print
            return settings.loaded(chosen, self.program)

    def check_outputs(self) -> None:
        """Before the work: each file can be written, and no other option names it."""
        taken = {
            os.path.realpath(x): "--" + name.strip("_").replace("_", "-")
            for name, x in self.values.items()
            if isinstance(x, Path)
        }
        for name in ("machine", "coalescing", "placement"):
            if os.path.isfile(self.given.get(name, "")):
                taken[os.path.realpath(self.given[name])] = f"--{name}"
        for name in ("plot", "csv", "trace", "html", "out"):
            if path := self.given.get(name):
                if path.suffix == ".py" and path.exists():  # as in `--html mine.py`
                    raise CanopyError(
                        f"The option --{name} would overwrite the Python file {path}."
                    )
                (check_plot if name == "plot" else check_writable)(path)
                flag = f"--study-{name}" if name in self.program.options else f"--{name}"
                if other := taken.get(os.path.realpath(path)):
                    raise CanopyError(f"The options {other} and {flag} name one file, {path}.")
                taken[os.path.realpath(path)] = flag

    def mention_shadowed(self, own: Sequence[Flag]) -> None:
        for flag in own:
            if flag.yields and flag.name in self.values and flag.name not in self.given:
                output.notice(
                    f"--{flag.name} is an option of {self.program.name}. "
                    f"For that of the study, use --study-{flag.name}."
                )

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Around the program's work."""
        self.check_outputs()
        try:
            with output.prints_to_stderr(self.given["json"]):
                yield
        except OSError as error:
            # A file that the user named is a bad option, and not the program's bug.
            if str(error.filename) not in map(str, self.values.values()):
                raise
            raise CanopyError(f"Cannot open {error.filename}: {error.strerror}.") from error


def with_settings(machine: Machine, changes: list[tuple[str, str]] | None) -> Machine:
    last = last_settings(changes)
    return machine.with_settings(last) if last else machine


def last_settings(changes: list[tuple[str, str]] | None) -> dict[str, str]:
    last = dict(changes or [])
    for key in dict.fromkeys(key for key, value in changes or [] if value != last[key]):
        mention_repeated(f"--set {key}")
    return last
