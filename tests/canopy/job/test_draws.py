"""`job.random` and `job.normal`."""

import numpy as np
import pytest
from scipy import stats

import canopy
from canopy.task.random import philox


async def fill(site, u):
    site.write(u, site.random(u.shape))


@pytest.mark.parametrize(("verb", "law"), [("random", "uniform"), ("normal", "norm")])
def test_draws_follow_their_law_and_do_not_repeat(verb, law):
    draw = getattr(canopy.Job(seed=3), verb)
    drawn = np.concatenate([draw((200, 200)).ravel(), [draw() for _ in range(100)]])
    assert stats.kstest(drawn, law).pvalue > 0.01
    assert len(set(drawn)) == len(drawn)
    assert isinstance(draw(), float) and draw(3).shape == (3,) and draw((2, 0)).shape == (2, 0)


def test_the_seed_decides_and_the_nodes_do_not():
    first, again, other = (
        canopy.Job(seed=s, nodes=n).random() for s, n in [(1, 1), (1, 4), (2, 1)]
    )
    assert first == again != other


def test_the_stream_is_philox_at_an_index_that_no_site_has():
    job = canopy.Job(seed=7)
    job.random_epoch = 9
    high, low, _, _ = philox((1, 0xFFFFFFFF, 9, 0xFFFF), (7, 0))
    assert job.random(2)[1] == ((high << 20 | low >> 12) + 0.5) / 2**52
    assert job.random_epoch == 10


def test_no_site_draws_the_same_numbers_even_in_the_same_epoch():
    job = canopy.Job()
    u = job.grid(16).field(4)
    job.sweep(fill, u)
    job.random_epoch = 0
    assert not np.isin(job.random(64), u.to_numpy()).any()


def test_a_checkpoint_resumes_them(tmp_path):
    job, later = canopy.Job(seed=11), canopy.Job()
    job.normal(5)
    canopy.save_checkpoint(tmp_path / "run.npz", job)
    canopy.load_checkpoint(tmp_path / "run.npz", later)
    assert [later.random(), later.normal()] == [job.random(), job.normal()]


def test_a_prediction_draws_what_the_run_would():
    found = []
    for job in (canopy.Job(), canopy.Job(predict=True)):
        job.sweep(fill, job.grid(4).field())
        found.append(job.normal(2).tolist())
    assert found[0] == found[1]


def test_a_prediction_that_has_lost_the_epoch_makes_up_no_number():
    async def sometimes(site, u):
        if await site.read(u) > 0:
            site.write(u, site.random())

    job = canopy.Job(predict=True)
    job.sweep(sometimes, job.grid(4).field())
    assert job.normal((2, 3)).shape == (2, 3)
    with pytest.raises(canopy.PredictionError):
        bool(job.random() < 0.5)


@pytest.mark.parametrize(
    "shape", [-1, 2.0, None, "3", (2, -1), [[2]], 2**32, (1,) * 70, (0, 2**70)]
)
def test_a_bad_shape_is_refused_and_costs_no_epoch(shape):
    job = canopy.Job()
    with pytest.raises(canopy.CanopyError, match=r"whole numbers|under 2\*\*32"):
        job.random(shape)
    assert job.random_epoch == 0


@pytest.mark.parametrize("engine", ["auto", "actors"])
def test_a_task_is_sent_to_the_sites_own_draws(engine):
    job = canopy.Job(engine=engine)

    async def wrong(site, u):
        site.write(u, job.normal())

    with pytest.raises(canopy.CanopyError, match=r"use site\.normal\(\)"):
        job.sweep(wrong, job.grid(4).field())


def test_a_field_is_not_drawn_slab_by_slab():
    job = canopy.Job()
    u = job.grid(4).field(2)
    with pytest.raises(canopy.CanopyError, match=r"Assign job.random\(grid.shape \+ field.shape\)"):
        u.assign(lambda x: job.random((*x.shape, 2)))
    u.assign(job.random(u.grid.shape + u.shape))
    assert u.to_numpy().all()
