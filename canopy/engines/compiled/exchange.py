"""Bring other ranks' values to their ghost slots, with one real message for each transfer.

A rank tells each owner once what it will need, and in which transfers. From then on the owner sends
unasked. The transfers give the messages their sizes, but the values come in the order of memory.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from canopy.backends.interface import Halo, Launch
from canopy.base.hardware import Schedule
from canopy.engines.compiled.blocks import Blocks
from canopy.engines.compiled.kept_ghosts import KeptGhosts
from canopy.engines.compiled.message_room import MessageRoom
from canopy.lattice.box import Ints, ranges, unique
from canopy.lattice.buffer import ABREAST, Buffer, Tiles
from canopy.lattice.ghosts import Ghosts
from canopy.lattice.storage import Storage
from canopy.ranks.world import World
from canopy.schedule.coalescing import Coalescing, reshapes_transfers
from canopy.schedule.holdings import Copies, Keeper
from canopy.task.demands import Part

if TYPE_CHECKING:
    from canopy.engines.courier import Journey
    from canopy.ranks.mpi import MpiWorld
    from canopy.ranks.traffic import Traffic

_ALIGNMENT = 8

_message_room = functools.cache(MessageRoom)  # a process has one


class Route(NamedTuple):
    """How the transfers of this rank's `own` schedule travel, and where what they bring is kept."""

    coalescing: Coalescing
    own: Schedule
    keeper: Keeper | None
    is_outward: bool = False  # whether they are this rank's writes, and not its reads


class Exchange:
    """The `ghosts` for some blocks, and the messages that fill them. It is collective."""

    def __init__(
        self,
        world: World,
        blocks: Blocks,
        storages: Sequence[Storage],
        loaded: Iterable[int] = (),
        route: Route | None = None,
        ghosts: Ghosts | None = None,
    ) -> None:
        """The fields in the slots `loaded` get room for the ghosts even if nothing is sent."""
        from canopy.ranks import traffic  # it loads MPI

        self._world = cast("MpiWorld", world)
        self.ghosts = ghosts = ghosts or Ghosts(blocks.sites(storages))
        self._rooms = {
            slot: storages[slot].bytes_for(ghosts.room(storages[slot].domain))
            for slot in {*loaded, *(x.slot for x in blocks.parts)}
        }
        self._kept = None
        if route is not None and route.keeper is not None:
            self._kept = KeptGhosts(route.keeper, blocks, storages, ghosts)
        if blocks.transfer.min(initial=0) < 0:
            blocks = blocks.only(blocks.transfer >= 0)
        owner, place, width = (np.empty(len(blocks.part), np.int64) for _ in range(3))
        for number, (domain, indices) in enumerate(blocks.sites(storages)):
            chosen = blocks.part == number
            owner[chosen] = domain.partition.owner_of_index(indices)
            place[chosen] = ghosts.slots_of(domain, indices)
            width[chosen] = storages[blocks.parts[number].slot].part_dtype.itemsize
        # Wide numbers go first, so that all are aligned; and then the order in memory.
        order = np.lexsort((place, _repeats(blocks.part, place), blocks.part, -width, owner))
        limits = np.searchsorted(owner[order], np.arange(1, world.size))
        wanted = [blocks.only(chosen) for chosen in np.split(order, limits)]
        self._incoming = _Side(wanted, storages, ghosts)
        self._outgoing = _Side(world.deal("planning messages", wanted), storages, ghosts)
        _, receiving = _message_room().split(self._outgoing.size, self._incoming.size)
        for side in self._outgoing, self._incoming:
            side.load(storages, receiving)
        traffic.load(self._world)
        self._courier = None
        if route is not None and reshapes_transfers(route.coalescing):
            from canopy.engines.courier import Courier, Parcels

            own = self._outgoing if route.is_outward else self._incoming
            sizes = np.diff(own.limits).ravel()
            parcels = Parcels.of(world.rank, route.own, own.transfers, sizes)
            self._courier = Courier(world, route.coalescing, parcels, route.is_outward)
        else:
            pattern = traffic.Pattern(self._outgoing.messages, self._incoming.messages)
            self._post = functools.partial(traffic.Traffic, self._world, pattern)

    @property
    def is_idle(self) -> bool:
        """Whether `start` has nothing to do on this rank, and no other needs it to."""
        return not (self._outgoing.size or self._incoming.size or self._courier or self._kept)

    def has_room(self, storages: Sequence[Storage]) -> bool:
        return all(nbytes <= storages[slot].buffer.nbytes for slot, nbytes in self._rooms.items())

    def reserve(self, storages: Sequence[Storage]) -> None:
        """It may move a field in memory."""
        for slot, nbytes in self._rooms.items():
            if nbytes > storages[slot].buffer.nbytes:
                storages[slot].enlarge(nbytes)

    def start(self, storages: Sequence[Storage]) -> "_UnderWay":
        """From here on the fields may change: all that the others need has been copied out."""
        self.reserve(storages)
        return self._bound(storages)()

    def put_off(self, storages: Sequence[Storage], owners: Sequence[Launch]) -> Halo:
        """For fields that have room. It starts later, in the buffers that they have now."""
        return Halo(owners, self._outgoing.slots, self._outgoing.fields, self._bound(storages))

    def _bound(self, storages: Sequence[Storage]) -> Callable[[], "_UnderWay"]:
        copies = self._kept.copies(storages) if self._kept else []
        return functools.partial(self._start, [x.buffer for x in storages], copies)

    def _start(self, buffers: list[Buffer], copies: list[Copies]) -> "_UnderWay":
        outgoing, incoming = self._outgoing, self._incoming
        sending, receiving = _message_room().split(outgoing.size, incoming.size)
        outgoing.copy(buffers, sending, out=True)
        traffic: Traffic | Journey
        if self._courier is None:
            traffic = self._post(sending, receiving)
        else:
            traffic = self._courier.start([sending[a:b] for a, b in outgoing.limits.tolist()])
        return _UnderWay(traffic, functools.partial(self._unpack, buffers, copies, receiving))

    def _unpack(
        self,
        buffers: list[Buffer],
        copies: list[Copies],
        receiving: NDArray[np.uint8],
        parcels: list[NDArray[np.uint8]] | None,
    ) -> None:
        if parcels is not None:
            for (start, stop), parcel in zip(self._incoming.limits.tolist(), parcels, strict=True):
                receiving[start:stop] = parcel
        self._incoming.copy(buffers, receiving, out=False)
        if self._kept:
            self._kept.exchange(buffers, copies)


