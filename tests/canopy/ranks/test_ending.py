"""However a rank fails, the launch ends, with one error. The healthy ranks would wait for ever."""

import json
import platform
import textwrap

import pytest

from tests.launching import ROOT, launch

PRELUDE = """
import ctypes, os, signal, sys, time
import canopy

async def work(site, u):
    if site.coords == (7,):
        raise ValueError("the seventh site")

async def rest(site, u):
    time.sleep(0)

async def spin(site, u):
    at = site.index
    while site.index == 7 and await site.read(u, at=at) == 0:
        at = (at + 1) % 9

def main(job):
    u = job.grid(9).field()
"""


def run(tmp_path, body, *, cli=False, ranks=2, **variables):
    script = tmp_path / "program.py"
    call = "" if cli else "\nmain(canopy.Job())"
    script.write_text(PRELUDE + textwrap.indent(body, "    ") + call)
    words = ["-m", "canopy", "run", script] if cli else [script]
    return launch(ranks, *words, **variables)


STEP = "The ranks are out of step:\n  rank 0 is at job.sweep(rest)\n  rank 1 is at "
CASES = {
    "one raises": ("if job.rank == 1: 1 / 0\ntime.sleep(9999)", "ZeroDivisionError"),
    "all raise": ("1 / 0", "ZeroDivisionError"),
    "a task raises": ("job.sweep(work, u)", 'raise ValueError("the seventh site")'),
    "Ctrl-C while waiting": (
        "signal.signal(signal.SIGALRM, signal.default_int_handler)\n"
        "if job.rank == 1: signal.alarm(1); u.to_numpy()\ntime.sleep(9999)",
        "KeyboardInterrupt",
    ),
    "Ctrl-C in an endless loop": (
        "signal.signal(signal.SIGALRM, signal.default_int_handler)\n"
        "if job.rank == 1: signal.alarm(3)\njob.sweep(spin, u)",
        "KeyboardInterrupt",
    ),
    "other sweeps": ("job.sweep(work if job.rank else rest, u)", STEP + "job.sweep(work)"),
    "other fields": ("job.sweep(rest, [u, u.grid.field()][job.rank % 2])", "different tasks, fie"),
    "an extra field": (
        "job.rank or u.grid.field()\nu.to_numpy()",
        "rank 0 is at field((), float64)",
    ),
    "an interrupt that is caught": (
        "def stop(*args):\n    raise KeyboardInterrupt\n"
        "if job.rank == 1: job._runner.engines.first.prepare = stop\n"
        "async def copy(site, u):\n    site.write(u, await site.read(u, (1,)))\n"
        "try: job.sweep(copy, u)\nexcept KeyboardInterrupt: pass",
        "an earlier call was interrupted",
    ),
    "one raises in a shared file": (
        "with canopy.atomic_write(sys.argv[0] + '.out', job):\n"
        "    job.rank != 1 or {}['key']\n    u.to_numpy()",
        "KeyError",
    ),
    "an early end": ("if job.rank == 0: job.sweep(rest, u)", STEP + "the end of the program"),
    **{
        way: (f"if job.rank == 1: {way}\njob.sweep(rest, u)", STEP + "the end of the program")
        for way in ("sys.exit(0)", "os._exit(0)", "sys.modules['mpi4py.MPI'].Finalize()")
    },
    "os._exit(0) in a task": (
        "async def leave(site, u):\n    site.coords[0] or os._exit(0)\njob.sweep(leave, u)",
        "Rank 0 left the launch early",
    ),
}
if platform.libc_ver()[0] == "glibc":
    CASES["exit(0) in C"] = "job.rank and ctypes.CDLL(None).exit(0)", "Rank 1 left the launch early"


@pytest.mark.parametrize("case", CASES)
def test_a_script_ends_with_one_error(tmp_path, case):
    body, error = CASES[case]
    done = run(tmp_path, body, ranks=3 if case == "all raise" else 2)
    assert done.returncode == (130 if "Ctrl-C" in case else 1)
    assert done.stderr.count(error) == 1
    assert done.stderr.count("Traceback") <= 1
    assert done.stdout == ""


@pytest.mark.parametrize("way", ["os._exit(0)", "sys.modules['mpi4py.MPI'].Finalize()"])
def test_ranks_that_have_finished_may_leave_as_they_like(tmp_path, way):
    done = run(tmp_path, f"time.sleep(0.3 * job.rank)\nos.write(1, b'done ')\n{way}")
    assert (done.returncode, done.stdout, done.stderr) == (0, "done done ", "")


def test_a_killed_rank_ends_the_others(tmp_path):
    done = run(tmp_path, "if job.rank == 1: os.kill(os.getpid(), signal.SIGKILL)\nu.to_numpy()")
    assert done.returncode != 0


def test_a_task_may_not_make_a_collective_call(tmp_path):
    body = "async def peek(site, u):\n    site.coords[0] or u.to_numpy()\njob.sweep(peek, u)"
    done = run(tmp_path, body, cli=True, ranks=2)
    assert done.returncode == 2
    assert done.stderr.count("a task may not make a collective call") == 1


def test_the_command_line_prints_its_result_once(tmp_path):
    script = tmp_path / "program.py"
    script.write_text("def main(job):\n    return {'rank': job.rank, 'nodes': job.nodes}")
    done = launch(3, "-m", "canopy", "run", script, "--json")
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["result"] == {"rank": 0, "nodes": 3}


def test_nodes_must_agree_with_the_launcher():
    done = launch(2, "-m", "canopy", "run", "stream", "--nodes", "4")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("canopy: The job asks for 4 nodes, but the launcher started 2")
    assert done.stderr.count("\n") == 2


@pytest.mark.parametrize("cli", [False, True])
def test_ranks_without_mpi4py_do_not_run_as_copies(tmp_path, cli):
    (tmp_path / "mpi4py.py").write_text("raise ModuleNotFoundError(\"No module named 'mpi4py'\")")
    paths = f"{tmp_path}:{ROOT}"
    done = run(tmp_path, "print('ran')", cli=cli, ranks=2, PYTHONPATH=paths)
    assert (done.returncode, done.stdout) == (2 if cli else 1, "")
    assert done.stderr.count("The launcher started 2 ranks, but mpi4py does not load") == 1


def test_independent_copies_can_be_asked_for(tmp_path):
    done = run(tmp_path, "os.write(1, b'%d ' % job.ranks)", ranks=2, CANOPY_MPI="0")
    assert (done.returncode, done.stdout) == (0, "1 1 ")
