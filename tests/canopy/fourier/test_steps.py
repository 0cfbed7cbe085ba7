"""The steps that ranks run, here on threads: their values, and that they cost what is charged."""

import pickle
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import canopy
from canopy.base.hardware import Planner
from canopy.fourier import lines
from canopy.fourier.plans import plan_for
from canopy.fourier.steps import Exchange, Teams, Transpose, Work
from canopy.job.job import runner_of
from canopy.lattice.handles import view_of
from canopy.lattice.partition import Partition
from canopy.ranks.world import World
from tests.canopy.common import lattices, noise


class Thread(World):
    """One of some ranks that are threads. It notes how many numbers it sends to whom."""

    def __init__(self, rank, post, barrier):
        self.rank, self.size, self._post, self._barrier = rank, len(post), post, barrier
        self.sent = []

    def any(self, call, flag):
        return any(self._deal([flag] * self.size))

    def deal(self, call, values):
        self.sent.append({n: x.size for n, x in enumerate(values) if x is not None and x.size})
        return self._deal(values)

    def _deal(self, values):
        self._post[self.rank] = values
        self._barrier.wait()
        got = [pickle.loads(pickle.dumps(theirs[self.rank])) for theirs in self._post]
        self._barrier.wait()
        return got


def on_threads(shape, nodes, components=1, axes=None, inverse=False, dtype=complex, owners=None):
    """Checks the values and the messages. Gives the plan."""
    job = canopy.Job(machine="ideal", nodes=nodes, predict=True)
    view = view_of(job.grid(shape, owners=owners).field(components, dtype))
    axes = tuple(range(len(shape))) if axes is None else axes
    plan, partition = plan_for(runner_of(job).ledger, view, axes), view.domain.partition
    data = noise((*shape, components), dtype)
    found, size = np.full_like(data, np.nan), partition.count + 1  # one rank has no node
    post, barrier = [None] * size, threading.Barrier(size)
    worlds = [Thread(rank, post, barrier) for rank in range(size)]

    def run(world):
        box = partition.box(world.rank)
        own = partition.mask(world.rank, box)
        try:
            for _ in range(2):  # the first makes the tables
                arrays, world.sent = [data[box.slices].copy()], []
                plan.run(arrays, world, inverse)
        except threading.BrokenBarrierError:
            return
        except Exception:
            barrier.abort()
            raise
        found[box.slices][own] = arrays[0][own]

    with ThreadPoolExecutor(size) as pool:
        list(pool.map(run, worlds))
    expected = (np.fft.ifftn if inverse else np.fft.fftn)(data.astype(complex), axes=axes)
    assert np.linalg.norm(found - expected) <= 5 * np.finfo(dtype).eps * np.linalg.norm(expected)
    exchanges = [step for step in plan.steps if isinstance(step, Exchange)]
    for step, *sent in zip(exchanges, *(world.sent for world in worlds), strict=True):
        real = {(a, b): n for a, pieces in enumerate(sent) for b, n in pieces.items()}
        assert real == by_pair(step.blocks())
    return plan


def by_pair(blocks):
    sizes = Counter()
    for source, target, size in zip(*(x.tolist() for x in blocks), strict=True):
        sizes[source, target] += size
    return +sizes


@settings(max_examples=40)
@given(lattices(), st.data())
def test_any_lattice_on_any_nodes(lattice, data):
    shape, nodes = lattice
    axes = tuple(sorted(data.draw(st.sets(st.integers(0, len(shape) - 1), min_size=1))))
    random = np.random.default_rng(0).integers(np.prod(nodes), size=shape)
    owners = data.draw(st.sampled_from([None, None, "cyclic", random]))
    components, inverse = data.draw(st.integers(1, 3)), data.draw(st.booleans())
    on_threads(shape, nodes, components, axes, inverse, owners=owners)


@pytest.mark.parametrize("nodes", [2, 3, 7])
def test_every_short_line(nodes):
    for length in range(1, 30):
        on_threads((length,), nodes, inverse=length % 2 == 0)


@pytest.mark.parametrize(
    ("shape", "nodes", "components", "dtype"),
    [
        ((4096,), 8, 1, complex),
        ((3 * 5 * 7 * 11,), 6, 2, "complex64"),
        ((10007,), 5, 1, complex),
        ((10007,), 2, 1, "complex64"),
        ((2 * 1009,), 12, 3, complex),
        ((3, 1009), (2, 5), 1, complex),
        ((1000, 2), (4, 3), 1, complex),
    ],
)
def test_long_lines_are_folded_and_no_node_has_much_more_than_its_share(
    shape, nodes, components, dtype, monkeypatch
):
    sizes, run = [], Work.run
    monkeypatch.setattr(Work, "run", lambda *a: (sizes.append((x := run(*a)).size), x)[1])
    plan = on_threads(shape, nodes, components, dtype=dtype)
    share = Partition(shape, tuple(np.atleast_1d(nodes))).fullest * components
    is_convolved = shape[0] in (10007, 2 * 1009) or 1009 in shape  # and so twice as long
    assert max(sizes) <= share * (2.3 if is_convolved else 1.2)
    charged = [x.size.max() for x in plan.steps if isinstance(x, Work) and x.size is not None]
    assert max(sizes) == max(charged)


@pytest.mark.parametrize("seats", [2, 5, 8, 11])
def test_the_tree_of_a_large_transpose_is_that_of_the_collectives(seats):
    teams = Teams.along(Partition((1,), (seats,)), 0)
    step = Transpose(teams, np.full(seats, 3), teams.shares(17), teams.shares(7))
    planner = Planner(canopy.Machine.load("ideal"), (seats,), seats, "tree")
    assert list(map(by_pair, step.tree())) == list(map(by_pair, planner._spread(step.blocks())))


def test_a_chirp_is_exact_where_its_square_overflows():
    length = 2**47 + 5
    x = [1, 3_037_000_501, 2**40 + 12345, length - 1]
    expected = [np.exp(-1j * np.pi * (n * n % (2 * length) / length)) for n in x]
    np.testing.assert_allclose(lines.chirp(length, np.array(x)), expected, atol=2e-15, rtol=0)