class _UnderWay(NamedTuple):
    """An exchange that has started: a back end's `Arrival`."""

    traffic: "Traffic | Journey"
    unpack: Callable[[list[NDArray[np.uint8]] | None], None]

    def advance(self) -> bool:
        return self.traffic.advance()

    def finish(self) -> None:
        self.unpack(self.traffic.finish())


class _Side:
    """Where the blocks to or from each peer lie, in the fields and in the buffer's `Tiles`."""

    def __init__(self, by_peer: list[Blocks], storages: Sequence[Storage], ghosts: Ghosts) -> None:
        from canopy.ranks.traffic import Messages

        self.size = 0
        self.messages: list[Messages] = []
        found: dict[Part, list[Ints]] = {}
        transfers = [np.empty(0, np.int64)]
        for peer, blocks in enumerate(by_peer):
            if not len(blocks.part):
                continue
            each = [len(x.components) * storages[x.slot].dtype.itemsize for x in blocks.parts]
            sizes, lane = np.array(each)[blocks.part], _places_in_runs(blocks.part) % ABREAST
            starts = self.size + np.cumsum(sizes) - sizes
            own, message = np.unique(blocks.transfer, return_inverse=True)
            lengths = np.bincount(message, sizes).astype(np.int64)
            ends = self.size + np.cumsum(lengths)
            self.messages.append(Messages(peer, np.column_stack([ends - lengths, ends])))
            transfers.append(own)
            self.size = _aligned(int(ends[-1]))
            table = np.stack([blocks.site, starts[np.arange(len(lane)) - lane], lane])
            for number in np.unique(blocks.part).tolist():
                found.setdefault(blocks.parts[number], []).append(table[:, blocks.part == number])
        none = np.empty((0, 2), np.int64)
        self.limits = np.concatenate([none, *(x.limits for x in self.messages)])  # of each message
        self.transfers = np.concatenate(transfers)
        self.copies = []
        self.fields, self._slots = {part.slot for part in found}, [np.empty(0, np.int64)]
        for (slot, components), tables in found.items():
            storage, (sites, tile, lane) = storages[slot], np.concatenate(tables, axis=1)
            self._slots.append(slots := ghosts.slots_of(storage.domain, sites))
            places = storage.places(slots, np.zeros((), np.int64))
            width = storage.part_dtype.itemsize
            numbers = (np.c_[[*components]] * storage.parts + np.arange(storage.parts)).ravel()
            tiles = Tiles.of(places, np.flatnonzero(lane == 0), tile // width)
            self.copies.append((slot, width, tiles, storage.arrangement.steps(numbers)))

    @functools.cached_property
    def slots(self) -> Ints:
        """Of its sites in any of its `fields`, in order. Only a wavefront asks."""
        return unique(np.concatenate(self._slots))

    def load(self, storages: Sequence[Storage], message: NDArray[np.uint8]) -> None:
        """Copy nothing, so that a sweep's measured time has no loading of the code for it."""
        for slot, width, tiles, numbers in self.copies:
            storages[slot].buffer.pack(width, tiles, numbers[:0], message, False)

    def copy(self, buffers: Sequence[Buffer], message: NDArray[np.uint8], out: bool) -> None:
        for slot, width, tiles, numbers in self.copies:
            buffers[slot].pack(width, tiles, numbers, message, out)


def _repeats(part: Ints, place: Ints) -> Ints:
    """How many blocks before each have its value. Side by side, they would break up the vectors."""
    keys = place * (part.max(initial=0) + 1) + part
    order, counts = np.argsort(keys, kind="stable"), np.empty(len(keys), np.int64)
    counts[order] = _places_in_runs(keys[order])
    return counts


def _places_in_runs(numbers: Ints) -> Ints:
    firsts = np.flatnonzero(np.diff(numbers, prepend=-1))
    return ranges(np.zeros_like(firsts), np.diff(firsts, append=len(numbers)))


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT
