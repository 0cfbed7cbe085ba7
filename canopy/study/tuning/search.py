"""Coordinate descent over a program's settings, within a budget of runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from canopy.base.errors import CanopyError
from canopy.base.progress import progress
from canopy.job.report import Report
from canopy.study.loading import settings
from canopy.study.loading.program import MachineLike, Program, ProgramLike
from canopy.study.repeating import check_job_options, check_repeatable
from canopy.study.tuning.ranking import Failure, Ranking
from canopy.study.tuning.space import Move, Setting, Space, accesses
from canopy.study.tuning.trials import Trial, Trials

BUDGET = 36  # settings, with the start
SHOWN = 5
_DIGITS = 9  # to which times count as equal


def tune(
    program: ProgramLike | Program,
    options: Mapping[str, Any] | None = None,
    *,
    machine: MachineLike | None = None,
    nodes: int | Sequence[int] | None = None,
    multithreading: bool = True,
    **job: Any,
) -> Ranking:
    """Search for the layout, thread limit and policy that take the least emulated time.

    The arguments are those of `compare`. What they give is not searched: `threads`,
    `merge_rounds`, `coalescing`, and `nodes` if that is a layout and not a count.
    """
    program = Program.load(program)
    values = program.values(options)
    check_job_options(job)
    check_repeatable(program, values)
    job = settings.loaded({name: x for name, x in job.items() if x is not None}, program)
    job |= {"machine": program.machine(machine), "nodes": nodes, "multithreading": multithreading}
    with progress(f"tuning {program.name}") as advance:
        trials = Trials(program, values, job)
        start, watched = trials.start, trials.watched
        search = _Search(trials, advance)
        space = Space(
            start.setting, start.run.report, job, watched.largest, watched.fullest, search.report_of
        )
        search.descend(*space.moves())
        best = search.confirmed()
        trials.finish()
    tried = len(search.timed) + len(search.failures)
    failures = list(search.failures.values())
    own = tuple(program.options)
    return Ranking(program.name, own, start, best, space.searched, trials.method, tried, failures)


class _Search:
    """The settings that have been tried, each once."""

    def __init__(self, trials: Trials, advance: Callable[[float], None]) -> None:
        self._trials, self._advance = trials, advance
        self.timed = {trials.start.setting: trials.start}
        self.failures: dict[Setting, Failure] = {}

    def report_of(self, setting: Setting) -> Report | None:
        return self.timed[setting].run.report if setting in self.timed else None

    def descend(self, wide: Sequence[Move], small: Sequence[Move]) -> None:
        """The wide moves, and then the small ones while they gain; and again while that gains."""
        for _ in self._while_gaining():
            for move in wide:
                self._make(move)
            for _ in self._while_gaining():
                for move in small:
                    self._make(move)

    def _while_gaining(self) -> Iterator[None]:
        before = None
        while before != (before := self._ranked()[0].setting):
            yield

    def confirmed(self) -> list[Trial]:
        """The best few, each with the time of a real run if it had only that of a replay."""
        while replays := [x for x in self._ranked()[:SHOWN] if x.is_replay]:
            self._try(replays[0].setting, self._trials.run)
        return self._ranked()[:SHOWN]

    def _make(self, move: Move) -> None:
        best, start = self._ranked()[0], self._trials.start.setting
        for setting in move(best.setting, best.run.report):
            if setting.nodes == best.setting.nodes and not accesses(best.run.report):
                setting = start._replace(nodes=setting.nodes)  # nothing else has an effect
            tried = self.timed.keys() | self.failures.keys()
            if setting not in tried and len(tried) < BUDGET:
                self._advance(len(tried) / BUDGET)
                self._try(setting, self._trials.timed)

    def _try(self, setting: Setting, time: Callable[[Setting], Trial]) -> None:
        self.timed.pop(setting, None)
        try:
            trial = time(setting)
            if trial.excess_bytes and not self._trials.start.excess_bytes:
                raise CanopyError("It does not fit an emulated node's memory.")
        except BrokenPipeError:
            raise
        except Exception as error:
            kind = "" if isinstance(error, CanopyError) else f"{type(error).__name__}: "
            self.failures[setting] = Failure(setting, kind + str(error).partition("\n")[0])
        else:
            self.timed[setting] = trial

    def _ranked(self) -> list[Trial]:
        """The fastest first, and of those that take the same time only the simplest."""
        start, simplest = self._trials.start.setting, dict[float, Trial]()
        for trial in sorted(self.timed.values(), key=lambda x: x.setting.complexity(start)):
            simplest.setdefault(float(f"{trial.seconds:.{_DIGITS}g}"), trial)
        return [simplest[seconds] for seconds in sorted(simplest)]
