"""Reads and writes: the table's rows for `site`, and rules 1 and 2."""

import itertools

import numpy as np
import pytest

import canopy
from canopy import CanopyError
from tests.canopy.common import copy, counts, numbered, shifted, value


async def relax(site, u, f, weight):
    around = await site.gather(u, site.grid.neighbors)
    old = await site.read(u)
    change = weight * ((around.sum() - await site.read(f)) / len(around) - old)
    site.write(u, old + change)
    return change**2


def test_jacobi_relaxation(job):
    grid = job.grid((9, 7), boundary="open")
    u, f, expected = grid.field(), grid.from_numpy(np.ones(grid.shape)), np.zeros(grid.shape)
    for weight in (0.8, 0.7, 0.9):
        around = sum(shifted(expected, step, ["open"] * 2) for step in grid.neighbors)
        change = weight * ((around - 1) / 4 - expected)
        expected += change
        assert job.sweep(relax, u, f, weight) == pytest.approx((change**2).sum(), rel=1e-12)
    np.testing.assert_allclose(u.to_numpy(), expected, rtol=1e-12)


@pytest.mark.parametrize("boundary", [("periodic",) * 2, ("open", "periodic"), ("open",) * 2])
@pytest.mark.parametrize("shape", [(1, 2), (3, 4)])
def test_every_shift_of_the_coordinates(job, shape, boundary):
    async def look_around(site, here, seen, steps):
        site.write(seen, await site.gather(here, steps))

    steps = list(itertools.product(*(range(-extent - 1, extent + 2) for extent in shape)))
    grid, coords = job.grid(shape, boundary), np.moveaxis(np.indices(shape), 0, -1)
    seen = grid.field((len(steps), 2), int)
    job.sweep(look_around, grid.from_numpy(coords, outside=[-1, -2]), seen, steps)
    expected = [shifted(coords, step, boundary, [-1, -2]) for step in steps]
    assert np.array_equal(seen.to_numpy(), np.stack(expected, axis=2))


def test_an_offset_of_any_size_wraps_or_leaves(job):
    async def far(site, source, target):
        site.write(target, await site.gather(source, [(10**30 + 1, 0), (1, -(10**30))]))

    grid = job.grid((5, 3), ("periodic", "open"))
    (source, array), target = numbered(grid, outside=-1), grid.field(2)
    job.sweep(far, source, target)
    assert np.array_equal(target[0].to_numpy(), np.roll(array, -1, 0))
    assert np.all(target[1].to_numpy() == -1)


def test_coords_and_grid(job):
    async def locate(site, field):
        x, y = site.coords
        moved = site.coords + site.grid.axes[1] - (2, 0)
        site.write(field, [x, y, site.coords[-1], moved[0], moved[1], len(site.coords)])

    field, (x, y) = job.grid((3, 5)).field(6, int), np.indices((3, 5))
    job.sweep(locate, field)
    assert np.array_equal(field.to_numpy(), np.stack([x, y, y, x - 2, y + 1, 0 * x + 2], axis=-1))


def test_a_site_cannot_be_moved(job):
    async def move(site):
        site.coords += site.grid.axes[0]

    with pytest.raises(AttributeError, match="coords"):
        job.sweep(move, over=job.grid(4))


def test_gather_pairs_a_list_of_fields_with_places(job):
    async def pair(site, a, b, out):
        both = await site.gather([a, b], [(1,), (-1,)])
        assert isinstance(both, tuple)
        here, _ = await site.gather((a, b))
        nothing = await site.gather(b, [])
        assert nothing.shape == (0, 2)
        site.write(out, both[0] * both[1] + here)

    grid = job.grid(8)
    (a, first), (b, second), out = numbered(grid), numbered(grid, (2,), int), grid.field(2)
    job.sweep(pair, a, b, out)
    expected = np.roll(first, -1)[:, None] * np.roll(second, 1, 0) + first[:, None]
    assert np.array_equal(out.to_numpy(), expected)
    assert counts(job) == (8, 0, 8, 4 * 8 + 4 * 16)


def test_reads_see_the_fields_as_the_sweep_found_them(job):
    async def overwrite(site, u):
        site.write(u, -1)
        site.add(u, -1)
        return await site.read(u) + await site.read(u, (1,))

    u, array = numbered(job.grid(9))
    assert job.sweep(overwrite, u) == 2 * array.sum()
    assert np.all(u.to_numpy() == -2)


def test_values_are_copied_when_read_written_and_returned(job):
    async def scribble(site, u, out):
        for where in (None, (1,)):
            mine = await site.read(u, where)
            mine[0] = -1
        site.write(out, mine)
        mine[1] = -1
        return await site.gather(u, [None, (1,)])

    grid = job.grid(6, "open")
    (u, array), out = numbered(grid, (2,), outside=7), grid.field(2)
    ahead = shifted(array, (1,), ["open"], 7)
    assert np.array_equal(job.sweep(scribble, u, out), [array.sum(0), ahead.sum(0)])
    assert np.array_equal(u.to_numpy(), array)
    assert np.array_equal(out.to_numpy(), ahead * [0, 1] - [1, 0])


def test_the_last_write_wins_across_overlapping_views_and_adds_come_after(job):
    async def overlap(site, u):
        site.add(u[1:], 100)
        site.write(u[:3], 1)
        site.write(u[1:][:2][::-1], [2, 3])
        site.add(u[[0, 0]], [10, 20])
        site.write(u[2], 4)

    u, array = numbered(job.grid(5), (4,))
    job.sweep(overlap, u)
    array[:, :3], array[:, 3] = [31, 103, 104], array[:, 3] + 100
    assert np.array_equal(u.to_numpy(), array)


