"""What a transform is made of. Each step says what a node does to its array, and what that costs.

Ranks run the steps, and the emulated machine is charged for the same ones. An `Ints` here has an
entry for each of the grid's nodes, unless it holds cuts, and sizes count complex numbers.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.base import hardware
from canopy.base.hardware import Blocks
from canopy.job.collectives import blocks_site_by_site
from canopy.lattice.box import Ints
from canopy.lattice.partition import Partition
from canopy.ranks.world import World

Array = NDArray[Any]


@attrs.frozen(eq=False)
class Teams:
    """The nodes that share lines along an axis form a *team*, in which each has a *seat*."""

    members: Ints  # [team, seat]
    team: Ints
    seat: Ints

    @staticmethod
    def along(partition: Partition, axis: int) -> "Teams":
        nodes = np.arange(partition.count).reshape(partition.nodes)
        members = np.moveaxis(nodes, axis, -1).reshape(-1, partition.nodes[axis])
        return Teams(members, *np.divmod(np.argsort(members, axis=None), members.shape[1]))

    @property
    def size(self) -> int:
        return int(self.members.shape[1])

    def of(self, node: int) -> Ints:
        return np.asarray(self.members[self.team[node]])

    def cuts(self, count: int) -> Ints:
        """Where each seat's share of so many things starts, and then where the last one's ends."""
        return Partition((count,), (self.size,)).cuts(0)

    def shares(self, count: int | Ints) -> Ints:
        """How many each node gets of so many things that its team has."""
        return np.asarray(-self.seat * count // self.size - -(self.seat + 1) * count // self.size)


@attrs.frozen(eq=False)
class Work:
    """Each node computes a new array from its own. With no `flops` it only changes the shape."""

    action: Callable[[Array, int], Array]  # it takes the node too
    flops: Array | None = None
    size: Ints | None = None  # of the array
    passes: int = 1  # through the array

    def run(self, array: Array, world: World) -> Array:
        return self.action(array, world.rank)


@attrs.frozen(eq=False)
class Transpose:
    """Within teams, from `[matrix, own rows, all columns]` to `[matrix, own columns, all rows]`."""

    teams: Teams
    matrices: Ints
    rows: Ints
    columns: Ints

    def run(self, array: Array, world: World) -> Array:
        peers = self.teams.of(world.rank)
        pieces = np.split(array, np.cumsum(self.columns[peers])[:-1], axis=2)
        turned = [x.swapaxes(1, 2) for x in _swap(world, peers, pieces)]
        out = np.empty((*turned[0].shape[:2], self.rows[peers].sum()), array.dtype)
        return np.concatenate(turned, axis=2, out=out)

    @property
    def pairs(self) -> int:
        """Of a node that has rows and one that is to have columns."""
        senders, receivers = (x[self.teams.members] > 0 for x in (self.rows, self.columns))
        return int(senders.sum(axis=1) @ receivers.sum(axis=1))

    def blocks(self) -> Blocks:
        senders = np.flatnonzero(self.matrices * self.rows)
        sender, seat = np.nonzero((self.columns > 0)[self.teams.members][self.teams.team[senders]])
        source = senders[sender]
        target = self.teams.members[self.teams.team[source], seat]
        return _between(source, target, (self.matrices * self.rows)[source] * self.columns[target])

    def tree(self) -> Iterator[Blocks]:
        """The stages of the collectives' "tree" within each team, with no list of all blocks."""
        members = self.teams.members
        rows, columns = (self.matrices * self.rows)[members], self.columns[members]
        before = np.pad(np.cumsum(columns, axis=1), ((0, 0), (1, 0)))
        for cut in hardware.cuts(np.arange(self.teams.size)):
            other = cut.half[cut.partner]  # where the other half starts
            wanted = before[:, other + cut.other_count] - before[:, other]
            yield _between(members, members[:, cut.partner], rows * wanted)
            np.add.at(rows.T, cut.partner, rows.T.copy())


