"""Calibrate on two ranks for a user who has started none."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from canopy.backends.cpu.pool import host_cores
from canopy.base import launcher
from canopy.base.hardware import Machine

_PATIENCE_SECONDS = 300  # beyond the measuring itself


def on_two_ranks(workers: int | None, seconds: float) -> Machine | str:
    """The machine that they measure, or else why there is none."""
    places = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    mpiexec = shutil.which("mpiexec", path=places)
    if launcher.is_launched():
        return "the launcher started one rank"
    if launcher.is_switched_off():
        return f"{launcher.SWITCH} is 0"
    if importlib.util.find_spec("mpi4py") is None:
        return "mpi4py is not installed"
    if mpiexec is None:
        return "there is no mpiexec"
    if host_cores() < 2:
        return "this host has one core"
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "host.toml")
        # -P, or a user's canopy.py in the current folder would run instead.
        line = [mpiexec, "-n", "2", sys.executable, "-P", "-m", "canopy", "calibrate"]
        line += ["--out", str(out), "--seconds", repr(seconds)]
        line += ["--workers", str(workers)] * (workers is not None)
        failure = _failure_of(line, seconds + _PATIENCE_SECONDS)
        return Machine.load(out) if failure is None else f"mpiexec failed ({failure})"


def _failure_of(line: list[str], limit: float) -> str | None:
    quiet = subprocess.DEVNULL
    try:
        with subprocess.Popen(line, stdin=quiet, stdout=quiet, stderr=subprocess.PIPE) as child:
            try:
                said = child.communicate(timeout=limit)[1].decode(errors="replace")
            finally:
                child.terminate()  # and not kill, so that it ends its ranks
    except subprocess.TimeoutExpired:
        return f"it had not ended after {limit:g} s"
    except OSError as error:
        return error.strerror
    lines = (x.strip(" .") for x in said.splitlines() if any(map(str.isalpha, x)))
    return next(lines, f"exit status {child.returncode}") if child.returncode else None