def test_one_field_passed_twice_after_two_different_ones(job):
    grid = job.grid(70)
    (u, array), v = numbered(grid), grid.field()
    for source, target in [(u, v), (v, v), (v, u), (u, u)]:
        job.sweep(copy, source, target, (-1,))
    assert np.array_equal(u.to_numpy(), np.roll(array, 4))


def test_a_view_moves_only_its_own_part(job):
    links, array = numbered(job.grid(8), (4, 3, 3), complex)
    assert np.array_equal(job.sweep(value, links[2], (1,)), array[:, 2].sum(0))
    assert counts(job) == (4, 0, 4, 4 * 9 * 16)


def test_a_view_has_its_own_part_of_outside(job):
    field = job.grid(1, "open").field((2, 2), complex, outside=[[1, 2j], [3, 4j]])
    assert job.sweep(value, field[:, 1], (1,)).tolist() == [2j, 4j]
    assert counts(job) == (0, 0, 0, 0)


def test_a_map_wraps_or_leaves_by_its_target_s_edges(job):
    line, plane = job.grid(4), job.grid((2, 3), ("open", "periodic"), nodes=(1, 3))
    (source, array), target = numbered(plane, outside=-1), line.field()
    where = line.map(plane, [[0, -1], [1, 7], [2, 0], [-1, 0]])
    job.sweep(copy, source, target, where, over=line)
    assert target.to_numpy().tolist() == [array[0, 2], array[1, 1], -1, -1]
    assert counts(job) == (1, 0, 1, 8)


def test_a_new_map_of_the_same_grids_is_followed(job):
    grid = job.grid(10)
    (source, array), target = numbered(grid), grid.field()
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(10)
        job.sweep(copy, source, target, grid.map(grid, order[:, None]))
        assert np.array_equal(target.to_numpy(), array[order])


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: (x,), lambda x: [x], lambda x: {0: x}])
def test_array_arguments_are_read_only(job, wrap):
    async def spoil(site, u, given):
        array = given if isinstance(given, np.ndarray) else given[0]
        array[0] = 5

    array = np.zeros(3)
    with pytest.raises(ValueError, match="read-only"):
        job.sweep(spoil, job.grid(4).field(), given=wrap(array))
    assert array.flags.writeable and not array.any()


def test_retry_gives_the_first_accepted_value(job):
    async def small(site, kept):
        def trial():
            x = site.random()
            return x < 0.5, 2 * x

        site.write(kept, site.retry(trial))

    async def draws(site, raw):
        site.write(raw, site.random(24))

    grid = job.grid(20)
    kept, raw = grid.field(), grid.field(24)
    job.sweep(small, kept)
    job.random_epoch = 0
    job.sweep(draws, raw)
    assert kept.to_numpy().tolist() == [2 * row[row < 0.5][0] for row in raw.to_numpy()]


def test_at_may_be_computed_from_values_and_wraps(job):
    async def chase(site, pointers, table, out):
        first = await site.read(pointers)
        second = await site.read(pointers, at=first)
        site.write(out, await site.gather(table, at=[(second, 0), np.array([1, first])]))

    line, plane = job.grid(4), job.grid((2, 3), ("periodic", "open"))
    pointers, out = line.from_numpy([1, 6, -1, 0]), line.field(2)
    job.sweep(chase, pointers, numbered(plane, outside=-1)[0], out)
    assert out.to_numpy().tolist() == [[1, 5], [4, -1], [1, -1], [4, 4]]


def test_writes_reach_other_sites_and_are_dropped_past_an_open_edge(job):
    async def push(site, u, out, mirror):
        here = await site.read(u)
        site.write(out[0], here, (1,))
        site.write(out[1], here, mirror)
        site.write(out[2], here, at=site.coords - (2,))

    grid = job.grid(4, "open")
    out = grid.field(3)
    job.sweep(push, numbered(grid)[0], out, grid.map(grid, lambda x: 4 - x))
    assert out.to_numpy().T.tolist() == [[0, 1, 2, 3], [0, 4, 3, 2], [3, 4, 0, 0]]
    assert counts(job) == (0, 7, 6, 56)


@pytest.mark.parametrize("nodes", [1, 3, 8])
def test_adds_apply_after_writes_in_c_order(nodes):
    async def pile(site, terms, total):
        site.add(total, await site.read(terms, (0, 1)), at=0)
        if site.coords == (3, 3):
            site.write(total, 1.0, at=0)

    job, rng = canopy.Job(nodes=nodes, threads=2), np.random.default_rng(1)
    terms = rng.normal(size=(4, 4)) * 10.0 ** rng.integers(-8, 8, (4, 4))
    total = job.grid(1).field()
    job.sweep(pile, job.grid((4, 4)).from_numpy(terms), total)
    assert total.to_numpy()[0] == np.cumsum([1.0, *np.roll(terms, -1, 1).ravel()])[-1]


def test_two_sites_may_write_different_parts_of_a_value_but_not_one_place(job):
    async def write_both(site, here, ahead):
        site.write(here, 1)
        site.write(ahead, 2, (1,))

    u = job.grid(4).field(3)
    with pytest.raises(CanopyError, match=r"Sites \(0,\) and \(3,\) both write") as caught:
        job.sweep(write_both, u[:2], u[1:])
    assert "at site" in caught.value.__notes__[0]
    assert not u.to_numpy().any()
    job.sweep(write_both, u[:2], u[2])
    assert u.to_numpy().tolist() == [[1, 1, 2]] * 4
