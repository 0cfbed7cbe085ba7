"""An address that the owner cannot know takes 8 bytes, which count in the time alone."""

import pytest

import canopy

SITES, EACH = 40, 20  # on two nodes
WAYS = {
    "offset": lambda site, far: {"where": (EACH,)},
    "map": lambda site, far: {"where": far},
    "at": lambda site, far: {"at": site.coords[0] + EACH},
    "computed offset": lambda site, far: {"where": (EACH + SITES * site.coords[0],)},
}


async def access(site, u, verb, way, far):
    made = getattr(site, verb)(u, *[1] * (verb != "read"), **WAYS[way](site, far))
    if verb == "read":
        await made


def report(verb, way, settings, **options):
    settings = {"fat_tree.port.bandwidth": 1, "node.flop_rate": 1e30} | settings
    job = canopy.Job(
        machine=canopy.Machine.load("ideal").with_settings(settings), nodes=2, **options
    )
    grid = job.grid(SITES)
    far, first_node = grid.map(grid, lambda x: (x + EACH,)), grid.subset(lambda x: x < EACH)
    job.sweep(access, grid.field(dtype="int16"), verb, way, far, over=first_node)
    return job.report()


@pytest.mark.parametrize(
    "options", [{"engine": "actors"}, {"engine": "compiled"}, {"predict": True}]
)
@pytest.mark.parametrize("verb", ["read", "write", "add"])
@pytest.mark.parametrize("way", WAYS)
def test_only_a_computed_address_takes_time(way, verb, options):
    found = report(verb, way, {}, **options)
    assert (found.bytes, found.transfers) == (2 * EACH, 1)
    assert found.emulated_seconds == pytest.approx(EACH * (2 if way in ("offset", "map") else 10))


@pytest.mark.parametrize(("way", "seconds"), [("map", 1000 + 2 * EACH), ("at", 2000 + 10 * EACH)])
def test_a_read_with_addresses_cannot_be_pushed(way, seconds):
    found = report("read", way, {"transfers.reads": "push", "fat_tree.port.latency": 500})
    assert found.emulated_seconds == pytest.approx(seconds)
