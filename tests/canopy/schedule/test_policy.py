"""Every engine takes its messages from the job's policy, so a new policy is one class."""

import attrs
import numpy as np
import pytest

import canopy
from canopy.job import job as job_module
from canopy.schedule.policy import ByOwner
from tests.canopy.common import model_figures, noise, record_schedules


@attrs.frozen
class InPairs(ByOwner):
    """At most two accesses to a transfer."""

    orders_by_owner = False  # it is tried on maps only

    def transfers(self, accesses):
        whole = super().transfers(accesses)
        order = np.argsort(whole, kind="stable")
        within = np.arange(len(whole)) - np.searchsorted(whole[order], whole[order])
        return (np.cumsum(within % 2 == 0) - 1)[np.argsort(order)]


async def pull_and_push(site, u, v, where):
    site.add(v, await site.read(u, where), where)


@pytest.mark.parametrize("options", [{"engine": "compiled"}, {"predict": True}])
def test_the_engines_follow_a_new_policy_alike(options, monkeypatch):
    monkeypatch.setattr(job_module, "ByOwner", InPairs)
    found = []
    for chosen in (options, {"engine": "actors"}):
        job = canopy.Job(nodes=3, threads=7, **chosen)
        grid, schedules = job.grid(60), record_schedules(job)
        job.sweep(pull_and_push, grid.field(), grid.field(), grid.map(grid, noise((60, 1), int)))
        found.append((schedules, model_figures(job)))
    assert found[0] == found[1]
    assert set(found[0][0][0]["blocks"]) == {1, 2}
