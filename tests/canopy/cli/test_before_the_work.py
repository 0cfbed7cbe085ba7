"""Every built-in program and command finds a hopeless run before its first sweep."""

import pytest

from canopy import Job
from canopy.base.installed import installed
from canopy.study.loading.program import Program
from canopy.study.loading.readers import PATH

INPUTS = {"edges", "file", "gauge", "image", "input", "matrix", "rhs", "source"}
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
    "compare cg --plot",
    "scale cg --plot",
    "scale cg --csv",
    "scale jacobi --out",
    *(f"reproduce {paper} --plot" for paper in installed("paper")),
]
TOO_LARGE = [
    "cg --lattice 1024x1024x1024x1024",
    "heatbath --lattice 1024,1024,1024,1024",
    "fft --size 16384.16384.16384",
    "fft --size 4194304x4194304 --method transpose",
    "jacobi --size 4000000",
    "multigrid --size 16384",
    "histogram --size 9000000000000",
    "index-gather --table 9000000000000",
    "stream --size 9000000000000",
    "su3 --products 9000000000000",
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
