"""A job's engines, and which of them gets a sweep. They differ here for a run on MPI ranks."""

import functools
from collections import Counter
from typing import NamedTuple, cast

import attrs

from canopy.backends.interface import Backend
from canopy.base.errors import CanopyError
from canopy.base.hardware import Schedule
from canopy.base.launcher import notice
from canopy.engines.compiled import dry_run
from canopy.engines.compiled.direct.engine import DirectSweeps
from canopy.engines.compiled.engine import CompiledEngine, compiled
from canopy.engines.compiled.failures import FailedAtSite, Failure
from canopy.engines.compiled.planner import Planner
from canopy.engines.compiled.transport import Transport
from canopy.engines.interface import Declined, Engine, Scheduling, Work
from canopy.engines.prediction.engine import PredictionEngine
from canopy.ir.inputs import Inputs
from canopy.job import lockstep
from canopy.job.ledger import Label
from canopy.job.notes import ASKED_FOR_ACTORS
from canopy.job.notices import give_notices
from canopy.job.repeats import Repeats
from canopy.lattice.domain import Scope
from canopy.schedule import waves
from canopy.schedule.coalescing import reshapes_transfers, tells_values_apart
from canopy.schedule.finishing import with_reason
from canopy.schedule.holdings import Keeper
from canopy.schedule.policy import Policy
from canopy.task.sweep import Sweep
from canopy.tracing import cache
from canopy.tracing.cache import Traces
from canopy.tracing.trace import Binding, Refusal, Trace

ENGINES = ("auto", "actors", "compiled")
SLOW_SITES = 10_000  # a fallback gets a notice once it has run this many, about a second's worth


class Settings(NamedTuple):
    """How a job runs its sweeps. `engine` is one of `ENGINES`."""

    scope: Scope
    engine: str
    policy: Policy
    backend: Backend
    posts_ahead: bool  # whether the machine does


