"""A user's policy that asks where blocks are may treat nodes of one kind differently.

So it is shown each node's blocks, which are its model's, shifted. Nodes that get the same answer
are still of one kind.
"""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from canopy.lattice.box import Ints, models_of, unravel
from canopy.lattice.partition import Partition
from canopy.schedule.coalescing import Blocks
from canopy.schedule.users_policy import answer_of

_AT_ONCE = 1 << 15  # blocks; so many stay in the cache


def models(
    policy: Callable[[Blocks], Any], partition: Partition, shown: Iterable[Blocks], model_of: Ints
) -> tuple[Ints, Ints]:
    """As `symmetry.models`, with finer kinds. The blocks of the coarser models are `shown`."""
    alike = np.split(np.argsort(model_of, kind="stable"), np.cumsum(np.bincount(model_of))[:-1])
    kind, known = model_of.copy(), dict[tuple[int, bytes], int]()
    for blocks in itertools.chain.from_iterable(map(_by_node, shown)):
        coarse = int(model_of[blocks.node[0]])
        for node, answer in _unusual(policy, _Copies(blocks, partition), alike[coarse]):
            key = coarse, hashlib.blake2b(answer).digest()
            kind[node] = len(alike) + known.setdefault(key, len(known))
    return models_of(kind)


class _Copies:
    """A model's blocks, as the other nodes of its kind have them."""

    def __init__(self, model: Blocks, partition: Partition) -> None:
        self.model, self._partition = model, partition
        self._peers, self._counts = _runs(model.owner)

    def of(self, nodes: Ints) -> Blocks:
        model, partition, count = self.model, self._partition, len(nodes)
        origin, here, there = (
            unravel(x, partition.nodes) for x in (model.node[:1], nodes, self._peers)
        )
        owners = [y - a + x[:, None] for a, x, y in zip(origin, here, there, strict=True)]
        owner = np.ravel_multi_index(owners, partition.nodes, "wrap")
        shift = self._first_site(here) - self._first_site(origin)
        places = (
            np.repeat(nodes, len(model)),
            np.repeat(owner, self._counts, axis=1).ravel(),
            np.add.outer(shift, model.site).ravel(),
        )
        batch = np.add.outer(np.arange(count) * (model.batch[-1] + 1), model.batch).ravel()
        return Blocks(batch, np.tile(model.nbytes, count), np.tile(model.is_write, count), places)

    def _first_site(self, positions: Iterable[Ints]) -> Ints:
        corner = tuple(itertools.starmap(self._partition.start, enumerate(positions)))
        return np.asarray(np.ravel_multi_index(corner, self._partition.shape))


def _unusual(
    policy: Callable[[Blocks], Any], copies: _Copies, nodes: Ints
) -> Iterator[tuple[int, Any]]:
    """The nodes whose answer is not that of the first. Only differences within a batch count."""
    batch, at_once = copies.model.batch, 1 + _AT_ONCE // len(copies.model)
    firsts, usual = np.searchsorted(batch, batch), None
    for start in range(0, len(nodes) if len(nodes) > 1 else 0, at_once):
        some = nodes[start : start + at_once]
        rows = answer_of(policy, copies.of(some)).reshape(len(some), -1)
        rows = rows - rows.take(firsts, axis=1)
        usual = rows[0] if usual is None else usual
        for n in np.flatnonzero((rows != usual).any(axis=1)).tolist():
            yield some[n], rows[n]


def _by_node(blocks: Blocks) -> Iterator[Blocks]:
    ends = np.cumsum(_runs(blocks.node)[1]).tolist()
    for own in itertools.starmap(slice, itertools.pairwise([0, *ends])):
        batch, places = blocks.batch[own], (blocks.node[own], blocks.owner[own], blocks.site[own])
        yield Blocks(batch - batch[0], blocks.nbytes[own], blocks.is_write[own], places)


def _runs(values: Ints) -> tuple[Ints, Ints]:
    """The value of each run of equal ones, none of them negative; and its length."""
    starts = np.flatnonzero(np.diff(values, prepend=-1))
    return values[starts], np.diff(starts, append=len(values))
