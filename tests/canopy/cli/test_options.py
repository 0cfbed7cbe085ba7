"""A program's parameters as options."""

import pytest

TYPED = '''
import enum
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Optional

if TYPE_CHECKING:
    from canopy import Job

class Colour(enum.Enum):
    RED = 1
    DARK_BLUE = 2

def main(
    job: "Job",
    *,
    count: int = 1,
    step_size: float = 0.123456789,
    loud: bool = False,
    tidy: bool = True,
    name: str = "a",
    file: Path | None = None,
    order: Literal[2, 4] = 2,
    limit: Optional[int] = None,
    lattice: tuple[int, ...] = (4, 4),
    pair: tuple[int, int] = (1, 1),
    masses: tuple[float, ...] = (),
    start: Path | Literal["cold"] = "cold",
    colour: Colour = Colour.RED,
    bare=3,
    bare_real=0.5,
    bare_shape=(2, 2),
    bare_none=None,
    table: dict | None = None,
):
    """Take 100% of the types.

    Args:
        count: How many, in [bold]%s
            of the whole.
    """
    return {key: repr(value) for key, value in locals().items()}
'''


@pytest.fixture(params=["", "from __future__ import annotations"], ids=["eager", "postponed"])
def typed(request, write):
    write(request.param + TYPED)


@pytest.mark.parametrize(
    ("words", "name", "value"),
    [
        ("", "count", "1"),
        ("--count -3", "count", "-3"),
        ("--step-size -1e-3", "step_size", "-0.001"),
        ("--step-size=2", "step_size", "2.0"),
        ("--loud", "loud", "True"),
        ("--no-tidy", "tidy", "False"),
        ("--name 12", "name", "'12'"),
        ("--file a/b", "file", "PosixPath('a/b')"),
        ("--order 4", "order", "4"),
        ("--limit 0", "limit", "0"),
        ("--lattice 8x8x8x16", "lattice", "(8, 8, 8, 16)"),
        ("--lattice 8,8,8,16", "lattice", "(8, 8, 8, 16)"),
        ("--lattice 8.8.8.16", "lattice", "(8, 8, 8, 16)"),
        ("--lattice 8", "lattice", "(8,)"),
        ("--pair -1,2", "pair", "(-1, 2)"),
        ("--masses 0.1,2", "masses", "(0.1, 2.0)"),
        ("--start cold", "start", "'cold'"),
        ("--start warm", "start", "PosixPath('warm')"),
        ("--colour dark_blue", "colour", "<Colour.DARK_BLUE: 2>"),
        ("--bare 5", "bare", "5"),
        ("--bare-real 5", "bare_real", "5.0"),
        ("--bare-shape 3x5", "bare_shape", "(3, 5)"),
        ("--bare-none 2.5", "bare_none", "2.5"),
    ],
)
def test_a_value_arrives_with_its_type(canopy, typed, words, name, value):
    assert canopy(f"run mine.py --json {words}").json["result"][name] == value


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--count 4.7", "--count: expected a whole number, not '4.7'"),
        ("--bare 4.7", "--bare: expected a whole number"),
        ("--lattice 4.7", "--lattice: expected whole numbers"),
        ("--lattice 8x", "--lattice: expected whole numbers"),
        ("--pair 1,2,3", "expected 2 whole numbers"),
        ("--order 3", "expected 2 or 4, not '3'"),
        ("--count", "--count: expected one argument"),
        ("--stepsize 1", "no option --stepsize. Did you mean --step-size?"),
        ("--loud false", "'false' is not the value of any option"),
        ("--nodes 4.7", "--nodes: expected a count"),
        ("--nodes 0", "nodes must be a whole number of at least 1"),
        ("--nodes 613", "has 612 nodes"),
        ("--threads 1.5", "--threads: expected a whole number"),
        ("--engine fast", "auto or actors or compiled"),
        ("--machine cray", "is not a preset"),
        ("--set node.flop_rate", "--set: expected a key and a value"),
        ("--set node.floprate=1", "floprate"),
    ],
)
def test_a_bad_option_is_refused(canopy, write, words, message):
    write(TYPED)
    assert message in canopy(f"run mine.py {words}").refusal


def test_help_has_the_docstring_and_the_defaults(canopy, typed):
    status, out, _ = canopy("run mine.py --help")
    text = " ".join(out.split())
    assert status == 0
    assert "Take 100% of the types." in text
    assert "--count N How many, in [bold]%s of the whole. (default: 1)" in text
    assert "(default: 0.123456789)" in text
    assert "--nodes" in text


def test_a_required_option_must_be_given(canopy, write):
    write("def main(job, *, size: int): return {'size': size}")
    assert "needs --size" in canopy("run mine.py").refusal
    assert "(required)" in canopy("run mine.py --help").out
    assert canopy("run mine.py --size 3 --json").json["result"] == {"size": 3}


def test_a_required_option_must_be_one_that_can_be_typed(canopy, write):
    write("def main(job, *, table: dict): pass")
    assert "table of mine.py cannot be typed" in canopy("run mine.py").refusal


@pytest.mark.parametrize("name", ["seed", "nodes", "json", "no_multithreading", "help"])
def test_a_clash_with_a_common_option_is_refused(canopy, write, name):
    write(f"def main(job, *, {name}=1): pass")
    assert f"option {name} of mine.py clashes" in canopy("run mine.py").refusal


def test_a_program_keeps_the_name_of_a_study_option(canopy, write, tmp_path):
    write("def main(job, *, trace: bool = False): return {'trace': trace}")
    assert canopy("run mine.py --trace --study-trace t.json --json").json["result"]["trace"]
    assert (tmp_path / "t.json").exists()
    assert "--study-trace FILE" in canopy("run mine.py --help").out


def test_common_options_may_come_before_the_program(canopy, write):
    assert canopy("run --nodes 2x2 --json ring.py").json["report"]["nodes"] == 4


def test_a_bad_setting_says_why_it_was_tried_on_that_machine(canopy):
    found = canopy("reproduce mpi --set host.nodes=2").refusal
    assert "The default machine for mpi is ideal; --machine chooses another." in found
    assert "default" not in canopy("reproduce mpi --machine ideal --set host.nodes=2").refusal
