"""--explain and --html."""

from pathlib import Path

import pytest

from machine.spec.machine import PRESETS


def test_explain_adds_to_what_run_prints(canopy, write):
    line = "run ring.py --nodes 4"
    assert "busiest resources" not in canopy(line).out
    explained = canopy(line, "--explain").out
    assert explained.startswith("sites  8\n\n")
    assert "busiest resources" in explained and "await site.read(u, (1,))" in explained
    found = canopy(line, "--explain", "--json").json
    assert list(found) == ["result", "report", "lines", "load"]
    assert sum(x["remote_reads"] for x in found["lines"]) == found["report"]["remote_reads"] == 8


@pytest.mark.parametrize("command", ["run", "compare", "scale", "tune"])
def test_a_page_is_written(canopy, write, command):
    status, _, notices = canopy(f"{command} ring.py --nodes 4 --html page.html")
    assert (status, notices) == (0, "canopy: Wrote page.html.\n")
    page = Path("page.html").read_text()
    assert page.lower().startswith("<!doctype html>") and "ring.py" in page


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--html a.json --trace a.json", "--trace and --html name one file"),
        ("--html ring.py", "would overwrite the Python file"),
        ("--html my.toml --machine my.toml", "--machine and --html name one file"),
    ],
)
def test_a_page_overwrites_no_input(canopy, write, words, message):
    write((PRESETS / "acpmaps.toml").read_text(), "my.toml")
    assert message in canopy(f"run ring.py {words}").refusal
