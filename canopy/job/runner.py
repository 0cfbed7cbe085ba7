"""Take each sweep through an engine, and make it count: the writes, the epoch, the report."""

import time
import weakref
from typing import Any

from canopy.base.errors import CanopyError
from canopy.base.interrupts import uninterrupted
from canopy.base.unknown import without_nans
from canopy.engines.interface import Declined, Executable
from canopy.job.engines import Engines, Settings
from canopy.job.ledger import Charge, Label, Ledger
from canopy.job.repeats import Repeat
from canopy.lattice.handles import sites_of
from canopy.task import random, results
from canopy.task.sweep import Sweep, Task, fields_in, may_return_value, name_of, swept
from canopy.tracing.guards import Inputs
from canopy.tracing.trace import Binding, Trace


class Runner:
    """The runtime's side of a job. A sweep happens whole or not at all, and only by `_commit`."""

    def __init__(self, settings: Settings, ledger: Ledger, seed: int) -> None:
        self.scope, self.ledger, self.engines = settings.scope, ledger, Engines(settings)
        self.seed, self.epoch, self.knows_epoch = seed, 0, True
        self._charges: weakref.WeakKeyDictionary[Executable, Charge] = weakref.WeakKeyDictionary()

    def forget(self) -> None:
        """Drop the traces, the compiled code and its spare memory."""
        self.engines.first.close()
        self.engines = Engines(self.engines.settings)

    def describe(self, task: Task, args: Any, kwargs: Any, over: Any, reduce: str) -> Sweep:
        """Check a call of `job.sweep`."""
        name = name_of(task)
        if not isinstance(reduce, str) or reduce not in results.UFUNCS:
            raise CanopyError(f'reduce is "sum", "max" or "min", not {reduce!r}.')
        over = swept(over, fields_in((*args, *kwargs.values())), self.scope, name)
        if self.scope.predict:
            args, kwargs = without_nans((args, kwargs))
        stream = self.seed, self.epoch, self.knows_epoch
        return Sweep(task, name, args, kwargs, over, sites_of(over), reduce, *stream)

    def run(self, task: Task, args: Any, kwargs: Any, over: Any, reduce: str) -> Any:
        began = time.perf_counter()
        for repeat in self.engines.repeats.get(id(getattr(task, "__code__", None)), ()):
            same_over, is_default, how, guard, ready, charge, no_value = repeat
            sites = same_over()
            if (
                (is_default if over is None else over is sites)
                and type(reduce) is str
                and reduce == how
            ):
                inputs, executable = guard(task, args, kwargs), ready()
                if inputs is not None and executable is not None and sites is not None:
                    sweep = Sweep(
                        task,
                        task.__name__,
                        args,
                        kwargs,
                        sites,
                        sites_of(sites),
                        how,
                        self.seed,
                        self.epoch,
                    )
                    value = self._commit(executable, sweep, inputs, charge, began, 0.0)
                    return no_value if value is None else value
        sweep, engines = self.describe(task, args, kwargs, over, reduce), self.engines
        with self.scope.world.in_one_piece():
            binding = engines.bind(sweep)
            try:
                executable = engines.first.prepare(sweep, binding)
                return self._carry_out(
                    executable, sweep, binding, engines.label, began, over is None
                )
            except Declined as declined:
                why = declined.reason, declined.recheck
            label = engines.fall_back(sweep, binding, *why)
            return self._carry_out(
                engines.actors.prepare(sweep, binding), sweep, binding, label, began
            )

    async def run_async(self, sweep: Sweep) -> Any:
        began, engines = time.perf_counter(), self.engines
        with self.scope.world.in_one_piece():
            binding = engines.bind(sweep)
            try:
                executable = await engines.first.prepare_async(sweep, binding)
                return self._carry_out(executable, sweep, binding, engines.label, began)
            except Declined as declined:
                why = declined.reason, declined.recheck
            label = engines.fall_back(sweep, binding, *why)
            executable = await engines.actors.prepare_async(sweep, binding)
            return self._carry_out(executable, sweep, binding, label, began)

    def _carry_out(
        self,
        executable: Executable,
        sweep: Sweep,
        binding: Binding,
        label: Label,
        began: float,
        is_default: bool = False,
    ) -> Any:
        charge, setup_seconds = self._charges.get(executable), 0.0
        if charge is None:  # timing may take a while, so do it while Ctrl-C still gets through
            cost = binding.trace.cost if isinstance(binding.trace, Trace) else None
            layout, mix = (
                sweep.sites.domain.partition.nodes,
                cost.mix(sweep.sites) if cost else None,
            )
            bill = self.ledger.bill(executable.schedule, layout, binding.inputs.storages, mix)
            charge = self._charges[executable] = Charge(bill, *label, estimated=cost is None)
            setup_seconds = time.perf_counter() - began - executable.seconds_spent
        value = self._commit(executable, sweep, binding.inputs, charge, began, setup_seconds)
        may_return = not sweep.sites.size or may_return_value(sweep.task)
        no_value = results.nothing(sweep.reduce) if may_return else None
        if executable.is_repeatable and binding.guard is not None:
            over, ready = weakref.ref(sweep.over), weakref.ref(executable)
            self.engines.repeats.offer(
                sweep,
                Repeat(over, is_default, sweep.reduce, binding.guard, ready, charge, no_value),
            )
        return no_value if value is None else value

    def _commit(
        self,
        executable: Executable,
        sweep: Sweep,
        inputs: Inputs,
        charge: Charge,
        began: float,
        setup_seconds: float,
    ) -> Any:
        with uninterrupted():
            value, drew = executable.run(sweep, inputs)
            executable.commit(inputs)
            if drew is not False:
                self.epoch = (self.epoch + 1) & random.MAX_EPOCH
                self.knows_epoch &= drew is not None
            summed_bytes = 0 if value is None else results.payload(value)
            seconds = time.perf_counter() - began
            self.ledger.charge(sweep.name, charge, summed_bytes, seconds, setup_seconds)
        return value
