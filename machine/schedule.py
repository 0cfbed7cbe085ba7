"""What one sweep asks of a machine, as plain arrays that do not depend on message timing."""

import hashlib
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from .hashing import folded

ADDRESS_BYTES = 8
MOST_LEGS = 3


@attrs.frozen(eq=False)
class Schedule:
    """Per node, a list of rounds; per round, some work and then a list of transfers.

    Node `n` has the rounds `first_round[n]:first_round[n + 1]`, and round `r` has the transfers
    `first_transfer[r]:first_transfer[r + 1]`: its reads and then its writes. A read is a request
    and its reply. A node starts a round when the transfers of its last one are done.

    Where a machine posts ahead, the waves take the place of the rounds: a transfer's is later than
    those of all the replies that it needs.
    """

    first_round: NDArray[np.int64]

    flops: NDArray[np.float64]
    memory_bytes: NDArray[np.float64]  # field data that the round's work loads and stores
    resumed: NDArray[np.int64]  # thread switches
    first_transfer: NDArray[np.int64]

    peer: NDArray[np.int32]
    blocks: NDArray[np.int32]  # values coalesced into the transfer
    payload: NDArray[np.int64]  # bytes
    is_write: NDArray[np.bool_]
    addresses: NDArray[np.int32] = attrs.field()  # the blocks whose address has to be sent
    wave: NDArray[np.int32] = attrs.field()

    # Only a policy other than the plain one has these.
    lookups: NDArray[np.int64] | None = None  # by round: searches of a table of values
    copied: NDArray[np.int64] | None = None  # by round: bytes that go into the policy's buffers
    leg: NDArray[np.int32] | None = None  # by transfer: which hop of its blocks' way it is
    forwarded: NDArray[np.int64] | None = None  # by transfer: payload that the peer passes on
    overlaps: bool = False  # whether a round's work may be done while its reads are in flight

    @addresses.default
    @wave.default
    def _zeros(self) -> NDArray[np.int32]:
        return np.zeros(len(self.peer), np.int32)

    @property
    def nodes(self) -> int:
        return len(self.first_round) - 1

    @property
    def transfers(self) -> tuple[NDArray[Any], ...]:
        """The columns that have a row for each transfer."""
        return self.peer, self.blocks, self.payload, self.is_write, self.addresses, self.wave

    def digest(self) -> bytes:
        """Equal for equal schedules."""
        digest = hashlib.blake2b()
        for name in attrs.fields_dict(Schedule):
            if isinstance(column := getattr(self, name), np.ndarray):
                digest.update(f"{name}{column.dtype}{len(column)}".encode())
                digest.update(folded(np.ascontiguousarray(column)).data)
        digest.update(bytes([self.overlaps]))
        return digest.digest()

    @staticmethod
    def joined(parts: Sequence["Schedule"]) -> "Schedule":
        """The nodes of all `parts`, one after the other."""
        if len(parts) == 1:
            return parts[0]

        def column(name: str) -> Any:
            arrays = [getattr(part, name) for part in parts]
            if not isinstance(arrays[0], np.ndarray):
                return arrays[0]
            if not name.startswith("first_"):
                return np.concatenate(arrays)
            whole, at = np.zeros(1 + sum(len(x) - 1 for x in arrays), np.int64), 0
            for firsts in arrays:
                np.add(firsts, whole[at], out=whole[at : at + len(firsts)])
                at += len(firsts) - 1
            return whole

        return Schedule(**{name: column(name) for name in attrs.fields_dict(Schedule)})
