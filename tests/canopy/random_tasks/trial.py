"""Run a generated task on the actors and on the default engine, and tell where they differ."""

import cmath
import linecache
import math
import textwrap
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import canopy

SITES = 8


def is_equal(ours, theirs):
    return np.array_equal(ours, theirs, equal_nan=True)


class Trial(NamedTuple):
    """A module with a `task`, which takes a field for each of the `arrays`.

    If it has a `change`, that is called before a second sweep. `agree` compares one field's values.
    """

    source: str
    arrays: list
    agree: Callable = is_equal
    options: dict | None = None
    transfers: int | None = None  # of a compiled sweep, where they are not the actors'


class Outcome(NamedTuple):
    errors: list
    arrays: list
    engine: str
    transfers: int
    flops: float


def loaded(source, with_source=True):
    """The module's globals."""
    name = "<generated>" if with_source else "<prompt>"
    if with_source:
        linecache.cache[name] = len(source), None, source.splitlines(True), name
    scope = {"__name__": "generated", "np": np, "math": math, "cmath": cmath}
    exec(compile(source, name, "exec"), scope)
    return scope


def indented(lines):
    return textwrap.indent("\n".join(lines), "    ") + "\n"


def with_one_unusual(rng, usual, unusual, site, dtype):
    """Values for each site. One row of `usual` stands for one site's value."""
    values = np.array([rng.choice(usual) for _ in range(SITES)], dtype)
    values[site] = unusual
    return values


def outcome(trial, engine, with_source, only_changed=False):
    scope, errors = loaded(trial.source, with_source), []
    job = canopy.Job(engine=engine, workers=1, **trial.options or {})
    grid = job.grid(SITES)
    fields = [grid.from_numpy(array) for array in trial.arrays]
    sweeps = (None, scope["change"]) if "change" in scope else (None,)
    for before in sweeps[only_changed:]:
        if before is not None:
            before()
        try:
            job.sweep(scope["task"], *fields, *scope.get("arguments", tuple)())
        except Exception as error:
            errors.append((type(error).__name__, str(error)))
    report = job.report()
    ran_on = next((task.engine for task in report.tasks.values()), "raised")
    arrays = [field.to_numpy() for field in fields]
    return Outcome(errors, arrays, ran_on, report.transfers, report.flops)


def run(trial, with_source=True):
    """Whether the default engine "compiled" the task, used the "actors" or "raised".

    A new job on a new copy of the module then finds the traces on disk, and must do the same. With
    the change made from the start, it must not take the first of them.
    """
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        ours, again, theirs = (outcome(trial, x, with_source) for x in ("auto", "auto", "actors"))
        _compare(trial, ours, theirs)
        _compare(trial._replace(agree=is_equal, transfers=None), again, ours)
        assert (again.engine, again.flops) == (ours.engine, ours.flops), trial.source
        if "def change(" in trial.source:
            _compare(trial, *(outcome(trial, x, with_source, True) for x in ("auto", "actors")))
    return ours.engine


def _compare(trial, ours, theirs):
    assert ours.errors == theirs.errors, f"{trial.source}\n{ours.errors}\n{theirs.errors}"
    for computed, expected in zip(ours.arrays, theirs.arrays, strict=True):
        inputs = [array.tolist() for array in trial.arrays]
        assert trial.agree(computed, expected), (
            f"{trial.source}\n{inputs}\n{computed.tolist()}\n{expected.tolist()}"
        )
    is_known = trial.transfers is not None and ours.engine == "compiled"
    transfers = trial.transfers if is_known else theirs.transfers
    assert ours.transfers == transfers, (
        f"{trial.source}\n{ours.transfers} transfers, for {transfers}"
    )
