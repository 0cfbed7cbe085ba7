"""canopy scale --scan, over all that it takes."""

import csv
import math
import re
from pathlib import Path

import pytest

from machine.spec.machine import PRESETS

JACOBI = "jacobi --iterations 1 --nodes 4"
PARTS = "compute", "switching", "communication", "waiting", "collectives"
OPTIONS = """
async def pull(site, u):
    site.write(u, await site.read(u, (1,)) + 1)

def main(job, *, bytes: int, hops: int = 1, at: tuple[int, ...] = (0, 0), guess=None):
    u = job.grid(8 * bytes).field()
    for _ in range(hops):
        job.sweep(pull, u)
    return {"bytes": bytes, "at": at, "guess": guess}
"""


def column(outcome, key):
    return [point[key] for point in outcome.json["points"]]


@pytest.mark.parametrize(
    ("scan", "values", "flags"),
    [
        ("machine=acpmaps,qpace", ["acpmaps", "qpace"], ["--machine acpmaps", "--machine qpace"]),
        (
            "coalescing=default,distinct+hops=2,[keep,overlap]",
            ["default", "distinct+hops=2", "keep,overlap"],
            ["", "--coalescing distinct,hops=2", "--coalescing keep,overlap"],
        ),
        ("hops=1,2 --coalescing keep", [1, 2], ["--coalescing keep", "--coalescing keep,hops=2"]),
        ("buffer_bytes=none,64", ["none", 64], ["", "--coalescing buffer_bytes=64"]),
        ("overlap=false,true", [False, True], ["", "--coalescing overlap"]),
        ("merge-rounds=false,true", [False, True], ["", "--merge-rounds"]),
        (
            "placement=default,[0,3,1,2]",
            ["default", "[0,3,1,2]"],
            ["", "--placement 0,3,1,2"],
        ),
        ("size=8,16x8", [8, [16, 8]], ["--size 8", "--size 16x8"]),
    ],
)
def test_each_point_is_a_plain_run(canopy, scan, values, flags):
    found = canopy(f"scale {JACOBI} --multithreading --json --scan {scan}")
    assert column(found, found.json["parameter"]) == values
    for point, words in zip(found.json["points"], flags, strict=True):
        alone = canopy(f"run {JACOBI} {words} --json").json["report"]
        for key in "time", "transfers", "machine", "coalescing", "placement", "merge_rounds":
            assert point["report"][key] == alone[key]


def test_the_time_is_broken_down_everywhere(canopy):
    line = "scale jacobi --iterations 1 --scan nodes=4,8x2 --scan coalescing=default,modern"
    points = canopy(f"{line} --json --csv s.csv --plot s.svg").json["points"]
    rows = csv.DictReader(Path("s.csv").read_text().splitlines())
    for point, row in zip(points, rows, strict=True):
        parts = [float(row[f"{part}_seconds"]) for part in PARTS]
        assert parts == [point[f"{x}_seconds"] for x in PARTS]
        assert parts == [point["report"]["time"][x] for x in PARTS]
        assert math.fsum(parts) == point["emulated_seconds"]
    assert all(x in Path("s.svg").read_text() for x in (*PARTS, "4, default", "8x2, modern"))
    table = canopy(line).out
    assert re.search(" +".join(PARTS), table) and "not used" not in table
    assert len(re.findall(r"^off +\S+ +any ", table, re.MULTILINE)) == 2


def test_layouts_of_one_count_are_told_apart(canopy):
    found = canopy("scale jacobi --iterations 1 --nodes 16,4x4,2x8 --json --plot s.svg")
    assert column(found, "layout")[::2] == ["16", "4x4", "2x8"]
    assert set(column(found, "nodes")) == {16}
    assert Path("s.svg").read_text().count("<!-- 2x8 -->") == 4  # on each axis


def test_machines_of_one_name_are_told_apart_and_all_are_set(canopy):
    Path("my.toml").write_text('version = 1\nname = "qpace"\n' + _tables_of("acpmaps"))
    line = f"scale {JACOBI} --multithreading --json --scan"
    assert column(canopy(line, "machine=qpace,my.toml"), "machine") == ["qpace", "my.toml"]
    slow = canopy(line, "machine=qcdoc,acpmaps", "--set", "node.thread_switch=1")
    assert min(column(slow, "switching_seconds")) > 1


def _tables_of(preset):
    text = (PRESETS / f"{preset}.toml").read_text()
    return text[text.index("\n[") :]


