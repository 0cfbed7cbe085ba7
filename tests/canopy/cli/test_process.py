"""What only a real process shows."""

import contextlib
import os
import pty
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from subprocess import PIPE

import pytest

CANOPY = [sys.executable, "-m", "canopy"]
FULL = "canopy: Cannot write to standard output: No space left on device.\n"


def test_the_script_is_installed():
    script = Path(sys.executable).with_name("canopy")
    printed = subprocess.check_output([script, "--version"], text=True)
    assert printed == f"canopy {version('canopy-lattice')}\n"


def test_help_imports_nothing_heavy():
    line = [sys.executable, "-X", "importtime", "-m", "canopy", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "heatbath" in done.stdout and "canopy.cli" in imported
    assert not imported & {"matplotlib", "numba", "trio", "rich", "cattrs", "programs"}


def test_ctrl_c_exits_quietly(write):
    write("""
        import signal, time
        def main(job):
            signal.signal(signal.SIGINT, signal.default_int_handler)
            print("ready", flush=True)
            # Python acts on a signal between bytecodes. One that comes just before a sleep, or
            # that the kernel hands to another thread, waits until that sleep ends.
            for _ in range(2000):
                time.sleep(0.01)
            print("never interrupted")
    """)
    with subprocess.Popen([*CANOPY, "run", "mine.py"], stdout=PIPE, stderr=PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.SIGINT)
        assert process.communicate() == (b"", b"")
    assert process.returncode == 130


def test_a_closed_pipe_is_quiet():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*CANOPY, "machines"], stdout=writing, stderr=PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


def test_bars_show_on_a_terminal_and_prints_stay_in_their_pipe(write):
    write("""
        import canopy
        def main(job):
            with canopy.progress("[red]stirring") as advance:
                advance(0.5)
                print("stirred")
    """)
    screen, terminal = pty.openpty()
    line, env = [*CANOPY, "compare", "mine.py"], os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(line, stdout=PIPE, stderr=terminal, env=env) as process:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # Linux ends a terminal's output with an error
            while chunk := os.read(screen, 4096):
                shown += chunk
        printed = process.stdout.read()
    os.close(screen)
    assert b"[red]stirring" in shown and b"multithreading on" in shown
    assert printed.startswith(b"stirred\nstirred\n") and b"stirring" not in printed


@pytest.mark.parametrize("python", [[], ["-u"]], ids=["buffered", "unbuffered"])
def test_a_full_standard_output_gives_one_message_and_python_adds_none(python):
    with open("/dev/full", "wb") as full:
        line = [sys.executable, *python, "-m", "canopy", "--help"]
        done = subprocess.run(line, stdout=full, stderr=PIPE, text=True)
        assert (done.returncode, done.stderr) == (2, FULL)
        assert subprocess.run(line, stdout=full, stderr=full).returncode == 2


@pytest.mark.parametrize(
    "line",
    [
        *("--version", "run --help", "run ring.py --help", "calibrate --help", "run mine.py"),
        *("machines", "machines --json", "run ring.py", "run ring.py --json", "compare ring.py"),
        *("scale ring.py --nodes 1", "model --help"),
    ],
)
def test_any_command_meets_a_full_standard_output(canopy, write, line):
    write("def main(job): print(100_000 * 'x')")
    with open("/dev/full", "w") as full, contextlib.redirect_stdout(full):
        assert canopy(line).refusal == FULL


def test_another_full_file_is_not_blamed_on_standard_output(canopy, write):
    write("def main(job): open('/dev/full', 'wb', 0).write(b'x')")
    status, _, error = canopy("run mine.py")
    assert status == 1 and "mine.py" in error and "standard output" not in error


UNDER_ULIMIT = """
import resource, sys
from canopy.cli import main
import programs.sparse_cg

def pages():
    return [int(x) * resource.getpagesize() for x in open("/proc/self/statm").read().split()[:2]]

mapped, resident = pages()
resource.setrlimit(resource.RLIMIT_AS, (mapped + (640 << 20),) * 2)
for line in sys.argv[1:]:
    assert main(["run", *line.split()]) == 2
    assert pages()[1] < resident + (100 << 20) and "numba" not in sys.modules
assert main("run stream --size 11000000 --repeats 1 --workers 1".split()) == 0  # it fits
"""


def test_under_ulimit_the_libraries_count_and_the_refusal_comes_first():
    routes = "index-gather --size 1500000 --machine ideal --nodes 4096"
    lines = "histogram --size 11000000", routes, "sparse-cg --size 100x100x100"
    lines += ("stream --size 20000000",)
    done = subprocess.run([sys.executable, "-c", UNDER_ULIMIT, *lines], stderr=PIPE, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("but ulimit leaves") == 4 and done.stderr.count("--predict") == 1
