"""--coalescing and --placement."""

import numpy as np
import pytest

from canopy import study

POLICY = """
import numpy as np
print("loading")

def transfers(blocks):
    return np.arange(len(blocks.batch))

def together(blocks):
    return np.zeros(len(blocks.batch), int)

def lazy():
    pass
"""
JACOBI = "jacobi --size 8 --iterations 1 --nodes 4"


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("hops=2,distinct", "distinct,hops=2"),
        ("policy.py", "transfers"),
        ("policy.py:together", "together"),
        ("distinct,policy.py:together+overlap", "distinct,overlap,together"),
        ("a+b,c.py", "transfers"),
    ],
)
def test_a_policy_reaches_the_job(canopy, write, text, name):
    write(POLICY, "policy.py")
    write(POLICY, "a+b,c.py")
    assert canopy(f"run {JACOBI} --json --coalescing {text}").json["report"]["coalescing"] == name


def test_a_users_policy_decides_the_transfers(canopy, write):
    write(POLICY, "policy.py")
    found = canopy(f"compare {JACOBI} --json --coalescing policy.py")
    assert found.json["on"]["report"]["coalescing_degree"] == 1
    assert found.err == "loading\n"


def test_a_file_is_run_once_by_a_study(write, capsys):
    write(POLICY + "def main(job): pass")
    study.scale("mine.py", nodes=[1, 2], coalescing="mine.py:together")
    study.scale("jacobi", {"iterations": 1, "size": 8}, nodes=[1, 2], coalescing="mine.py")
    assert capsys.readouterr().out == 2 * "loading\n"


def test_a_list_and_a_file_give_one_placement(canopy):
    places = [0, 5, 10, 15, 1, 6, 11, 12, 2, 7, 8, 13, 3, 4, 9, 14]
    np.save("places.npy", places)
    line = "run jacobi --size 16 --iterations 1 --nodes 16 --machine acpmaps --json --placement"
    listed, stored, usual = (
        canopy(line, x).json["report"]["emulated_seconds"]
        for x in (",".join(map(str, places)), "places.npy", "default")
    )
    assert listed == stored != usual


@pytest.mark.parametrize("command", ["run", "compare", "scale", "tune"])
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--coalescing distnct", "Did you mean distinct?"),
        ("--coalescing absent.py", "Cannot read absent.py"),
        ("--coalescing distinct,My-Policies/pairs", "'My-Policies/pairs' is no setting"),
        ("--coalescing policy.py:togethr", "Did you mean together?"),
        ("--coalescing policy.py:lazy", "takes one argument"),
        ("--coalescing policy.py,policy.py:together", "names 2"),
        ("--coalescing policy.py,hops=2", "cannot go with hops"),
        ("--placement randon", "Did you mean random?"),
        ("--placement 0,1,2", "one place for each"),
        ("--placement -1,0", "at place -1"),
        ("--placement absent.npy", "Cannot read absent.npy"),
        ("--placement text.npy", "not a NumPy file"),
        ("--placement objects.npy", "not a NumPy file"),
        ("--placement floats.npy", "whole numbers"),
    ],
)
def test_a_bad_setting_is_found_before_the_work(canopy, write, command, words, message):
    write("def main(job): print('working')")
    write(POLICY.replace('print("loading")', ""), "policy.py")
    write("0,1", "text.npy")
    np.save("objects.npy", np.array([0, None]))
    np.save("floats.npy", [0.0, 1.0])
    assert message in canopy(f"{command} mine.py --nodes 2 {words}").refusal


def test_a_program_keeps_its_own_options(canopy, write):
    write("""
        def main(job, *, coalescing=0, placement="", html=False, explain=""):
            return {"mine": [coalescing, placement, html, explain], "job": str(job.coalescing)}
    """)
    own = "--coalescing 3 --placement here --html --explain why"
    found = canopy(f"run mine.py {own} --study-coalescing keep --json").json
    assert found["result"] == {"mine": [3, "here", True, "why"], "job": "keep"}
    assert found.keys() == {"result", "report"}
