"""Time a program under one setting after another, in the cheapest way that is exact."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from canopy.base.errors import PredictionError, no_swallowed_refusals
from canopy.base.unknown import refusing_text
from canopy.job import advice
from canopy.job.job import Job, runner_of
from canopy.study.loading.program import Program, Run
from canopy.study.tuning.jobs import Answer, NotingJob, ReplayingJob, WatchedJob
from canopy.study.tuning.space import Setting

Method = Literal["prediction", "replay", "real"]


class Trial(NamedTuple):
    """A setting that has been timed."""

    setting: Setting
    run: Run
    excess_bytes: int  # by which it overfills an emulated node's memory
    is_replay: bool = False

    @property
    def seconds(self) -> float:
        return self.run.report.emulated_seconds


class Trials:
    """Runs the program with the user's own settings as it is made, and so finds its `method`.

    That run's errors are the user's to see. Later runs print nothing.
    """

    def __init__(self, program: Program, values: Mapping[str, Any], job: Mapping[str, Any]) -> None:
        self._program, self._values, self._job = program, values, {**program.job_defaults, **job}
        self._answers: list[Answer] = []
        self._is_unasked = not job.keys() & {
            "predict",
            "engine",
        }  # then no prediction was asked for
        self.watched, run = self._begin()
        setting = Setting.of(self.watched)
        self.start = Trial(setting, run, runner_of(self.watched).ledger.excess_bytes)
        self.method: Method = "prediction" if run.predicted else "real"
        self._may_replay = isinstance(self.watched, NotingJob)
        self._has_just_replayed = False

    def timed(self, setting: Setting) -> Trial:
        if self._may_replay:
            self._may_replay = False
            self.method = "replay" if self._replay_is_exact() else "real"
        if self.method == "replay":
            with contextlib.suppress(Exception):  # a real fault will show again
                return self._replayed(setting)
        return self.run(setting)

    def run(self, setting: Setting) -> Trial:
        """As `canopy run` would, but for being a prediction where the first run was."""
        predict, self._has_just_replayed = self.method == "prediction", False
        options = self._options(setting)
        options["predict"] = predict
        with refusing_text() if predict and self._is_unasked else contextlib.nullcontext():
            return self._trial(setting, Job(**options))

    def finish(self) -> None:
        """The files that the program leaves must not be those of a replay."""
        if self._has_just_replayed:
            self.run(self.start.setting)

    def _begin(self) -> tuple[WatchedJob, Run]:
        if not self._is_unasked:
            job = WatchedJob(**self._job)
            return job, self._program.run(job, self._values)
        job = WatchedJob(**self._job, predict=True)
        # A value that is not there can trip a program in any way. A real fault will show again.
        with contextlib.suppress(Exception), refusing_text():
            run = self._program.run(job, self._values)
            if not run.report.flops_estimated:  # else a real run would take another time
                return job, run
        job = NotingJob(**self._job)
        with advice.fitted_to(None):
            return job, self._program.run(job, self._values)

    def _replay_is_exact(self) -> bool:
        assert isinstance(self.watched, NotingJob)
        self._answers = self.watched.answers() or []
        with contextlib.suppress(Exception):
            replayed = self._answers and self._replayed(self.start.setting)
            return bool(replayed and replayed.run.report.time == self.start.run.report.time)
        return False

    def _replayed(self, setting: Setting) -> Trial:
        self._has_just_replayed = True
        job = ReplayingJob(self._answers, **self._options(setting))
        try:
            with refusing_text(), no_swallowed_refusals():
                return self._trial(setting, job)._replace(is_replay=True)
        except PredictionError:
            if job.answers:
                raise
        # Only the end of the program, which looks at its fields, is missing.
        return Trial(setting, Run({}, job.report()), runner_of(job).ledger.excess_bytes, True)

    def _options(self, setting: Setting) -> dict[str, Any]:
        return self._job | setting.changes(self.start.setting)

    def _trial(self, setting: Setting, job: Job) -> Trial:
        ledger = runner_of(job).ledger
        ledger.has_warned = True  # the report's note is enough
        with _silence():
            return Trial(setting, self._program.run(job, self._values), ledger.excess_bytes)


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    with open(os.devnull, "w", encoding="utf-8") as nowhere, contextlib.redirect_stdout(nowhere):
        yield
