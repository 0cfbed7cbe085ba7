"""The options of the commands."""

import argparse
import math
import re

from canopy.base.hardware import whole_numbers
from canopy.cli.parser import Flag, Single
from canopy.job.engines import ENGINES
from canopy.study.loading.readers import INT, PATH, TEXT, Reader, choice


class _Nodes(Single):
    """A layout may follow its count, as when the flags from `canopy tune` are added."""

    def drops(self, old: tuple[int, ...], new: tuple[int, ...]) -> bool:
        return old not in (new, (math.prod(new),))


def _layout(text: str) -> tuple[int, ...]:
    return tuple(whole_numbers(text))


def _setting(text: str) -> tuple[str, str]:
    key, value = map(str.strip, text.split("=", 1))
    return key, value


def _scan(text: str) -> tuple[str, list[int] | list[str]]:
    key, listed = _setting(text)
    values = [x.strip() for x in re.split(r",(?![^\[]*\])", listed)]  # not inside [4, 4]
    if any(re.fullmatch(r"0\d\d", value) for value in values):  # 1,024 is hardly 1 and 24
        raise ValueError(text)
    return key, list(map(int, values)) if key == "threads" else values


MACHINE = Flag(
    "machine",
    "A preset or a TOML file (default: the program's own, or acpmaps).",
    TEXT._replace(placeholder="NAME|FILE"),
)
PAPER_MACHINE = MACHINE._replace(help="A preset or a TOML file (default: the paper's own).")
SET = Flag(
    "set",
    "Replace a parameter of the machine. May be repeated.",
    Reader("KEY=VALUE", "a key and a value, such as node.flop_rate=16e6", _setting),
    {"action": "append"},
)
NODES = Flag(
    "nodes",
    "A count, or one for each axis (default: 1).",
    Reader("16|2x2x2x2", "a count such as 16, or a layout such as 2x2x2x2", _layout),
    {"action": _Nodes},
)
TUNED_NODES = NODES._replace(help="A count, whose layout is searched, or a layout (default: 1).")
NODE_LIST = Flag(
    "nodes",
    "The counts or layouts to run on (default: 1,2,4,8,16). Just one with --scan.",
    Reader(
        "1,4,4x4,...",
        "counts or layouts with commas between them, such as 1,4,4x4",
        lambda text: [_layout(entry) for entry in text.split(",")],
    ),
)
_EITHER = {"action": argparse.BooleanOptionalAction}
MULTITHREADING = Flag("multithreading", "Coalesce remote reads (default: on).", extra=_EITHER)
ONE_MODE = MULTITHREADING._replace(help="Run only with it on, or off (default: both).")
BOTH_MODES = MULTITHREADING._replace(help=argparse.SUPPRESS)
JOB = (
    Flag("threads", "The most suspended sites on a node (default: the program's, or 512).", INT),
    Flag("merge_rounds", "Send each owner all independent reads in one transfer.", extra=_EITHER),
    Flag(
        "coalescing",
        "Which transfers carry the remote values: modern, or any of distinct, keep, combine, "
        "offload, overlap, hops=N, buffer_bytes=N and your own FILE.py[:FUNCTION], with commas "
        "between them (default: the ACPMAPS paper's scheme).",
        TEXT._replace(placeholder="POLICY"),
        yields=True,
    ),
    Flag(
        "placement",
        "Where the nodes lie in the machine: default, random, linear, or a place for each node, "
        "as 3,2,1,0 or in a .npy file.",
        TEXT._replace(placeholder="PLACES"),
        yields=True,
    ),
    Flag("engine", "What runs the tasks (default: auto).", choice({x: x for x in ENGINES})),
    Flag("seed", "Of the random numbers (default: 0).", INT),
    Flag("workers", "Host cores for compiled code (default: all).", INT),
    Flag(
        "predict", "Time the sweeps without values (default: scale and tune try to).", extra=_EITHER
    ),
)
JSON = Flag("json", "Print only JSON on standard output.")

WEAK = Flag(
    "weak",
    "Weak scaling: this option, by default lattice, size or scale, gives one node's share.",
    TEXT._replace(placeholder="OPTION"),
    {"nargs": "?", "const": True},
    yields=True,
)
SCAN = Flag(
    "scan",
    "Vary threads, merge_rounds, coalescing, placement, machine or nodes; one setting of the "
    "policy, such as hops; a parameter of the machine; or an option of the program. In a policy, "
    "+ joins settings: coalescing=default,distinct+hops=2. If repeated, every combination is run.",
    Reader("KEY=A,B,...", "a key and its values, such as threads=1,8,64", _scan),
    {"action": "append"},
    yields=True,
)
CSV = Flag("csv", "Write the table as CSV.", PATH, yields=True)
TRACE = Flag("trace", "Write a timeline that Perfetto opens.", PATH, yields=True)
EXPLAIN = Flag("explain", "Also give the busiest resources, and each line's costs.", yields=True)


def html(what: str) -> Flag:
    return Flag(
        "html", f"Write one web page, which needs no network, with {what}.", PATH, yields=True
    )


def plot(what: str) -> Flag:
    return Flag("plot", f"Draw {what}, as PNG, SVG or PDF.", PATH, yields=True)
