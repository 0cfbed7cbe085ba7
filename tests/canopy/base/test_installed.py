"""Adding a program or a paper takes one module, and adding a machine one file."""

import json
import shutil
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import pytest

from canopy.base.installed import installed

ROOT = Path(__file__).parents[3]
PROGRAM = "def main(job, *, size: int = 3):\n    return {'size': size}\n"


@pytest.mark.parametrize("kind", ["program", "paper"])
def test_every_entry_point_is_listed_and_no_helper_module(kind):
    modules = installed(kind)
    assert {
        x.name: x.module for x in entry_points(group=f"canopy.{kind}s")
    }.items() <= modules.items()
    assert not {"ranks", "qcd", "papers", "__init__"} & modules.keys()


def test_new_files_in_a_copy_of_the_tree_are_found(tmp_path):
    for package in ("_canopy", "canopy", "machine", "programs"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("*.nb?"))
    (tmp_path / "programs/my_solver.py").write_text(PROGRAM)
    (tmp_path / "programs/my_helper.py").write_text("raise SystemExit('imported')\n")
    (tmp_path / "programs/papers/my_paper.py").write_text("def reproduce(machine): ...\n")
    shutil.copy(ROOT / "tests/machine/files/tree.toml", tmp_path / "machine/presets/mine.toml")

    def output(line):
        words = [sys.executable, "-m", "canopy", *line.split()]
        return subprocess.run(
            words, cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout

    overview = output("--help")
    assert "my-solver" in overview and "my-paper" in overview and "my-helper" not in overview
    assert json.loads(output("run my-solver --machine mine --size 5 --json"))["result"] == {
        "size": 5
    }


def test_another_package_adds_just_the_modules_that_it_names(tmp_path, monkeypatch):
    (tmp_path / "theirs").mkdir()
    for name in ("named", "unnamed"):
        (tmp_path / f"theirs/{name}.py").write_text(PROGRAM)
    record = tmp_path / "theirs-1.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[canopy.programs]\nising = theirs.named\n")
    before = installed("program")
    monkeypatch.syspath_prepend(tmp_path)
    assert installed("program") == before | {"ising": "theirs.named"}
