"""Run every example of the manual.

The blocks of a page run in order, in one folder and one namespace. A block that begins with
`# name.py` or `# name.toml` is saved as that file. In a console block, each `$ ` line runs, and
each line after it must appear in its output, unless it holds a measured time.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from canopy.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|console|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!http)([^)#]*)#?([^)]*)\)")
FILE_NAME = re.compile(r"# ([\w-]+\.(?:py|toml))\n")


def run(command, capfd):
    """The command's status and output. One in this process saves a second of imports."""
    if re.fullmatch(r"canopy [^|&;<>$]*", command):
        capfd.readouterr()
        return main(shlex.split(command)[1:]), "".join(capfd.readouterr())
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        command, shell=True, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


def run_console(text, capfd):
    for entry in re.split(r"^\$ ", text.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
        command, *shown = entry.splitlines()
        status, printed = run(command, capfd)
        assert status == 0, f"{command}\n{printed}"
        for line in shown:
            if "measured" not in line and line.strip() != "…":
                assert " ".join(line.split()) in " ".join(printed.split()), command


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for name, anchor in LINK.findall(BLOCK.sub("", page.read_text())):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    namespace = {"__name__": "__main__"}
    for number, (language, block) in enumerate(BLOCK.findall(page.read_text())):
        if named := FILE_NAME.match(block):
            Path(named[1]).write_text(block)
        elif language == "console":
            run_console(block, capfd)
        elif language == "python":
            source = tmp_path / f"block_{number}.py"  # the compiler reads a task's source
            source.write_text(block)
            exec(compile(block, str(source), "exec"), namespace)


def test_the_readme_shows_the_demo_and_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    demo = re.search(r"canopy compare .*", (ROOT / "Makefile").read_text())[0]
    assert f"$ {demo}\n" in readme
    listed = {ROOT / name for name, _ in LINK.findall(readme.partition("\n## Manual\n")[2])}
    assert {page for page in listed if page.suffix == ".md"} == set(PAGES[1:])
