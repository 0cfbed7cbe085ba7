"""The commands compare, scale, reproduce and machines."""

import csv
import itertools
import re

import pytest

from canopy.base.installed import installed

PAPER = """
from canopy.study import Claim, Curve, Figure, Reproduction

MACHINE = "delta"

def reproduce(machine, *, points: int = 2):
    rate = machine.spec.node.flop_rate
    claim = Claim("flop rate", "high", machine.name, "input", None, rate)
    curve = Curve("squares", range(points), [x * x for x in range(points)])
    return Reproduction("A paper", [claim], Figure("Figure 1", "x", "y", [curve]), [])
"""


def test_compare_fits_80_columns_and_labels_its_times(canopy):
    status, out, _ = canopy("compare cg --lattice 4x4x4x4 --iterations 1 --nodes 64")
    rows = {line[:20].strip(): line[20:].split() for line in out.splitlines()}
    assert status == 0
    assert max(map(len, out.splitlines())) <= 80
    assert rows["remote reads"][0] == rows["remote reads"][1] == rows["transfers"][0]
    assert rows["coalescing degree"][0] == "1.0" != rows["coalescing degree"][1]
    assert {"emulated time", "measured time (host)", "waiting", "bottleneck"} <= rows.keys()


def test_compare_is_two_runs(canopy, write):
    both = canopy("compare ring.py --nodes 4 --json").json
    for mode, flag in ("off", "--no-multithreading"), ("on", ""):
        alone = canopy(f"run ring.py --nodes 4 --json {flag}").json
        assert both[mode]["result"] == alone["result"]
        assert both[mode]["report"]["time"] == alone["report"]["time"]


def test_scale_gives_json_csv_and_a_plot(canopy, write, tmp_path):
    command = "scale ring.py --weak --nodes 1,4 --json --csv s.csv --plot s.svg"
    assert {point["result"]["sites"] for point in canopy(command).json["points"]} == {None}
    found = canopy(f"{command} --no-predict").json
    lines = list(csv.DictReader((tmp_path / "s.csv").read_text().splitlines()))
    assert [point["result"]["sites"] for point in found["points"]] == [8, 8, 32, 32]
    assert [float(x["speedup"]) for x in lines] == [x["speedup"] for x in found["points"]]
    assert "Weak scaling of ring.py" in (tmp_path / "s.svg").read_text()


@pytest.mark.parametrize(
    ("key", "text", "values"),
    [
        ("threads", "1,4", [1, 4]),
        ("node.flop_rate", "1e6,2e6", [1e6, 2e6]),
        ("torus.shape", "[2,2],4x1", [[2, 2], [4, 1]]),
    ],
)
def test_scale_scans(canopy, write, key, text, values):
    words = f"--machine delta --nodes 4 --scan {key}={text} --multithreading --json"
    assert [point[key] for point in canopy(f"scale ring.py {words}").json["points"]] == values


def test_two_scans_give_their_product(canopy, write, tmp_path):
    line = "jacobi --size 16x16 --iterations 1 --nodes 4"
    scans = "--scan threads=1,8 --scan node.flop_rate=1e6,2e6,4e6"
    found = canopy(f"scale {line} {scans} --json --csv s.csv --plot s.svg").json
    keys = "threads", "node.flop_rate", "multithreading"
    assert (found["parameter"], found["parameters"]) == ("threads", list(keys[:2]))
    settings = [tuple(point[key] for key in keys) for point in found["points"]]
    assert settings == list(itertools.product([1, 8], [1e6, 2e6, 4e6], [False, True]))
    for point, (threads, rate, is_on) in zip(found["points"], settings, strict=True):
        mode = "--multithreading" if is_on else "--no-multithreading"
        alone = canopy(f"run {line} --threads {threads} --set node.flop_rate={rate} {mode} --json")
        assert point["emulated_seconds"] == alone.json["report"]["emulated_seconds"]
    rows = csv.DictReader((tmp_path / "s.csv").read_text().splitlines())
    assert [(int(x[keys[0]]), float(x[keys[1]])) for x in rows] == [x[:2] for x in settings]
    assert (tmp_path / "s.svg").read_text().count("node.flop_rate = ") == 3
    table = canopy(f"scale {line} {scans}").out
    assert re.search(r"threads +node.flop_rate +emulated time", table)
    assert len(re.findall(r"^ +8 +4e6 ", table, re.MULTILINE)) == 2


