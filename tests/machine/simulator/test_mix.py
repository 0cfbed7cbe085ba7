"""The keys that time a node more finely than by its flops, against sums done by hand."""

import numpy as np
import pytest

import canopy
from machine import Machine
from machine.spec.writer import as_toml

FILE = """
version = 1
[node]
flop_rate = 1e9
memory.main = { capacity = 1e12 }
[transfers]
switching = "packet"
posting = "together"
reads = "push"
[fat_tree]
down = [64]
port = { bandwidth = inf }
"""
SITES = 64
IN_VARIED = dict.fromkeys(["division", "library", "integer", "draw", "neighbor", "gather"], 1)
IN_VARIED |= {"function": 2, "wide_neighbor": 0}


@pytest.fixture
def report(tmp_path):
    (tmp_path / "plain.toml").write_text(FILE)

    def run(task, settings, dtype=float, form=(), on_even=False, shape=(8, 8), **options):
        machine = Machine.load(tmp_path / "plain.toml").with_settings(settings)
        job = canopy.Job(machine=machine, **{"engine": "actors"} | options)
        grid = job.grid(shape)
        fields = grid.field(form, dtype), grid.field(form, dtype)
        job.sweep(task, *fields, over=grid.even if on_even else grid)
        return job.report()

    return run


async def varied(site, out, a):
    here, there = await site.read(a), await site.read(a, (0, 1))
    far = await site.read(a, at=(0, 0))
    site.write(out, np.maximum(np.exp(here) / (1 + np.tanh(there)), np.cos(far * site.random())))


async def smooth(site, out, a):
    site.write(out, (await site.gather(a, site.grid.neighbors)).sum(axis=0) + await site.read(a))


async def double(site, out, a):
    site.write(out, 2 * await site.read(out))


async def total(site, out, a):
    return await site.read(a)


@pytest.mark.parametrize(("kind", "count"), IN_VARIED.items())
def test_an_operation_adds_its_time_and_no_flops(report, kind, count):
    plain, timed = report(varied, {}), report(varied, {f"node.operations.{kind}": 1e-6})
    assert timed.emulated_seconds - plain.emulated_seconds == pytest.approx(SITES * count * 1e-6)
    assert timed.flops == plain.flops


def test_wide_neighbours_count_each_number_on_both_engines(report):
    for engine in "actors", "compiled":
        timed = report(smooth, {"node.operations.wide_neighbor": 1e-6}, form=3, engine=engine)
        assert timed.emulated_seconds == pytest.approx(SITES * 3 * 4 * (1e-6 + 1e-9))


@pytest.mark.parametrize(("dtype", "rate"), [(np.float32, 4e9), (np.float64, 1e9)])
def test_single_precision_has_its_own_rate(report, dtype, rate):
    timed = report(smooth, {"node.single_flop_rate": 4e9}, dtype)
    assert timed.emulated_seconds == pytest.approx(4 * SITES / rate)


@pytest.mark.parametrize(
    ("task", "on_even", "numbers"),
    [(smooth, False, 3 * SITES), (smooth, True, 4 * SITES // 2), (double, False, 2 * SITES)],
)
def test_a_cache_fetches_a_value_once(report, task, on_even, numbers):
    settings = {"node.cached": True, "node.memory.main.bandwidth": 8}
    assert report(task, settings, on_even=on_even).emulated_seconds == pytest.approx(numbers)


def test_posting_ahead_waits_once_for_the_same_transfers(report):
    settings, options = {"fat_tree.port.latency": 0.5}, {"nodes": 2, "multithreading": False}
    in_rounds = report(smooth, settings, **options)
    ahead = report(smooth, settings | {"transfers.posting": "ahead"}, **options)
    assert ahead.transfers == in_rounds.transfers == 32
    assert in_rounds.emulated_seconds == pytest.approx(16)
    assert ahead.emulated_seconds == pytest.approx(1)


@pytest.mark.parametrize(
    ("task", "nodes", "summing"), [(total, 4, 5), (total, 1, 0), (double, 4, 0)]
)
def test_overheads_are_paid_once_and_are_not_compute(report, task, nodes, summing):
    time = report(task, {"node.sweep_overhead": 3, "transfers.sum_overhead": 5}, nodes=nodes).time
    assert (time.communication, time.collectives) == pytest.approx((3, summing), abs=1e-6)
    assert time.compute < 1e-6


@pytest.mark.parametrize("name", Machine.presets())
def test_a_written_machine_loads_as_it_was(tmp_path, name):
    machine, path = Machine.load(name), tmp_path / f"{name}.toml"
    path.write_text(as_toml(machine), encoding="utf-8")
    loaded = Machine.load(path)
    assert (loaded.spec, loaded.description) == (machine.spec, machine.description)
    assert set(loaded.parameters()) == set(machine.parameters())


async def doubled_neighbor(site, out, u):
    site.write(out, 2 * await site.read(u, (1, 0)))


def test_each_byte_that_travels_is_packed_and_unpacked_once(report):
    for coalescing in None, "distinct":  # which copies what arrives in any case
        slow, slower = (
            report(doubled_neighbor, {"node.pack_rate": rate}, nodes=(2, 1), coalescing=coalescing)
            for rate in (1.0, 0.5)
        )
        assert slower.emulated_seconds - slow.emulated_seconds == pytest.approx(2 * 8 * 8)


@pytest.mark.parametrize(("sizes", "speed"), [([512, 2048], 3), ([1, 2], 2), ([2**20, 2**21], 4)])
def test_the_speed_is_linear_in_the_logarithm_of_the_fields_bytes(report, sizes, speed):
    table = {"node.by_volume.bytes": sizes, "node.by_volume.speed": [4, 2]}
    assert report(doubled_neighbor, table).emulated_seconds == pytest.approx(SITES * 1e-9 / speed)


@pytest.mark.parametrize(
    ("slowdown", "latency", "nanoseconds"),
    [(1, 15, 30 + 8), (1.5, 15, 1.5 * 24 + 8), (1.5, 5, 10 + 32), ("inf", 15, 30 + 32)],
)
def test_overlap_slows_the_work_and_is_left_out_where_it_does_not_pay(
    report, slowdown, latency, nanoseconds
):
    """Of a node's 32 sites, 24 can work while the other 8 wait."""
    settings = {"node.overlap_slowdown": slowdown, "fat_tree.port.latency": latency * 1e-9}
    found = report(doubled_neighbor, settings, nodes=(2, 1), coalescing="overlap")
    assert found.emulated_seconds == pytest.approx(nanoseconds * 1e-9)


@pytest.mark.parametrize(
    ("shape", "on_even", "lanes"),
    [((8, 8), False, 64), ((8, 8), True, 32), ((5,), False, 16), ((4, 12), True, 48)],
)
def test_a_node_with_vectors_works_through_idle_lanes_too(report, shape, on_even, lanes):
    """Sixteen sub-boxes of 4 × 12 sites have odd sides, so each vector has both parities."""

    async def doubled(site, out, u):
        site.write(out, 2 * await site.read(u))

    found = report(doubled, {"node.vector_bytes": 64}, shape=shape, on_even=on_even)
    assert found.emulated_seconds == pytest.approx(lanes * 1e-9)
    assert found.flops == np.prod(shape) / (1 + on_even)


@pytest.mark.parametrize(("part", "copied"), [(0, 8), (slice(None), 0)])
def test_a_part_that_cannot_be_written_in_place_is_copied_back(report, part, copied):
    async def shifted(site, _, u):
        site.write(u[part], await site.read(u[part], (1, 0)))

    found = report(shifted, {"node.vector_bytes": 64, "node.pack_rate": 1e3}, form=2)
    assert found.emulated_seconds == pytest.approx(SITES * copied / 1e3)


def test_a_part_that_is_backed_up_moves_its_spare_too_and_is_not_copied_back(report):
    async def inverted(site, _, u):
        site.write(u[0], 1 // int(await site.read(u[0]) + 1))

    settings = {"node.vector_bytes": 64, "node.pack_rate": 1e3, "node.cached": True}
    found = report(inverted, settings | {"node.memory.main.bandwidth": 1e6}, form=2)
    # The number is fetched and stored, and so is its place in the spare.
    assert found.emulated_seconds == pytest.approx(SITES * 4 * 8 / 1e6)


def test_only_a_block_with_an_address_is_dearer_to_pack(report):
    async def named(site, out, u):
        site.write(out, 2 * await site.read(u, at=((site.coords[0] + 1) % 8, site.coords[1])))

    for task, blocks in (named, 8 + 8), (doubled_neighbor, 0):
        found = report(task, {"node.address_overhead": 1e-3}, nodes=(2, 1))
        assert found.emulated_seconds == pytest.approx(blocks * 1e-3 + 32e-9)


def test_only_a_sweep_with_transfers_pays_its_tiers_time_for_an_exchange(report):
    settings = {"node.memory.main.exchange_overhead": 2e-3}
    found = [report(doubled_neighbor, settings, nodes=x) for x in ((2, 1), (1, 1))]
    assert [x.transfers for x in found] == [2, 0]
    assert [x.time.communication for x in found] == pytest.approx([2e-3, 0])


def test_a_tier_adds_its_own_time_to_start_a_sweep(report):
    settings = {"node.sweep_overhead": 1e-3, "node.memory.main.sweep_overhead": 2e-3}
    near = {"node.memory.near.capacity": 1024}
    assert report(doubled_neighbor, settings).time.communication == pytest.approx(3e-3)
    assert report(doubled_neighbor, settings | near).time.communication == pytest.approx(1e-3)
