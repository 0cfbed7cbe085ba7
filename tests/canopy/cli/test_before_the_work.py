"""Every built-in program and command finds a hopeless run before its first sweep."""

import re

import pytest

from canopy import Job
from canopy.base.installed import installed
from canopy.study.loading.program import Program
from canopy.study.loading.readers import PATH

INPUTS = {"edges", "file", "gauge", "graph", "image", "input", "matrix", "rhs", "source"}
REQUIRED = {"gauge": "--file absent.nersc"}
PROGRAM_OUTPUTS = [
    f"run {name} {REQUIRED.get(name, '')} --{option.name.replace('_', '-')}"
    for name in installed("program")
    for option in Program.load(name).options.values()
    if option.reader is PATH and option.name not in INPUTS
]
COMMAND_OUTPUTS = [
    "run cg --plot",
    "run cg --trace",
    "run cg --html",
    "compare cg --html",
    "scale cg --html",
    "tune cg --html",
    "compare cg --plot",
    "scale cg --plot",
    "scale cg --csv",
    "scale jacobi --out",
    *(f"reproduce {paper} --plot" for paper in installed("paper")),
]
TOO_LARGE = [
    "cg --lattice 1024x1024x1024x1024",
    "heatbath --lattice 1024,1024,1024,1024",
    "hmc --lattice 1024x1024x1024x1024",
    "flow --lattice 1024x1024x1024x1024",
    "jacobi --size 4000000",
    "jacobi --size 4000000 --tolerance 1 --out a.pgm",
    "heatbath --lattice 1024,1024,1024,1024 --checkpoint c.npz",
    "stream --size 9000000000000",
    "su3 --products 9000000000000",
]
NEVER_PREDICTED = [
    "histogram --size 9000000000000",
    "histogram --table 9000000000000",
    "index-gather --table 9000000000000",
    "sparse-cg --size 30000x30000x30000",
]
WITH_MAPS = [
    "fft --size 16384.16384.16384",
    "fft --size 4194304x4194304 --method transpose",
    "multigrid --size 16384",
]


@pytest.fixture(autouse=True)
def _no_sweeps(monkeypatch):
    monkeypatch.setattr(Job, "sweep", lambda *_, **__: pytest.fail("The work has begun."))


def test_the_programs_outputs_are_found():
    assert {"run heatbath  --checkpoint", "run jacobi  --out"} <= set(PROGRAM_OUTPUTS)


@pytest.mark.parametrize("line", PROGRAM_OUTPUTS + COMMAND_OUTPUTS)
def test_an_unwritable_output(canopy, tmp_path, line):
    (tmp_path / "folder.png").mkdir()
    (tmp_path / "file").touch()
    for path in ("absent/a.png", "folder.png", "file/a.png", 300 * "a" + ".png"):
        assert f"Cannot write {path}" in canopy(line, path).refusal


@pytest.mark.parametrize("line", TOO_LARGE)
def test_a_lattice_beyond_the_memory(canopy, line):
    message = canopy(f"run {line}").refusal
    assert "GiB, but" in message and "--predict" in message
    for option in re.findall(r"(?:leave out|in place of) (--\w+)", message):
        line = re.sub(rf"{option} \S+", "", line)
    added = [f"{option} 1" for option in re.findall(r"give (--\w+)", message)]
    with pytest.raises(pytest.fail.Exception, match="The work has begun"):
        canopy(" ".join(["run", line, *added, "--predict"]))


@pytest.mark.parametrize("command", ["run", "compare", "scale"])
@pytest.mark.parametrize("line", NEVER_PREDICTED)
def test_no_prediction_is_advised_where_it_is_refused(canopy, command, line):
    message = canopy(f"{command} {line}").refusal
    assert "GiB, but" in message and "smaller --size" in message and "predict" not in message


@pytest.mark.parametrize("line", WITH_MAPS)
def test_nor_where_it_would_hold_as_much_in_maps(canopy, line):
    message = canopy(f"run {line}").refusal
    assert "GiB, but" in message and "smaller --size" in message and "predict" not in message


@pytest.mark.parametrize(
    ("line", "first"),
    [
        ("run mine.py", "canopy.refuse_prediction(job, 'It needs values.')"),
        ("scale mine.py", "bool(job.grid(2).field().to_numpy()[0])"),
        ("reproduce mine.py", "pass"),
    ],
)
def test_nor_is_it_advised_to_a_users_program_that_cannot_take_it(canopy, write, line, first):
    write(f"""
        import canopy
        def main(job):
            {first}
            job.grid(1 << 45).field()
        def reproduce(machine):
            main(canopy.Job())
    """)
    message = canopy(line).refusal
    assert "GiB, but" in message and "predict" not in message