def test_a_programs_options_make_different_problems(canopy, write):
    write(OPTIONS)
    line = "scale mine.py --nodes 4 --no-predict --scan bytes=1,2 --scan hops=1,3"
    found = canopy(f"{line} --json")
    assert column(found, "option.bytes") == 4 * [1] + 4 * [2]
    assert column(found, "bytes") == [x["bytes"] for x in column(found, "report")]
    times = column(found, "emulated_seconds")
    assert column(found, "speedup") == [times[n - n % 2] / x for n, x in enumerate(times)]
    assert not re.search("differ", str(found.json["notes"]))
    assert "with the same bytes and hops" in canopy(line).out
    assert set(column(canopy(f"{line} --multithreading --json"), "speedup")) == {None}
    assert "speed-up" not in canopy(f"{line} --multithreading").out.lower()


def test_options_are_read_as_their_flags_are(canopy, write):
    write(OPTIONS)
    scans = "--scan at=[0,1],2x3 --scan guess=1.5 --scan study-hops=2"
    found = canopy(f"scale mine.py --bytes 1 --nodes 4 --multithreading --json {scans}")
    assert [(x["at"], x["guess"]) for x in column(found, "result")] == [
        ([0, 1], 1.5),
        ([2, 3], 1.5),
    ]
    assert {x["coalescing"] for x in column(found, "report")} == {"hops=2"}


def test_results_that_differ_within_one_problem_are_still_noted(canopy, write):
    write("def main(job, *, size=1): return {'threads': job.threads}")
    assert "results differ" in canopy("scale mine.py --scan size=1,2 --scan threads=1,2").out


@pytest.mark.parametrize(
    ("policies", "is_doubtful"),
    [("distinct,hops=2", True), ("default,distinct", False), ("hops=2,hops=3", False)],
)
def test_settings_that_may_be_meant_together_get_a_notice(canopy, write, policies, is_doubtful):
    status, _, notices = canopy(f"scale ring.py --nodes 4 --scan coalescing={policies}")
    assert (status, "as in distinct+hops=2" in notices) == (0, is_doubtful)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("machin=qpace", "Did you mean machine?"),
        ("flop_rate=1,2", "Did you mean node.flop_rate?"),
        ("seed=1,2", "cannot vary 'seed'"),
        ("machine=qpace,absent.toml", "cannot be read"),
        ("machine=qpace,acpmaps --nodes 1024", "has 612 nodes"),
        ("machine=qpace,qcdoc --machine delta", "Leave out the option machine"),
        ("machine=qpace,acpmaps --scan torus.shape=2x2x2", "acpmaps"),
        ("nodes=2,4 --nodes 2", "Leave out the option nodes"),
        ("nodes=2,many", "In the scan of nodes"),
        ("coalescing=default,fast", "no setting 'fast'"),
        ("coalescing=hops=1,2", "as in hops=1,2"),
        ("coalescing=keep,", "is no policy"),
        ("coalescing=keep --coalescing modern", "Leave out the option coalescing"),
        ("hops=1,4", "hops is 1, 2 or 3"),
        ("hops=1,2 --coalescing hops=3", "Leave it out of hops=3"),
        ("buffer_bytes=64,0", "buffer_bytes must be"),
        ("buffer_bytes=64 --scan buffer-bytes=8", "scanned twice"),
        ("keep=yes", "expected true or false"),
        ("placement=1,0 --nodes 2", "placement=default,[1,0]"),
        ("placement=default,[0,0] --nodes 2", "a place of its own"),
        ("lattice=8,8", "as 8x8 or [8,8]"),
        ("lattice=4x4,big", "In the scan of lattice"),
        ("lattice=4x4 --lattice 2x2", "Leave out the option lattice"),
        ("resume=false,true", "Leave out its option resume"),
    ],
)
def test_a_bad_scan_is_found_before_the_work(canopy, write, words, message):
    write("def main(job, *, lattice=(4, 4), resume=False): print('working')")
    assert message in canopy(f"scale mine.py --scan {words}").refusal


def test_a_key_that_the_program_has_taken_is_pointed_to(canopy, write):
    write("def main(job, *, placement=0.5): pass")
    assert "scan study_placement" in canopy("scale mine.py --scan placement=random").refusal


def test_an_option_with_no_default_is_still_needed(canopy, write):
    write(OPTIONS)
    assert "needs a value for its option bytes" in canopy("scale mine.py --scan hops=1,2").refusal


@pytest.mark.parametrize("program", ["graph --scale 5 --iterations 2", "sparse-cg --size 3x4x5"])
def test_partitions_of_one_problem_share_a_baseline(canopy, program):
    found = canopy(f"scale {program} --nodes 4 --scan partition=block,cyclic --json")
    times = column(found, "emulated_seconds")
    assert column(found, "speedup") == [times[0] / x for x in times] and times[0] != times[2]


def test_predictions_of_two_sizes_share_none(canopy, write):
    found = canopy("scale ring.py --nodes 4 --scan size=8,16 --multithreading --json")
    assert column(found, "speedup") == [None, None]
