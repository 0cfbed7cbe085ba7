"""A read that follows a write, and a constant that widens, each get one notice at their line."""

import re
from unittest import mock

import numpy as np
import pytest

from canopy.job import notices
from canopy.tracing import attempts
from tests.canopy.tracing.harness import Run, sample
from tests.canopy.tracing.written import marked_lines, module, source
from tests.launching import launch

STALE, WIDE = "gets the value from before the sweep", "computes in double"
READ_AGAIN = "site.write(x, 1)\nsite.write(out, await site.read(x))  #!"

REREADS = [
    READ_AGAIN,
    "site.add(x, 1, (0, 1))\nreturn await site.read(x, (0, 1))  #!",
    "site.write(x, 1, at=site.coords)\nreturn await site.read(x)  #!",
    "k = await site.read(n)\nsite.add(x, 1, at=(k, 0))\nreturn await site.read(x, at=(k, 0))  #!",
    "site.write(row[1], 0)\nreturn (await site.gather([x, row]))[1]  #!",
    "if await site.read(n) > 3:\n    site.write(x, 1)\nreturn await site.read(x)  #!",
    "site.write(x, 1)\nif await site.read(n) > 3:\n    return await site.read(x)  #!",
    "for _ in range(3):\n    site.write(x, await site.read(x) + 1)  #!",
    "for _ in range(await site.read(n)):\n    site.write(x, await site.read(x) + 1)  #!",
    "for _ in range(await site.read(n)):\n    site.add(x, 1)\nreturn await site.read(x)  #!",
    """
    for _ in range(await site.read(n)):
        old = await site.read(x)  #!
        if site.random() < old:
            site.write(x, -old)
    """,
    "random.random()\n" + READ_AGAIN,
]
NO_REREADS = [
    "old = await site.read(x)\nsite.write(x, new := old + 1)\nsite.write(out, new + old)",
    "site.write(x, 1)\nreturn await site.read(x, (0, 1)) + await site.read(out)",
    "for k in range(3):\n    site.write(row[k], await site.read(row[k]) + 1)",
    "if await site.read(n) > 3:\n    site.write(x, 1)\nelse:\n    return await site.read(x)",
    "if await site.read(n) > 3:\n    site.write(x, 1)\n    return 0.0\nreturn await site.read(x)",
    """
    if await site.read(n) == 3:
        site.write(x, 1)
    if await site.read(n) == 4:
        return await site.read(x)
    """,
    """
    for k in range(await site.read(n)):
        site.add(x, await site.read(x, at=(0, k)), at=(0, k))
    """,
    """
    k = 0
    while k < await site.read(n):
        site.add(x, await site.read(x, at=(0, k)), at=(0, k))
        k += 1
    """,
    """
    for _ in range(await site.read(n)):
        if site.random() < await site.read(x):
            site.write(x, 0)
            break
    """,
    """
    done = False
    while not done:
        if site.random() < 0.5 + abs(await site.read(x)):
            site.write(x, 0)
            done = True
    """,
    """
    for k in range(last := await site.read(n)):
        value = await site.read(x)
        if k == last - 1:
            site.write(x, value + k)
    """,
]
WIDENING = [
    "site.write(row, np.eye(3) @ await site.read(row) * 3)  #!",
    "v = await site.read(x)\nv = v / np.sqrt(2)  #!\nsite.write(x, v * np.float64(3))",
    "site.add(x, await site.read(row) @ np.arange(3), (0, 1))  #!",
    "g = np.empty(3)\ng[:] = await site.read(row)  #!\nsite.write(row, g * g)",
    """
    total = np.zeros(3)
    for k in range(await site.read(n)):
        total += await site.read(row, at=(0, k))  #!
    site.write(row, total)
    """,
]
NO_WIDENING = [
    "site.write(row, np.eye(3, dtype=np.float32) @ await site.read(row) * 3)",
    "site.write(x, await site.read(x) / float(np.sqrt(2)))",
    "v = await site.read(row)\nsite.write(row, np.eye(3) @ v.astype(float) * v)",
    "g = np.empty(3)\ng[:] = await site.read(row)\nsite.write(row, g)",
    """
    total, own = np.float64(0), np.float32(0)
    for k in range(await site.read(n)):
        total += (v := await site.read(x, at=(0, k)))
        own += v
    site.write(out, own)
    return total
    """,
]