@attrs.frozen(eq=False)
class Recut:
    """Within teams, from `[line, own points]` to the same with other cuts."""

    teams: Teams
    lines: Ints
    before: Ints
    after: Ints

    def run(self, array: Array, world: World) -> Array:
        start = self.before[self.teams.seat[world.rank]]
        pieces = np.split(array, np.maximum(0, self.after[1:-1] - start), axis=1)
        return np.concatenate(_swap(world, self.teams.of(world.rank), pieces), axis=1)

    def blocks(self) -> Blocks:
        edges = np.union1d(self.before, self.after)
        source, target = (
            self.teams.members[:, np.searchsorted(cuts, edges[:-1], side="right") - 1]
            for cuts in (self.before, self.after)
        )
        return _between(source, target, self.lines[source] * np.diff(edges))


@attrs.frozen(eq=False)
class Repartition:
    """From the box around a node's sites in one partition to that in another."""

    before: Partition
    after: Partition
    components: int
    _routes: dict[int, tuple[list[Ints], Ints, tuple[int, ...]]] = attrs.field(
        factory=dict, init=False
    )

    def run(self, array: Array, world: World) -> Array:
        if (node := world.rank) not in self._routes:
            self._routes[node] = self._route(node)
        leaving, arriving, shape = self._routes[node]
        rows = array.reshape(-1, self.components)
        pieces = _swap(world, range(len(leaving)), [rows[places] for places in leaving])
        out = np.zeros((math.prod(shape), self.components), array.dtype)
        out[arriving] = np.concatenate(pieces)
        return out.reshape(*shape, self.components)

    def _route(self, node: int) -> tuple[list[Ints], Ints, tuple[int, ...]]:
        """The places in the old box that go to each peer; those in the new box, and its shape."""
        leaving = _places_by_owner(self.before, node, self.after)
        arriving = _places_by_owner(self.after, node, self.before)
        return leaving, np.concatenate(arriving), self.after.box(node).shape

    def blocks(self) -> Blocks:
        return blocks_site_by_site(self.before, self.after, self.components)


Exchange = Transpose | Recut | Repartition


@attrs.frozen(eq=False)
class Table:
    """What some steps make from nothing. Ranks run them once, and that is not charged."""

    steps: tuple["Step", ...]
    by_node: dict[int, Array] = attrs.Factory(dict)


Step = Work | Exchange | Table


def run(step: Step, array: Array, world: World, nodes: int) -> Array:
    """One step on a rank. A rank beyond the grid's `nodes` only joins the others' calls."""
    if isinstance(step, Table):
        if world.any("a table of fft()", world.rank not in step.by_node):
            table = np.empty(0)
            for inner in step.steps:
                table = run(inner, table, world, nodes)
            step.by_node[world.rank] = table
    elif world.rank < nodes:
        return step.run(array, world)
    elif isinstance(step, Exchange):
        _swap(world, (), ())
    return array


def _swap(world: World, peers: Sequence[int] | Ints, pieces: Sequence[Array]) -> list[Array]:
    """Give each peer its piece, and return the peers' own. All ranks call it, if with no peers."""
    given: list[Any] = [None] * world.size
    for peer, piece in zip(peers, pieces, strict=True):
        given[peer] = piece
    kept, given[world.rank] = given[world.rank], None
    got = world.deal("a transpose in fft()", given)
    got[world.rank] = kept
    return [got[peer] for peer in peers]


def _places_by_owner(partition: Partition, node: int, other: Partition) -> list[Ints]:
    """Where a node's sites lie in the C order of its box, by their owners in the `other`."""
    places = np.flatnonzero(partition.mask(node, partition.box(node)))
    owners = other.owner_of_index(partition.indices(node))
    counts = np.bincount(owners, minlength=other.count)
    return np.split(places[np.argsort(owners, kind="stable")], np.cumsum(counts)[:-1])


def _between(source: Ints, target: Ints, size: Ints) -> Blocks:
    blocks = Blocks.between(source, target, size)
    return blocks.pick(blocks.size > 0)
