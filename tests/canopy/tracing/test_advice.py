"""Every refusal names the user's line and the true cause, and its advice leads to compiled code."""

import ast
import functools
import re
import tempfile
import textwrap
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import canopy
from canopy.tracing import tracer
from tests.canopy.tracing.advice import CASES
from tests.canopy.tracing.harness import Run, assert_close, sample, without_source
from tests.canopy.tracing.written import marked_lines, module, source
from tests.launching import launch

pytestmark = pytest.mark.filterwarnings(
    "ignore::SyntaxWarning", "ignore::PendingDeprecationWarning"
)

START = "v, k, a = await site.gather([x, n, row])\n"
FOLLOWED_BELOW = {
    "Pass it only once.",
    "Give the task the same arguments and globals on every rank.",
}
NEVER_GIVEN = {"Convert them first."}  # it guards against a rule whose types are not NumPy's


def swept(engine, case, body, has_file=True):
    text = source(START + textwrap.dedent(body), case.before)
    run = Run(engine, sample(), abs(sample(int)), sample(float, (3,), seed=1), sample())
    limit = mock.patch.object(*case.limit) if case.limit else nullcontext()
    fewer_paths = mock.patch.multiple(tracer, MAX_PATHS=32, MAX_DECISIONS=12)
    with tempfile.TemporaryDirectory() as folder, limit, fewer_paths:
        return run.sweep(module(text, Path(folder, "own.py") if has_file else None)["task"])


@functools.cache
def refusal(case):
    with pytest.raises(canopy.CanopyError, match="does not compile") as caught:
        swept("compiled", case, case.refused, case.has_file)
    return str(caught.value).splitlines()[0]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.cause)
def test_the_line_and_the_cause_are_named_and_the_advice_works(case):
    text = source(START + textwrap.dedent(case.refused), case.before)
    (line,) = marked_lines(text) or [text[: text.index("async def task")].count("\n") + 1]
    cause, named = re.search(r"(.*) \((?:own.py|<prompt>), line (\d+)", refusal(case)).groups()
    assert case.cause in cause and int(named) == line, refusal(case)
    result = swept("compiled", case, case.followed)
    if case.agrees:
        assert_close(result, swept("actors", case, case.refused), 1e-7)


def remedies():
    """Those in the source."""
    for file in Path(canopy.__file__).parent.rglob("*.py"):
        if "notices" in file.parts or not re.search("Untraceable|Cause", text := file.read_text()):
            continue
        for node in ast.walk(ast.parse(text)):
            match node:
                case ast.Call(
                    ast.Name("Untraceable" | "Cause"), [_, ast.Constant(remedy), *_]
                ) | ast.Assign([ast.Name("remedy")], ast.Constant(remedy)):
                    yield remedy


def test_every_remedy_in_the_source_has_a_case():
    given = [refusal(case) for case in CASES]
    left = {x for x in remedies() if not any(text.endswith(x) for text in given)}
    assert left == FOLLOWED_BELOW | NEVER_GIVEN


def test_an_array_that_is_told_apart_compiles_once_it_is_passed_once():
    @without_source
    async def task(site, x, first, second):
        return first is second

    run, array = Run("compiled", sample()), np.ones(3)
    with pytest.raises(canopy.CanopyError, match=r"array twice \(<string>, line 1.*only once"):
        run.sweep(task, array, array)
    assert run.sweep(task, array, array.copy()) == 0


def test_a_failure_has_its_line_on_every_sweep_and_from_a_stored_trace():
    async def task(site, x, power):
        whole = int(await site.read(x))
        return whole**power > 0

    for _ in range(2):
        run = Run("auto", abs(sample(int)))
        for power, engine in (9, "compiled"), (40, "actors"), (41, "actors"):
            run.job.reset_report()
            run.sweep(task, power)
            assert run.only_task().engine == engine
        assert re.search(r"62 bits.*: return whole\*\*power", run.only_task().reason)


ON_RANKS = """
import canopy

async def task(site, x, is_pair):
    value = await site.read(x)
    return (value, value) if is_pair else value

job = canopy.Job(engine="compiled")
x = job.grid(6).field()
try:
    job.sweep(task, x, job.rank == 0)
except canopy.CanopyError as error:
    print(error)
job.sweep(task, x, True)
"""


def test_ranks_whose_traces_differ_are_told_of_the_task(tmp_path):
    (tmp_path / "own.py").write_text(ON_RANKS)
    done = launch(2, "own.py", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert re.search(r"on another \(own.py, line 4: .*same arguments", done.stdout)
