"""What a fresh process imports."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import canopy
import machine

SCRIPT = Path(sys.executable).with_name("canopy")


def imported_by(*words):
    line = [sys.executable, "-X", "importtime", *words]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    return {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize(
    "words", [("-c", "import canopy"), ("-m", "canopy", "--help"), ("-m", "canopy", "--version")]
)
def test_no_work_needs_no_numpy(words):
    imported = imported_by(*words)
    assert "canopy.base.errors" in imported
    assert not imported & {"numpy", "numba", "llvmlite", "attrs"}


@pytest.mark.parametrize("package", ["canopy", "machine"])
def test_names_are_listed_before_their_first_use(package):
    code = f"import {package} as p; assert set(p.__all__) <= set(dir(p)); from {package} import *"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("package", [canopy, machine])
def test_an_unknown_name_is_an_attribute_error(package):
    with pytest.raises(AttributeError, match="has no attribute 'Jog'"):
        _ = package.Jog


@pytest.mark.parametrize(
    "line", ["cg --lattice 4x4x4x4 --nodes 16", "histogram --size 500 --table 50 --nodes 4"]
)
def test_a_small_run_imports_no_more_than_it_needs(line):
    imported = imported_by("-m", "canopy", "run", *line.split())
    assert not imported & {"scipy", "numba", "matplotlib", "trio"}


def test_a_warm_run_imports_nothing_that_traces_or_writes_code():
    words = "-m", "canopy", "run", "cg", "--lattice", "4x4x4x4", "--nodes", "16"
    imported_by(*words)
    imported = imported_by(*words)
    assert "canopy.backends.cpu.launch" in imported
    assert not imported & {"canopy.tracing.tracer", "canopy.backends.llvm.body"}


def test_cached_code_is_loaded_without_all_that_numba_needs_to_compile():
    words = (
        "-m",
        "canopy",
        "run",
        "index-gather",
        "--size",
        "20000",
        "--nodes",
        "4",
        "--no-multithreading",
    )
    imported_by(*words)
    imported = imported_by(*words)
    assert "numba" in imported and not imported & {"scipy.linalg", "numba.np.arraymath"}


@pytest.mark.parametrize(
    ("words", "status"),
    [(["-c", "import canopy"], 1), (["-m", "canopy", "--help"], 2), ([SCRIPT, "run", "cg"], 2)],
    ids=["import", "module", "script"],
)
def test_windows_is_pointed_to_wsl(tmp_path, words, status):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys; sys.platform = 'win32'; sys.modules.update(resource=None, fcntl=None)"
    )
    paths = os.pathsep.join([str(tmp_path), str(Path(canopy.__file__).parents[1])])
    line, environment = [sys.executable, *words], os.environ | {"PYTHONPATH": paths}
    done = subprocess.run(line, capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stdout) == (status, "")
    assert "Windows is not supported. Run Canopy in WSL" in done.stderr.splitlines()[-1]
    assert ("Traceback" in done.stderr) == (status == 1)


def test_a_zeroed_block_in_the_cached_simulator_is_a_miss(tmp_path):
    code = (
        "import machine.jit, machine; machine.jit.Allowance.microseconds = 0;"
        "print(machine.allreduce_seconds(machine.Machine.load('acpmaps'), (4,), 8))"
    )
    line, environment = [sys.executable, "-c", code], os.environ | {"NUMBA_CACHE_DIR": tmp_path}
    expected = subprocess.check_output(line, env=environment)
    (path,) = tmp_path.rglob("*_add_costs*.nbc")
    damaged = bytearray(path.read_bytes())
    damaged[4096:8192] = bytes(4096)
    path.write_bytes(damaged)
    assert subprocess.check_output(line, env=environment) == expected
    assert path.read_bytes() != damaged
