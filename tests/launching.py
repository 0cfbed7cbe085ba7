"""Start real MPI ranks, with the launcher that lies beside this Python."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def command(ranks, *words, options=()):
    """`python WORDS...` on `ranks` ranks."""
    places = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    mpiexec = shutil.which("mpiexec", path=places)
    assert mpiexec, 'there is no mpiexec: pip install ".[dev]"'
    return [mpiexec, *options, "-n", str(ranks), sys.executable, *map(str, words)]


def environment(**variables):
    return os.environ | {"PYTHONPATH": str(ROOT), **variables}


def launch(ranks, *words, cwd=None, options=(), **variables):
    return subprocess.run(
        command(ranks, *words, options=options),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
        cwd=cwd,
        env=environment(**variables),
    )
