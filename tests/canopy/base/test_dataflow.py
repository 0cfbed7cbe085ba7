"""In a prediction no stand-in for an unknown reaches a test, and harmless floats stay allowed."""

import math
import runpy

import pytest

import canopy
from tests.canopy.common import value

HEAD = """
import contextlib, copy, functools, logging, math, statistics, sys, types
import numpy as np
from fractions import Fraction
import canopy

async def scale(site, u, factor):
    site.write(u, factor * await site.read(u))

def judge(x):
    return x < 1

class Judge:
    append = sweep = log = __mul__ = __radd__ = __gt__ = lambda self, x: x < 1

class Solver:
    def __init__(self, job):
        self.job = job
    def norm(self, total):
        return math.sqrt(total)
    def show(self, x):
        print(x)

def make():
    return Judge()

def main(job, u, total, shared):
"""

STEERING = [
    *(f"{name} = judge; {name}(float(total))" for name in ("log", "print", "sum", "sweep", "abs")),
    *(f"Judge().{name}(float(total))" for name in ("append", "sweep", "log")),
    "log = logging.Logger('x'); log.addFilter(judge); log.log(20, '%g', float(total))",
    "log = logging.Logger('x'); log.addHandler(Judge()); log.info('%g', float(total))",
    "statistics = types.SimpleNamespace(mean=judge); statistics.mean(float(total))",
    "it = Judge(); it.append(float(total))",
    "math = types.SimpleNamespace(sqrt=judge); print(math.sqrt(float(total)))",
    "float = math.isnan; job.sweep(scale, u, float(total))",
    "x = float(total); show = print\nfor _ in 1, 2: show(x); show = judge",
    "show = print; x = float(total); show = judge; show(x)",
    "x = 0\nfor show in print, judge: show(x); x = float(total)",
    "x = float(total); print([log(x) for log in [judge]])",
    "x = float(total)\ndef inner(print): print(x)\ninner(judge)",
    "it = Solver(job); x = float(total); it.show = judge; it.show(x)",
    "def sqrt(x): return float(x)\nprint(list(filter(sqrt, [total])))",
    "def size(): return float(total)\nsize = functools.cache(size); print(size())",
    "job.sweep(scale, u, sum(map(math.isnan, [total])))",
    "job.sweep(scale, u, math.fsum(map(math.isnan, [total])))",
    "lazy = filter(math.isnan, [total]); print(list(map(float, lazy)))",
    "job.sweep(scale, u, np.array(float(total), dtype=bool))",
    "job.sweep(scale, u, {float(total): 1})",
    "real = canopy.Job(); real.sweep(scale, real.grid(2).field(), float(total))",
    "out = np.zeros(1); np.sqrt([float(total)], out)",
    "out = np.zeros(1); np.sqrt([float(total)], out=out)",
    "a = b = []; a.append(float(total))",
    "held = {'a': shared}; held['a'].append(float(total))",
    "held = [shared]; held[0] += [float(total)]",
    "alias = shared; alias += [float(total)]",
    "Judge() * float(total)",
    "make() * float(total)",
    "x = float(total); it = make(); x += it",
    "x = float(total); its = [make()]; x + its[0]",
    "sum([float(total)], Judge())",
    "x = float(total); judge(locals()['x'])",
    "x = float(total); eval('x < 1')",
    "class Holder: x = float(total)",
    "try: print(1 / float(total))\nexcept ZeroDivisionError: pass",
    "with contextlib.suppress(ValueError): print(math.log(total))",
    "def keep(x): shared.append(x)\nkeep(float(total))",
    "def same(x): return x\njudge(same(float(total)))",
    # Nor may the sample behind an unknown get out.
    "np.frompyfunc(judge, 1, 1)(total)",
    "bool(total + Judge())",
    "bool(total < Judge())",
    "np.add(total, np.array([Judge()]))",
    "len([0] * round(total))",
    "out = np.zeros(8); np.cumsum(u.to_numpy(), 0, None, out)",
    "out = np.zeros(8); u.to_numpy().clip(0, 2, out)",
    "def sum(x): return x < 1\ntotal.__array_function__(sum, (), (total,), {})",
    "bool(copy.deepcopy(total) < 1)",
]

HARMLESS = [
    "from math import sqrt as root; print(root(total))",
    "show, real = print, float; x = real(total); show(f'{x:.3g}', file=sys.stderr)",
    "step = job.sweep; step(scale, u, factor=np.sqrt(float(total)) / u.grid.ndim)",
    "for own in [job, job]: x = float(total); y = 2 * x; own.sweep(scale, u, y)",
    "def log(x): print(2 * x)\nlog(float(total))",
    "def half(x): return x / 2\njob.sweep(scale, u, half(x=float(total)))",
    "it = Solver(job); it.job.sweep(scale, u, it.norm(total)); it.show(Solver(job).norm(total))",
    "x = 0.0\nfor n in range(1, 3): x += float(total) / n\njob.sweep(scale, u, x)",
    "sums = {'a': 0}; sums['a'] += float(total); print(sums)",
    "xs = [float(x) / len(shared) for x in (total, total)]; print(np.mean(xs), math.fsum(xs))",
    "print(list(map(float, [total])), math.fsum([total]), np.array([total], dtype=float))",
    "xs = list(); xs.append(float(total) / float(job.sweep(scale, u, 1) or 1)); print(xs)",
    "log = logging.Logger('x'); log.log(30, 'print %g', float(total))",
    "from rich import print; print(statistics.mean([float(total), 1.0]))",
    "try: print(float(total))\nexcept KeyError: pass",
    "job.sweep(scale, u, total * Fraction(1, 2)); assert np.size(u.to_numpy()[None], axis=0) == 1",
]


def run(tmp_path, body):
    path = tmp_path / "program.py"
    path.write_text(HEAD + "".join(f"    {line}\n" for line in body.splitlines()))
    job = canopy.Job(predict=True)
    u = job.grid(8).field()
    runpy.run_path(str(path))["main"](job, u, job.sweep(value, u), [1])


@pytest.mark.parametrize("body", STEERING)
def test_a_stand_in_that_could_reach_a_test_is_refused(tmp_path, body):
    with pytest.raises(canopy.PredictionError):
        run(tmp_path, body)


@pytest.mark.parametrize("body", HARMLESS)
def test_a_float_is_allowed_under_any_name_where_it_is_safe(tmp_path, body, capsys):
    run(tmp_path, body)
    assert ("nan" in "".join(capsys.readouterr())) == ("print" in body or "show" in body)


def test_only_a_script_may_keep_one_in_a_global(tmp_path):
    path, job = tmp_path / "cell.py", canopy.Job(predict=True)
    path.write_text("x = float(total)\n")
    given = {"total": job.sweep(value, job.grid(8).field())}
    assert math.isnan(runpy.run_path(str(path), given, "__main__")["x"])
    with pytest.raises(canopy.PredictionError):
        exec(compile(path.read_text(), str(path), "exec"), given | {"__name__": "__main__"})


def test_scaling_never_prints_a_nan_to_a_file(tmp_path):
    def logs(job):
        with (tmp_path / "log").open("w") as file:
            print(float(job.sweep(value, job.grid(8).field())), file=file)

    canopy.study.scale(logs, nodes=[2])
    assert (tmp_path / "log").read_text() == "0.0\n"
