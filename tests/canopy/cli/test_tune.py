"""The command tune."""

import re

import pytest

OWN_POLICY = """
async def wide(site, u):
    site.write(u, (await site.gather(u, [(x,) for x in range(-4, 5) if x])).sum())

def main(job, *, coalescing: int = 1):
    u = job.grid(64).field(32)
    for _ in range(coalescing):
        job.sweep(wide, u)
"""


@pytest.mark.parametrize(
    "line",
    [
        "jacobi --size 24x16 --iterations 2 --nodes 8 --machine acpmaps --placement random",
        "jacobi --size 16 --tolerance 1 --nodes 4 --threads 2",
        "index-gather --size 400 --table 40 --nodes 8 --set node.thread_switch=1e-7",
        "mine.py --coalescing 2 --nodes 4",
    ],
)
def test_the_printed_flags_give_the_printed_time(canopy, write, line):
    write(OWN_POLICY)
    found, table = canopy(f"tune {line} --json").json, canopy(f"tune {line}").out
    assert len(found["best"]) > 1 and "not exhaustive" in " ".join(table.split())
    assert f"Tried {found['tried']} settings" in table
    printed = re.findall(r"^\d.*%  (--.*)$", table, re.MULTILINE)
    assert printed == [entry["flags"] for entry in found["best"]]
    for entry in [*found["best"], found["start"]]:
        alone = canopy(f"run {line} {entry['flags']} --json")
        assert alone.json["report"]["emulated_seconds"] == entry["emulated_seconds"]
        assert alone.err == ""


def test_the_plot_names_the_flags(canopy, write, tmp_path):
    found = canopy("tune ring.py --nodes 4 --plot t.svg --json").json
    drawn = (tmp_path / "t.svg").read_text()
    assert all(x["flags"].replace("--", "- -") in drawn for x in found["best"])


def test_one_node_needs_one_run(canopy, write):
    assert canopy("tune ring.py --json").json["tried"] == 1
    assert "Ask for more nodes" in canopy("tune ring.py").out


def test_a_full_memory_is_mentioned_once(canopy):
    status, _, notices = canopy(
        "tune jacobi --size 4096 --iterations 1 --nodes 2 --machine acpmaps"
    )
    assert (status, notices.count("exceed an emulated node's memory")) == (0, 1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--nodes 1024", "has 612 nodes"),
        ("--threads 0", "threads must be"),
        ("--coalescing fast", "no setting 'fast'"),
        ("--plot absent/a.png", "Cannot write"),
        ("--resume", "Leave out its option resume"),
    ],
)
def test_bad_input_is_found_before_the_work(canopy, write, words, message):
    write("def main(job, *, resume=False): print('working')")
    assert message in canopy(f"tune mine.py {words}").refusal
