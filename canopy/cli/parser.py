"""A command's options and a program's, in one parser."""

import argparse
import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

from canopy.base.errors import CanopyError
from canopy.cli import output
from canopy.study.loading.options import REQUIRED, suggestion
from canopy.study.loading.program import Program
from canopy.study.loading.readers import FLAG, Reader, as_typed

OWN = "own "  # begins the names of the program's values among those of the command


class HelpShown(Exception):
    """Raised in place of argparse's exit, once `--help` has been printed."""


class Flag(NamedTuple):
    """An option of a command."""

    name: str
    help: str
    reader: Reader | None = None  # None for one that takes no value
    extra: dict[str, Any] | None = None  # for argparse
    yields: bool = False  # to a program's option of the same name, and becomes --study-NAME


class Single(argparse.Action):
    """Stores an option's one value. A later one replaces it, but not in silence."""

    def __call__(self, parser: Any, given: Any, value: Any, flag: str | None = None) -> None:
        if self.dest in parser.stored and self.drops(getattr(given, self.dest), value):
            mention_repeated(str(flag))
        parser.stored.add(self.dest)
        setattr(given, self.dest, value)

    def drops(self, old: Any, new: Any) -> bool:
        return bool(old != new)


class Parser(argparse.ArgumentParser):
    """An argparse parser that never exits: a mistake raises `CanopyError`."""

    def __init__(self, command: str, usage: str, description: str = "") -> None:
        super().__init__(
            f"canopy {command}",
            f"canopy {command} {usage}".replace("%", "%%"),
            _escaped(description),
            formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, 2, 30),
            add_help=False,
            allow_abbrev=False,
        )
        self._takes_value: dict[str, bool] = {}
        self.stored: set[str] = set()  # the options that have been read
        self._program: Program | None = None
        self._own: dict[str, argparse.Action] = {}  # by the program's parameter

    def add_flags(self, flags: Sequence[Flag], title: str = "options") -> None:
        group = self.add_argument_group(title)
        for flag in flags:
            name = "--" + flag.name.replace("_", "-")
            if flag.yields:
                long_form, hidden = f"--study-{flag.name}", flag._replace(help=argparse.SUPPRESS)
                if name in self._takes_value:
                    name = long_form
                else:
                    self._add(group, long_form, hidden)
            self._add(group, name, flag)
        group.add_argument("-h", "--help", action="help", help="Show this help.")

    def add_program(self, program: Program, reserved: Sequence[str], insists: bool = True) -> None:
        """Unless it `insists`, an option with no default may be left out, for a scan to give."""
        group = self.add_argument_group(f"options of {program.name}".replace("%", "%%"))
        self._program = program
        for name, default, reader in program.options.values():
            flag = "--" + name.strip("_").replace("_", "-")
            if reader is None and default is REQUIRED:
                raise CanopyError(
                    f"The option {name} of {program.name} cannot be typed on a command line.\n"
                    "Annotate it as int, float, bool, str, Path, a Literal or a tuple of those."
                )
            if reader is None:
                continue
            if flag[2:] in reserved or flag.startswith("--study-") or flag in self._takes_value:
                raise CanopyError(
                    f"The option {name} of {program.name} clashes with canopy's own {flag}.\n"
                    "Rename it. A program finds job.machine, job.nodes and job.seed on its job."
                )
            is_required = insists and default is REQUIRED
            extra: dict[str, Any] = {"default": argparse.SUPPRESS, "required": is_required}
            if reader is FLAG and default is not False:
                extra["action"] = argparse.BooleanOptionalAction
            own = Flag(
                OWN + name, _default_note(default), None if reader is FLAG else reader, extra
            )
            self._own[name] = self._add(group, flag, own)

    def read(self, words: Sequence[str]) -> argparse.Namespace:
        given, unknown = self.parse_known_args(self._with_values_attached(words))
        if unknown and unknown[0].startswith("-"):
            flag = unknown[0].partition("=")[0]
            self.error(f"there is no option {flag}.{suggestion(flag, self._takes_value)}")
        if unknown:
            self.error(f"{unknown[0]!r} is not the value of any option")
        return given

    def first_bare_word(self, words: Sequence[str]) -> int | None:
        """Where the first word is that is neither an option nor an option's value."""
        for place, word in enumerate(words):
            if not word.startswith("-") and not (place and self._takes_value.get(words[place - 1])):
                return place
        return None

    def error(self, message: str) -> NoReturn:
        message = re.sub(r"^argument (\S+):", r"\1:", message)
        message = message.replace("the following arguments are required:", "it needs")
        stop = "" if message.endswith((".", "?")) else "."
        raise CanopyError(f"{message[0].upper()}{message[1:]}{stop}\nSee `{self.prog} --help`.")

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        raise HelpShown

    def print_help(self, file: Any = None) -> None:
        if self._program is not None:  # only now, as its docstring is slow to parse
            description, described = _docstring(self._program.function)
            self.description = _escaped(description)
            for name, action in self._own.items():
                text = described.get(name, "").replace("%", "%%")
                action.help = f"{text} {action.help}".strip()
        print(self.format_help().rstrip(), flush=True)

    def _add(self, group: Any, name: str, flag: Flag) -> argparse.Action:
        how: dict[str, Any] = {"action": "store_true"}
        if flag.reader is not None:
            convert, placeholder = _argument_type(flag.reader), flag.reader.placeholder
            how = {"action": Single, "type": convert, "metavar": placeholder}
        how |= flag.extra or {}
        try:
            action: argparse.Action = group.add_argument(
                name, dest=flag.name, help=flag.help.replace("%", "%%"), **how
            )
        except (argparse.ArgumentError, ValueError):
            raise CanopyError(f"The option {name} clashes with another. Rename it.") from None
        self._takes_value |= dict.fromkeys(action.option_strings, action.nargs is None)
        return action

    def _with_values_attached(self, words: Sequence[str]) -> list[str]:
        """argparse would take a value such as -1e-3 or -1,0 for an option."""
        joined: list[str] = []
        for word in words:
            is_negative = word.startswith("-") and not word.startswith("--")
            if is_negative and joined and self._takes_value.get(joined[-1]):
                joined[-1] += f"={word}"
            else:
                joined.append(word)
        return joined


def mention_repeated(option: str) -> None:
    output.notice(f"{option} is given more than once. Only its last value counts.")


def _escaped(description: str) -> str:
    return description.replace("%(prog)", "%%(prog)")


def _docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """The description, and the text for each parameter."""
    import docstring_parser

    module = inspect.getmodule(function)
    parsed = docstring_parser.parse(function.__doc__ or getattr(module, "__doc__", None) or "")
    described = {x.arg_name: " ".join((x.description or "").split()) for x in parsed.params}
    return (parsed.description or "").strip(), described


def _default_note(default: Any) -> str:
    if default is REQUIRED:
        return "(required)"
    is_empty = default is None or default is False or as_typed(default) == ""
    return "" if is_empty else f"(default: {as_typed(default)})"


def _argument_type(reader: Reader) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        try:
            return reader.read(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert
