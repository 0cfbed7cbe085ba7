"""On ranks: take the entries of a kernel's logs to their owners, one real message a transfer."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from canopy.engines.compiled.direct.delivery import Entries
from canopy.lattice.box import Ints
from canopy.lattice.storage import Storage
from canopy.ranks.mpi import MpiWorld
from canopy.ranks.traffic import Messages, Traffic
from canopy.ranks.world import World
from canopy.schedule.inspector import Manifest

Made = dict[int, tuple[Ints, Entries]]  # by slot: the entries, after the site that makes each


def delivered(world: World, made: Made, manifest: Manifest, storages: Sequence[Storage]) -> Made:
    """Those for the held sites, from all ranks, numbered anew. It is collective."""
    width = max(x.values.shape[1] * x.values.itemsize for _, x in made.values())
    heads = [(name, np.int64) for name in ("slot", "site", *Entries._fields[:-1])]
    record = np.dtype([*heads, ("values", np.uint8, (width,))])
    pieces = [_records(record, slot, *x, manifest, storages[slot]) for slot, x in made.items()]
    records, owner, transfer = map(np.concatenate, zip(*pieces, strict=True))
    is_own = owner == world.rank
    records = np.concatenate(
        [records[is_own], _sent(world, *(x[~is_own] for x in (records, owner, transfer)))]
    )
    records = records[np.lexsort((records["number"], records["site"]))]
    found = {}
    for slot, (_, like) in made.items():
        own, nbytes = records[records["slot"] == slot], like.values.shape[1] * like.values.itemsize
        values = np.ascontiguousarray(own["values"][:, :nbytes]).view(like.values.dtype)
        found[slot] = own["site"], Entries(np.arange(len(own)), own["kind"], own["target"], values)
    return found


def _records(
    record: np.dtype[Any],
    slot: int,
    site: Ints,
    entries: Entries,
    manifest: Manifest,
    field: Storage,
) -> tuple[NDArray[Any], Ints, Ints]:
    """With the owner and the transfer of each."""
    records = np.zeros(len(site), record)
    records["slot"], records["site"] = slot, site
    records["number"], records["kind"], records["target"], values = entries
    data = np.ascontiguousarray(values).view(np.uint8)
    records["values"][:, : data.shape[1]] = data
    owner = field.domain.partition.owner_of_index(entries.target)
    # The manifest has the same remote calls, by round. By their entries, the orders agree.
    is_ours = [
        writes and x.nbytes and x.part and x.part.slot == slot for writes, x in manifest.kinds
    ]
    rows = np.flatnonzero(np.array(list(map(bool, is_ours)), bool)[manifest.kind])
    assert manifest.entry is not None
    transfer = np.zeros_like(owner)
    transfer[owner != field.domain.world.rank] = manifest.transfer[
        rows[np.argsort(manifest.entry[rows])]
    ]
    return records, owner, transfer


def _sent(world: World, records: NDArray[Any], owner: Ints, transfer: Ints) -> NDArray[Any]:
    order = np.lexsort((transfer, owner))
    counts = [np.unique(transfer[owner == x], return_counts=True)[1] for x in range(world.size)]
    coming = world.deal("planning messages", counts)
    arrived = np.empty(sum(x.sum() for x in coming), records.dtype)
    outgoing, incoming = (_messages(x, records.itemsize) for x in (counts, coming))
    sending, receiving = records[order].view(np.uint8), arrived.view(np.uint8)
    Traffic(cast(MpiWorld, world), outgoing, sending, incoming, receiving).finish()
    return arrived


def _messages(counts: list[Ints], size: int) -> list[Messages]:
    """From the number of records in each message, by peer."""
    messages, start = [], 0
    for peer, each in enumerate(counts):
        if len(each):
            ends = start + size * np.cumsum(each)
            messages.append(Messages(peer, np.column_stack([ends - size * each, ends])))
            start = int(ends[-1])
    return messages
