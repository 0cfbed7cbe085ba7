"""The spot check of a kernel that leaves its changes in logs."""

from typing import Any

import attrs
import numpy as np

from canopy.backends.interface import NO_FAILURE, Kernel, Totals
from canopy.engines.compiled.direct.delivery import entries_in
from canopy.engines.compiled.direct.running import Pages, Tables
from canopy.engines.compiled.direct.sweeps import DirectSweep
from canopy.engines.compiled.spot_check import Sent, SpotCheck

_MOST_TRIPS = 1 << 13  # at a site; Python would take too long over more


@attrs.frozen(slots=False, kw_only=True)
class LogSpotCheck(SpotCheck):
    """For a sweep that has just run, and so is known to end. It leaves that one's logs alone."""

    direct: DirectSweep
    rows: Tables

    def _tried(
        self, kernel: Kernel, slot: int, coords: tuple[int, ...]
    ) -> tuple[Totals, dict[int, Any], Sent] | None:
        run, domain = self.direct.run, self.sweep.sites.domain
        position = int(np.ravel_multi_index(domain.held.relative(coords), domain.held.shape))
        pages = []
        for form, (firsts, *_) in zip(run.code.logs, run.pages, strict=True):
            alone = np.zeros(len(firsts), np.int64)
            alone[position + 1 :] = firsts[position + 1] - firsts[position]
            pages.append(Pages.of(form, alone))
        inputs = run.inputs(self.inputs, self.rows, pages)
        given = slot, self.sweep, inputs, self.wheres, self.ghosts
        totals, values = run.halting(kernel.try_site, *given)
        if totals[-1] != NO_FAILURE or sum(self.direct.code.work(totals, 1)[1:]) > _MOST_TRIPS:
            return None
        sent: Sent = []
        for log, own in zip(run.code.program.logs, pages, strict=True):
            field = self.inputs.storages[log.slot]
            for _, kind, target, row in zip(
                *entries_in(log, own, domain, self.wheres), strict=True
            ):
                numbers, verb, _ = log.kinds[kind]
                components = (number // field.parts for number in numbers[:: field.parts])
                value = row[: len(numbers)].view(field.dtype)
                sent.append(((id(field), target, verb, *components), value))
        return totals, values, sent
