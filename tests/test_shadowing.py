"""A user's own `machine.py` and `programs.py` stay the user's, and are no harm to Canopy."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

import canopy
from tests import launching

OWN = "import sys\nprint('{0} ran', file=sys.stderr)\ndef twice(x):\n    return 2 * x\n"
PROGRAM = """
{}
async def task(site, u):
    return machine.twice(programs.twice(1 + await site.read(u, (1,))))
def main(job):
    total = job.sweep(task, job.grid(8).field())
    return {{"total": total, "engine": job.report().tasks["task"].engine}}
"""
SCRIPT = """
import json, pickle, sys
found = main(canopy.Job(nodes=2))
found["speedup"] = canopy.study.compare("jacobi", nodes=4, options={"iterations": 2}).speedup
assert pickle.loads(pickle.dumps(canopy.Machine.load("qpace"))).name == "qpace"
assert (sys.modules["machine"], sys.modules["programs"]) == (machine, programs)
print(json.dumps(found))
"""


@pytest.fixture
def folder(tmp_path):
    for name in ("machine", "programs"):
        (tmp_path / f"{name}.py").write_text(OWN.format(name))
    return tmp_path


def run(folder, *line):
    done = subprocess.run(line, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


@pytest.mark.parametrize("imports", ["canopy, machine, programs", "machine, programs, canopy"])
def test_a_script_gets_its_own_modules_and_the_built_in_programs(folder, imports):
    (folder / "script.py").write_text(PROGRAM.format(f"import {imports}") + SCRIPT)
    found, said = run(folder, sys.executable, "script.py")
    assert (found["total"], found["engine"]) == (32, "compiled")
    assert found["speedup"] > 1
    assert (said.count("machine ran"), said.count("programs ran")) == (1, 1)


def test_a_program_on_the_command_line_gets_its_own_modules(folder):
    (folder / "mine.py").write_text(PROGRAM.format("import machine, programs"))
    command = Path(sys.executable).with_name("canopy")
    found, _ = run(folder.parent, command, "run", folder / "mine.py", "--json")
    assert found["result"] == {"total": 32, "engine": "compiled"}


def test_ranks_run_a_built_in_program_there_and_neither_file(folder):
    words = "-m", "canopy", "run", "histogram", "--size", "64", "--out", "counts.npy", "--json"
    found, said = run(folder, *launching.command(2, *words))
    assert found["report"]["ranks"] == 2
    assert " ran" not in said


def test_the_short_names_lead_to_the_very_same_modules():
    import machine.spec.machine
    import programs.qcd.links

    assert machine.Machine is machine.spec.machine.Machine is canopy.Machine
    assert canopy.study.loading.modules.load("program", "cg").links is programs.qcd.links


@pytest.mark.parametrize(
    "words", [("-m", "programs.jacobi"), ("-c", "import programs.multigrid as m; m.main")]
)
def test_the_short_names_work_as_a_first_import(words):
    subprocess.run([sys.executable, *words], check=True)


def imports_of(package, inside):
    """The packages that are imported by their absolute names, within these kinds of node."""
    for path in (launching.ROOT / package).rglob("*.py"):
        scopes = (x for x in ast.walk(ast.parse(path.read_text())) if isinstance(x, inside))
        for node in (node for scope in scopes for node in ast.walk(scope)):
            if isinstance(node, ast.Import):
                yield from ((path.name, x.name.partition(".")[0]) for x in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield path.name, node.module.partition(".")[0]


@pytest.mark.parametrize(
    ("package", "inside", "name", "allowed"),
    [
        ("canopy", ast.Module, "machine", {"hardware.py"}),  # there, only for type checkers
        ("machine", ast.Module, "machine", set()),
        ("programs", ast.FunctionDef, "programs", set()),
    ],
)
def test_no_import_can_meet_a_users_file(package, inside, name, allowed):
    assert {file for file, imported in imports_of(package, inside) if imported == name} == allowed
