"""Rule 5."""

import numpy as np
import pytest

import canopy
from canopy import CanopyError
from canopy.task import random

# The philox4x32 lines with 10 rounds of Random123's tests/kat_vectors: counter, key, result.
KNOWN_ANSWERS = [
    "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
]


async def uniform(site, field):
    site.write(field, site.random(field.shape, field.dtype))


async def normal(site, field):
    site.write(field, site.normal(field.shape, dtype=field.dtype))


def drawn(job, task=uniform, sites=(3, 2), shape=(), dtype=float):
    field = job.grid(sites).field(shape, dtype)
    job.sweep(task, field)
    return field.to_numpy()


@pytest.mark.parametrize("line", KNOWN_ANSWERS)
@pytest.mark.parametrize("kind", [int, lambda word: np.array([word], np.uint64)])
def test_philox_gives_the_published_answers(line, kind):
    words = [int(word, 16) for word in line.split()]
    assert list(random.philox(tuple(map(kind, words[:4])), words[4:6])) == words[6:]


def test_the_first_number_is_the_first_published_block(job):
    assert drawn(job)[0, 0] == (0x6627E8D5E169C + 0.5) / 2**52


@pytest.mark.parametrize("count", [2, 12])
def test_the_counter_holds_the_draw_the_site_and_the_epoch(engine, count):
    job = canopy.Job(engine=engine, nodes=3, seed=0xFEDCBA9876543210)
    job.random_epoch = 0xABCD00000007
    for (site, draw), number in np.ndenumerate(drawn(job, shape=count).reshape(6, count)):
        high, low, _, _ = random.philox((draw, site, 7, 0xABCD0000), (0x76543210, 0xFEDCBA98))
        assert number == (((high << 32 | low) >> 12) + 0.5) / 2**52


def test_the_stream_never_changes(engine):
    job = canopy.Job(engine=engine, seed=2024)
    assert drawn(job, sites=2, shape=2).ravel().tolist() == [
        0.6036898762147324,
        0.34628420682528394,
        0.2849005249042843,
        0.4401965587970097,
    ]
    assert drawn(job, sites=2, dtype="float32").tolist() == [
        0.29755765199661255,
        0.18445390462875366,
    ]
    assert drawn(job, normal, sites=2).tolist() == pytest.approx(
        [0.08984584092333824, 1.8883705742698607], rel=1e-13
    )


def test_draws_are_counted_one_by_one_whatever_their_shapes(job):
    async def piecemeal(site, field):
        site.write(field[0], site.random())
        site.normal(2)
        site.write(field[3:], site.random((3, 3)).ravel())

    whole = drawn(job, shape=12)
    job.random_epoch = 0
    assert np.array_equal(drawn(job, piecemeal, shape=12), whole * ([1, 0, 0] + [1] * 9))


def test_a_site_draws_the_same_in_any_set(job):
    whole = drawn(job, sites=(4, 2))
    field = job.grid((4, 2)).field()
    job.random_epoch = 0
    job.sweep(uniform, field, over=field.grid.odd)
    assert np.array_equal(field.to_numpy(), whole * (np.indices((4, 2)).sum(0) % 2))


def test_the_epoch_advances_only_after_a_sweep_that_drew(job):
    async def sometimes(site, field):
        if await site.read(field) > 0:
            site.random()

    grid = job.grid(5)
    job.sweep(sometimes, grid.field())
    job.sweep(uniform, grid.field(), over=grid.subset(False))
    assert job.random_epoch == 0
    job.sweep(sometimes, grid.from_numpy([0.0, 0, 0, 1, 0]))
    assert job.random_epoch == 1 and type(job.random_epoch) is int


def test_a_saved_epoch_resumes_a_run(engine):
    job, resumed = canopy.Job(engine=engine, seed=5), canopy.Job(engine=engine, seed=5, nodes=6)
    first = drawn(job)
    resumed.random_epoch = job.random_epoch
    second = drawn(job)
    assert np.array_equal(drawn(resumed), second)
    assert not np.isin(first, second).any()


def test_the_last_epoch_is_followed_by_one_that_can_be_set(job):
    job.random_epoch = 2**48 - 1
    drawn(job)
    assert job.random_epoch == 0


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_engines_draw_the_same_and_the_moments_are_right(dtype):
    jobs = [canopy.Job(engine=engine) for engine in ("actors", "compiled")]
    flat, same = (drawn(job, uniform, 500, 10, dtype) for job in jobs)
    bell, close = (drawn(job, normal, 500, 10, dtype) for job in jobs)
    assert np.array_equal(flat, same)
    np.testing.assert_allclose(bell, close, atol=100 * np.finfo(dtype).eps)
    assert [flat.mean(), flat.var()] == pytest.approx([1 / 2, 1 / 12], abs=0.015)
    assert [bell.mean(), bell.var(), (bell**4).mean() / 6] == pytest.approx([0, 1, 0.5], abs=0.07)


@pytest.mark.parametrize("dtype", [np.dtype("float32"), np.dtype("float64")])
def test_uniforms_reach_neither_end(dtype, monkeypatch):
    for word in (0, random.WORD):
        monkeypatch.setattr(random, "block", lambda *_, word=word: (word,) * 4)
        (number,) = random.draw(False, 0, 0, 0, 0, 1, dtype)
        assert 0 < number < 1 and number.dtype == dtype


@pytest.mark.parametrize("epoch", [-1, 2**48, 1.0, None])
def test_bad_epochs(epoch):
    with pytest.raises(CanopyError, match="random_epoch"):
        canopy.Job().random_epoch = epoch