class Engines:
    """A job's traces and engines, and all that they have kept.

    A sweep goes to the `first` engine, under its `label`, or else to the `actors`.
    """

    def __init__(self, settings: Settings, keeper: Keeper | None, takes_census: bool) -> None:
        scope, engine, policy, backend, posts_ahead = self.settings = settings
        self.on_ranks = scope.world.size > 1
        self.repeats, self._described = Repeats(), f"{engine} {policy}"  # for ranks to compare
        self._scheduling = scheduling = Scheduling(policy, posts_ahead, keeper, takes_census)
        # A prediction cannot tell which field a site picks, and a census alone must not stop it.
        by_part = self.on_ranks or tells_values_apart(policy.coalescing)
        by_part |= takes_census and not scope.predict
        # A new trace goes before the old ones, which repeats would go on using.
        self.traces = Traces(cache.trace, by_part, on_new=self.repeats.forget, on_disk=True)
        if engine == "actors" and policy.coalescing.offload and not scope.predict:
            scheduling = scheduling._replace(policy=policy.unmerged())
        self.transport = transport = _transport(self.on_ranks)(scheduling)
        self._planner = Planner(backend, transport)
        self._direct = DirectSweeps(backend, transport)
        self._fallen_back: Counter[str] = Counter()  # sites, by task
        is_asked = engine == "actors"
        self.label = (
            Label("actors", ASKED_FOR_ACTORS)
            if is_asked
            else Label("compiled", "it traces to a graph")
        )

    @functools.cached_property
    def first(self) -> Engine:
        if self.settings.scope.predict:
            return PredictionEngine(self._planner, self._direct)
        if self.settings.engine == "actors":
            return self.actors
        return CompiledEngine(self._planner, self._direct)

    @functools.cached_property
    def actors(self) -> Engine:
        """Only a job that needs them imports trio, or mpi4py."""
        from canopy.engines.actors.engine import ActorEngine
        from canopy.engines.actors.fabric import Fabric

        fabric, coalescing = Fabric, self.settings.policy.coalescing
        if self.on_ranks:
            from canopy.engines.actors.rank_fabric import RankFabric
            from canopy.engines.actors.stepping_fabric import SteppingFabric
            from canopy.ranks import traffic
            from canopy.ranks.mpi import MpiWorld

            needs_steps = coalescing.combine or reshapes_transfers(coalescing)
            fabric = SteppingFabric if needs_steps else RankFabric
            if needs_steps:
                traffic.load(cast(MpiWorld, self.settings.scope.world))
        return ActorEngine(self._scheduling, fabric, self._work)

    def _work(self, sweep: Sweep, binding: Binding) -> Work | None:
        trace = binding.trace
        if not (isinstance(trace, Trace) and trace.cost.loops):
            return None
        return self._direct.findings(trace, sweep, binding.inputs).work

    @functools.cached_property
    def _sketches(self) -> Traces:
        from canopy.tracing.counting.sketch import sketch

        return Traces(sketch, keep_parts=False, on_new=lambda _: None, on_disk=False)

    @functools.cached_property
    def _explanations(self) -> Traces:
        from canopy.tracing.explaining import explain

        return Traces(explain, keep_parts=True, on_new=lambda _: None, on_disk=False)

    def bind(self, sweep: Sweep) -> Binding:
        """The sweep's trace; on ranks, only if all can use theirs together. Or else its sketch."""
        binding = self.traces.bind(sweep)
        if self.on_ranks:
            binding = lockstep.agree(sweep, binding, self.first, self._described)
        scope, engine, *_ = self.settings
        if isinstance(binding.trace, Refusal) and engine != "compiled" and not scope.predict:
            sketch, inputs, _ = self._sketches.bind(sweep)
            if isinstance(sketch, Trace):
                binding = Binding(binding.trace._replace(sketch=sketch), inputs)
        if (counted := binding.counted) is not None:
            give_notices(sweep.name, counted)
        return binding

    def fall_back(self, sweep: Sweep, binding: Binding, why: str | Failure) -> Label:
        """Let a declined sweep go to the actors, unless the task is at fault or must compile."""
        reason = why if isinstance(why, str) else why.reason(sweep, self._explanations)
        if self.settings.engine == "compiled":
            if isinstance(binding.trace, Refusal) and binding.trace.raised:
                with sweep.sites.domain.world.together("tracing"):  # its own exception says more
                    dry_run.raise_own_error(sweep, sweep.sites.first())
            raise _cannot_compile(sweep, reason)
        before = self._fallen_back[sweep.name]
        self._fallen_back[sweep.name] += sweep.sites.size
        if before < SLOW_SITES <= self._fallen_back[sweep.name]:
            notice(f"{sweep.name} runs slowly, on the actors, because {reason}")
        return Label("actors", reason)

    def as_traced(self, played: Schedule, sweep: Sweep, binding: Binding) -> Schedule:
        """The actors' schedule, with what only a trace shows: offloaded results, and waves.

        A coroutine needs the values themselves, so under `offload` the schedule is the trace's.
        """
        trace = binding.trace
        if self.settings.engine == "actors" and isinstance(trace, Trace):
            cuts, reason = self.transport.cuts(trace)
            if cuts:
                return self._inspected(trace, sweep, binding)
            played = with_reason(played, reason)
        return self._with_waves(played, sweep, binding)

    def _with_waves(self, played: Schedule, sweep: Sweep, binding: Binding) -> Schedule:
        """With no trace, each round waits for the last, unless a whole sketch shows none has to."""
        counted = binding.counted
        may_wait = counted is None or counted.has_dependences or counted.cost.gap
        if not (self.settings.posts_ahead and may_wait):
            return played
        # Under another engine, a trace that comes to the actors has failed on these values.
        if self.settings.engine == "actors" and isinstance(binding.trace, Trace):
            inspected = self._inspected(binding.trace, sweep, binding)
            if waves.same_transfers(played, inspected):
                return attrs.evolve(played, wave=inspected.wave)
        return waves.by_round(played)

    def _inspected(self, trace: Trace, sweep: Sweep, binding: Binding) -> Schedule:
        if trace.notes is not None:
            return self._direct.findings(trace, sweep, binding.inputs).inspected(
                sweep, binding.inputs
            )[0]
        kept, world = self._planner.kept(sweep, binding), sweep.sites.domain.world
        if len(set(world.meet("timing a sweep", 0 if kept is None else kept.serial)[0])) > 1:
            self._planner.drop(sweep, binding)
        return self._planner.plan(trace, sweep, binding.inputs).schedule

    def trace(self, sweep: Sweep) -> tuple[Trace, Inputs]:
        trace, inputs, _ = self.traces.bind(sweep)
        if isinstance(trace, Refusal):
            raise _cannot_compile(sweep, trace.reason)
        return trace, inputs

    def assembly(self, sweep: Sweep) -> str:
        trace, inputs = self.trace(sweep)
        if (noted := self._direct.noted(trace, sweep)) is not None:
            return self._direct.value_code(noted, sweep, inputs).kernel.assembly()
        return compiled(self.settings.backend, trace, sweep, inputs).kernel.assembly()


def _transport(on_ranks: bool) -> type[Transport]:
    if not on_ranks:
        return Transport
    from canopy.engines.compiled.rank_transport import RankTransport

    return RankTransport


def why_declined(declined: Declined) -> str | Failure:
    """What `fall_back` needs, without the exception's frames and all that they keep alive."""
    return declined.failure if isinstance(declined, FailedAtSite) else declined.reason


def _cannot_compile(sweep: Sweep, reason: str) -> CanopyError:
    return CanopyError(
        f"The task {sweep.name} does not compile: {reason}\n"
        'With engine="auto" it runs on the actors.'
    )
