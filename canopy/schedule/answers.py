"""A user's policy that asks where blocks are may treat nodes of one kind differently.

So it is shown each node's blocks, which are its model's, shifted. Nodes that get the same answer
are still of one kind.
"""

import functools
import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
        for node, answer in _unusual(policy, _Copies(blocks, partition, alike[coarse])):
            key = coarse, hashlib.blake2b(answer).digest()
            kind[node] = len(alike) + known.setdefault(key, len(known))
    return models_of(kind)


class _Copies:
    """A model's blocks, as some `nodes` of its kind have them."""

    def __init__(self, model: Blocks, partition: Partition, nodes: Ints) -> None:
        self.model, self.nodes, self._partition = model, nodes, partition
        origin, here = (unravel(x, partition.nodes) for x in (model.node[:1], nodes))
        self._moves = [y - x for x, y in zip(origin, here, strict=True)]
        self._shifts = self._first_site(here) - self._first_site(origin)
        self._peers, self._counts = _runs(model.owner)

    def of(self, some: slice) -> Blocks:
        count = len(self.nodes[some]) * len(self.model)
        return Blocks(count, functools.partial(self._column, some))

    def _column(self, some: slice, name: str) -> NDArray[Any]:
        nodes, layout, own = self.nodes[some], self._partition.nodes, getattr(self.model, name)
        match name:
            case "batch":
                return np.ravel(np.add.outer(np.arange(len(nodes)) * (own[-1] + 1), own))
            case "node":
                return np.repeat(nodes, len(own))
            case "owner":
                axes = zip(self._moves, unravel(self._peers, layout), strict=True)
                owners = np.ravel_multi_index([x[some, None] + y for x, y in axes], layout, "wrap")
                return np.repeat(owners, self._counts, axis=1).ravel()
            case "site":
                return np.ravel(np.add.outer(self._shifts[some], own))
        return np.tile(own, len(nodes))

    def _first_site(self, positions: Iterable[Ints]) -> Ints:
        corner = tuple(itertools.starmap(self._partition.start, enumerate(positions)))
        return np.asarray(np.ravel_multi_index(corner, self._partition.shape))


def _unusual(policy: Callable[[Blocks], Any], copies: _Copies) -> Iterator[tuple[int, Any]]:
    """The nodes whose answer is not that of the first. Only differences within a batch count."""
    nodes, batch, at_once = copies.nodes, copies.model.batch, 1 + _AT_ONCE // len(copies.model)
    firsts, first, usual = np.searchsorted(batch, batch), None, None
    for start in range(0, len(nodes) if len(nodes) > 1 else 0, at_once):
        rows = answer_of(policy, copies.of(slice(start, start + at_once))).reshape(-1, len(batch))
        first = rows[0].copy() if first is None else first
        if (rows == first).all():
            continue
        usual = first - first[firsts] if usual is None else usual
        rows = rows - rows.take(firsts, axis=1)
        for n in np.flatnonzero((rows != usual).any(axis=1)).tolist():
            yield nodes[start + n], rows[n]


def _by_node(blocks: Blocks) -> Iterator[Blocks]:
    def column(own: slice, name: str) -> NDArray[Any]:
        values: NDArray[Any] = getattr(blocks, name)[own]
        return values - values[0] if name == "batch" else values

    ends = np.cumsum(_runs(blocks.node)[1]).tolist()
    for start, stop in itertools.pairwise([0, *ends]):
        yield Blocks(stop - start, functools.partial(column, slice(start, stop)))


def _runs(values: Ints) -> tuple[Ints, Ints]:
    """The value of each run of equal ones, none of them negative; and its length."""
    starts = np.flatnonzero(np.diff(values, prepend=-1))
    return values[starts], np.diff(starts, append=len(values))