@pytest.mark.parametrize(
    ("words", "dropped"),
    [
        ("--nodes 1 --nodes 2", "--nodes"),
        ("--size 4 --size 6", "--size"),
        ("--study-csv a.csv --csv b.csv", "--csv"),
        ("--set node.flop_rate=1 --set node.flop_rate=2", "--set node.flop_rate"),
        ("--size 4 --size 4 --set node.flop_rate=1 --set node.thread_switch=2", None),
    ],
)
def test_a_dropped_value_is_mentioned(canopy, write, words, dropped):
    status, _, notices = canopy(f"scale ring.py {words}")
    assert status == 0
    assert re.findall("canopy: (.*) is given more than once", notices) == [dropped] * bool(dropped)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare mine.py --no-multithreading", "off and on"),
        ("compare mine.py --checkpoint-file c.npz", "Leave out its option checkpoint_file"),
        ("scale mine.py --resume", "Leave out its option resume"),
        ("compare mine.py --start ring.py --save ./ring.py", "start and save name one file"),
        ("scale mine.py --nodes 1,2,1024", "has 612 nodes"),
        ("scale mine.py --nodes 1,,2", "counts or layouts"),
        ("scale mine.py --csv absent/s.csv", "Cannot write"),
        ("scale mine.py --weak", "no option lattice or size"),
        ("scale mine.py --scan threads=4,0", "threads must be"),
        ("scale mine.py --scan threads=1,024", "--scan: expected"),
        ("scale mine.py --scan threads=1,2 --scan threads=4", "threads is scanned twice"),
        ("scale mine.py --scan threads=1,2 --scan node.flop_rate=1,-1", "flop_rate"),
        ("scale mine.py --scan threads=4,a", "--scan: expected"),
        ("scale mine.py --scan node.flop_rate=1e6,-1", "flop_rate"),
        ("scale mine.py --scan threads=1,2 --nodes 2,4", "one count or layout"),
        ("scale mine.py --scan threads=1,2 --threads 8", "Leave out the option threads"),
        ("scale mine.py --scan node.flop_rate=1,2 --set node.flop_rate=3", "both give"),
        ("scale mine.py --save a.csv --csv a.csv", "--save and --csv name one file"),
        ("run heatbath --plot a.png --study-plot a.png", "--plot and --study-plot name one"),
        ("scale multigrid --size 4 --weak --nodes 1,4", "--nodes 1,8,27,64"),
        ("machines --set node.flop_rate=1", "needs the name of a machine"),
        ("reproduce nature", "There is no paper 'nature'"),
        ("reproduce ring.py", "`def reproduce(machine"),
    ],
)
def test_bad_input_is_found_before_the_work(canopy, write, line, message):
    write("""
        from pathlib import Path
        def main(job, *, checkpoint_file="", resume=False, start="cold", save=Path("a")):
            print("working")
    """)
    assert message in canopy(line).refusal


@pytest.mark.parametrize("command", ["run", "compare", "scale", "tune"])
@pytest.mark.parametrize("program", installed("program"))
def test_every_program_fits_every_command(canopy, command, program):
    status, out, _ = canopy(f"{command} {program} --help")
    assert status == 0
    assert f"options of {program}:" in out


def test_scale_says_whose_plot_is_meant(canopy, write):
    write("def main(job, *, plot=''): pass")
    assert "use --study-plot" in canopy("scale mine.py --nodes 1 --plot a.png").err


def test_reproduce_prints_and_draws(canopy, write, tmp_path):
    write(PAPER, "paper.py")
    status, out, err = canopy("reproduce paper.py --points 4")
    assert status == 0
    assert ["3", "9.00"] in [line.split() for line in out.splitlines()]
    assert "paper.png" in err
    assert (tmp_path / "paper.png").exists()


def test_reproduce_takes_settings(canopy, write):
    write(PAPER, "paper.py")
    found = canopy("reproduce paper.py --set node.flop_rate=5 --plot a.svg --json").json
    assert (found["claims"][0]["ours"], found["claims"][0]["value"]) == ("delta", 5)


def test_machines_lists_and_shows(canopy):
    assert "Touchstone" in canopy("machines").out
    assert "published" in canopy("machines acpmaps").out
    found = canopy("machines acpmaps --set crossbar.modules=300 --json").json
    changed = next(x for x in found["parameters"] if x["key"] == "crossbar.modules")
    assert (found["nodes"], changed["value"], changed["origin"]) == (600, 300, "assumed")
