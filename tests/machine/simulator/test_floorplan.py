import itertools

import numpy as np
import pytest

from machine import Machine, simulate
from machine.simulator.floorplan import floorplan, places
from machine.topology.network import Placement
from tests.machine.builders import Round, Transfer, load, schedule_of

MACHINES = [(load(name), nodes) for name, nodes in [("crates", 9), ("tree", 18), ("dragonfly", 15)]]
MACHINES += [(Machine.load(name), 16) for name in Machine.presets()] + [(Machine.load("qpace"), 96)]


@pytest.mark.parametrize(("machine", "nodes"), MACHINES, ids=str)
def test_the_links_that_a_write_uses_join_the_hubs_of_its_two_nodes(machine, nodes):
    rng = np.random.default_rng(0)
    placement = Placement.of("array", rng.permutation(places(machine, nodes))[:nodes])
    plan = floorplan(machine, (nodes,), placement)
    assert len(plan.hub_names) == len(plan.hub_coords) > plan.ends.max()
    for source, target in rng.permutation(list(itertools.permutations(range(nodes), 2)))[:30]:
        schedule = schedule_of({source: [Round([Transfer(target, 8, is_write=True)])]}, nodes)
        timing = simulate(machine, (nodes,), schedule, placement=placement)
        assert len(plan.ends) == len(timing.resource_names)
        links = [(a, b) for a, b in plan.ends[timing.busy > 0].tolist() if a != b]
        assert timing.hops.tolist() == [0] * len(links) + [1]
        here = plan.hub[source]
        while links:
            ways = links if plan.topology != "crossbar" else links + [x[::-1] for x in links]
            (way,) = (x for x in ways if x[0] == here)
            links.remove(way if way in links else way[::-1])
            here = way[1]
        assert here == plan.hub[target]