@pytest.fixture(autouse=True)
def as_a_new_process(monkeypatch):
    monkeypatch.setattr(notices, "_given", set())


def fields(dtype=np.float32):
    return sample(dtype), abs(sample(int)), sample(dtype, (3,)), sample(dtype)


def noticed(capsys, what):
    """The lines that are named. No other notice may have come."""
    said = capsys.readouterr().err.splitlines()
    found = [
        re.match(rf"canopy: task .*{what}.* \((?:own.py|<prompt>), line (\d+)", x) for x in said
    ]
    assert all(found), said
    return [int(match[1]) for match in found]


@pytest.mark.parametrize(
    ("what", "body"),
    [(STALE, x) for x in REREADS + NO_REREADS] + [(WIDE, x) for x in WIDENING + NO_WIDENING],
)
def test_the_marked_lines_and_no_others_get_a_notice(what, body, tmp_path, capsys):
    text = source(body)
    Run("actors", *fields()).sweep(module(text, tmp_path / "own.py")["task"])
    assert noticed(capsys, what) == marked_lines(text)


@pytest.mark.parametrize("body", REREADS[5:7] + NO_REREADS[3:6])
def test_arms_that_are_traced_apart_count_alike(body, capsys):
    Run("actors", *fields()).sweep(module(text := source(body), None)["task"])
    assert noticed(capsys, STALE) == marked_lines(text)


def test_a_task_with_a_double_field_may_compute_in_double(tmp_path, capsys):
    task = module(source("site.write(out, np.sqrt(2) * await site.read(x))"), tmp_path / "own.py")
    Run("actors", *fields()[:3], sample()).sweep(task["task"])
    assert noticed(capsys, WIDE) == []


def test_one_notice_serves_all_sweeps_variants_and_engines(tmp_path, capsys):
    text = source(READ_AGAIN)
    task = module(text, tmp_path / "own.py")["task"]
    for engine, dtype in ("compiled", np.float32), ("compiled", float), ("actors", float):
        run = Run(engine, *fields(dtype))
        run.sweep(task)
        run.sweep(task)
    assert noticed(capsys, STALE) == marked_lines(text)


def test_a_trace_from_the_disk_has_its_notices_and_an_edit_moves_them(tmp_path, capsys):
    moved = READ_AGAIN.replace("\n", "\n\n")
    for body, traces in (READ_AGAIN, 1), (READ_AGAIN, 0), (moved, 1):
        notices._given.clear()
        task = module(text := source(body), tmp_path / "own.py")["task"]
        with mock.patch.object(attempts, "trace", wraps=attempts.trace) as trace:
            Run("compiled", *fields()).sweep(task)
        assert (trace.call_count, noticed(capsys, STALE)) == (traces, marked_lines(text))


ON_RANKS = """
import canopy

async def doubles(site, x, far):
    site.write(x, 0)
    value = int(await site.read(x, far))
    value += int(await site.read(x))
    return (value + 1) * (value + 2) % 7

job = canopy.Job()
grid = job.grid(6)
x = grid.from_numpy(np.array([1, 2, 3, 4, 1 << 40, 5]))
job.sweep(doubles, x, grid.map(grid, (np.arange(6)[:, None] + 2) % 6))
print(job.report().tasks["doubles"].reason)
"""


def test_on_ranks_a_notice_comes_once_and_a_failure_has_its_cause(tmp_path):
    (tmp_path / "own.py").write_text("import numpy as np" + ON_RANKS)
    done = launch(3, "own.py", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count(STALE) == 1 and "line 7" in done.stderr
    assert "more than 62 bits, at site (2,) (own.py, line 8" in done.stdout
