"""The wheel works away from the checkout, with the dependencies of the tests' own environment."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = "_canopy", "canopy", "machine", "programs"
# Permission bits bind root only once it has given up the right to override them.
BOUND = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("read-only") / "site packages"
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--quiet"]
    pip = [sys.executable, "-m", "pip", "install", *options, "--target", folder, ROOT]
    subprocess.run(pip, check=True)
    subprocess.run(["chmod", "-R", "a-w", folder.parent], check=True)
    yield folder
    subprocess.run(["chmod", "-R", "u+w", folder.parent], check=True)


@pytest.fixture
def start(installed):
    """Starts the command in a read-only folder. `-S` hides the editable install."""
    if BOUND and (not shutil.which(BOUND[0]) or subprocess.run([*BOUND, "true"]).returncode):
        pytest.skip("root cannot be bound by permission bits here")
    paths = [installed, *{sysconfig.get_path(kind) for kind in ("purelib", "platlib")}]
    environment = {x: os.environ[x] for x in ("PATH", "LD_LIBRARY_PATH") if x in os.environ}
    environment["PYTHONPATH"] = os.pathsep.join(map(str, paths))

    def start(line, home=installed.parent):
        return subprocess.Popen(
            [*BOUND, sys.executable, "-S", installed / "bin/canopy", *line.split(), "--json"],
            cwd=installed.parent,
            env=environment | {"HOME": str(home)},
            stdout=subprocess.PIPE,
        )

    return start


def output(process):
    text = process.communicate()[0]
    assert process.returncode == 0
    return json.loads(text)


def test_the_wheel_holds_every_source_and_preset(installed):
    def files(top):
        found = (x for name in PACKAGES for x in (top / name).rglob("*"))
        kinds = ".py", ".toml", ".typed", ".js", ".css"
        return {x.relative_to(top) for x in found if x.suffix in kinds}

    assert Path("machine/presets/acpmaps.toml") in files(installed)
    assert files(installed) == files(ROOT)


def test_processes_that_start_together_all_succeed_with_a_cold_cache_or_none(start, tmp_path):
    demo = "compare jacobi --size 256 --iterations 1 --nodes 256"
    processes = [start(demo, home=tmp_path), start(demo, home=tmp_path), start(demo)]
    outputs = [output(process) for process in processes]
    assert list(tmp_path.rglob("*.nbi"))
    assert len({found["speedup"] for found in outputs}) == 1
