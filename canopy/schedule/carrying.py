"""From the accesses of some nodes, one by one, to the blocks that move and what those cost.

The actors and the inspector both come through here, under any policy that looks at single values.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.base.hardware import Schedule
from canopy.lattice.box import Ints
from canopy.schedule.accesses import Accesses, Rounds
from canopy.schedule.census import LineCounts
from canopy.schedule.coalescing import shares_reads
from canopy.schedule.policy import Policy
from canopy.schedule.sharing import first_alike
from canopy.task.demands import Line

KEPT = -1  # in place of a carrier: the node has held the value since an earlier sweep
KEY_BYTES = 8  # beside each value in a policy's table


class Kind(NamedTuple):
    """What is the same for all accesses of one call in a task."""

    part: Hashable  # equal for the same components of the same field
    nbytes: int  # of its block
    is_write: bool
    verb: int
    sends_address: bool
    line: Line
    offloaded_flops: float | None = None  # if its block is a result that the owner works out


class Asked(NamedTuple):
    """Remote accesses by round, site and call. Sites are indices in C order.

    A `carrier` is the row of the access whose block serves this one, or `KEPT`.
    """

    round: Ints
    node: Ints
    owner: Ints
    site: Ints
    target: Ints
    kind: Ints
    carrier: Ints


class Counts(NamedTuple):
    """What the tasks of some nodes asked for, and what the policy made of it."""

    reads: int
    writes: int
    held_bytes: int  # on the node where that is most
    lines: dict[Line, LineCounts]

    @staticmethod
    def joined(parts: Sequence["Counts"]) -> "Counts":
        reads, writes, held_bytes, tables = zip(*parts, strict=True)
        lines: dict[Line, LineCounts] = {}
        for line, counts in (item for table in tables for item in table.items()):
            so_far = lines.get(line, (0,) * len(counts))
            lines[line] = LineCounts._make(map(sum, zip(so_far, counts, strict=True)))
        return Counts(sum(reads), sum(writes), max(held_bytes), dict(sorted(lines.items())))


class Carriage:
    """The `schedule` that carries some accesses, and the `transfer` and the `carrier` of each.

    `moves` tells those that have a block of their own. The reads come with their carriers.
    """

    def __init__(
        self,
        policy: Policy,
        rounds: Rounds,
        asked: Asked,
        kinds: Sequence[Kind],
        hides_places: bool = False,
    ) -> None:
        """It `hides_places` from a user's policy if these nodes are to stand for others too."""
        self.rounds, self.asked, self._kinds = rounds, asked, kinds
        self._coalescing = policy.coalescing
        self.is_write, self.nbytes = (
            self._column("is_write", bool),
            self._column("nbytes", np.int64),
        )
        self.carrier = asked.carrier
        if policy.coalescing.combine and len(writes := np.flatnonzero(self.is_write)):
            place = self._parts(), self._column("verb", np.int64), asked.target
            self.carrier = asked.carrier.copy()
            self.carrier[writes] = writes[first_alike(*(x[writes] for x in (asked.round, *place)))]
        self.moves = self.carrier == np.arange(len(self.carrier))
        self._moving = moving = np.flatnonzero(self.moves)
        sizes = self.nbytes, self.is_write, self._column("sends_address", bool)
        columns = (x[moving] for x in (asked.round, asked.node, asked.owner, *sizes))
        blocks = Accesses._make([*columns, None, None if hides_places else asked.site[moving]])
        schedule, transfer = policy.schedule(rounds, blocks)
        self.transfer = np.full(len(self.moves) + 1, -1)  # the last is that of KEPT
        self.transfer[moving] = transfer
        self.transfer = self.transfer[self.carrier]
        self.schedule = self._with_tables(schedule)

    def offloaded(self) -> NDArray[np.float64]:
        """For each transfer: the flops that its owner does for it, and their results' bytes."""
        flops, is_result = self.offloaded_flops(), self._is_result()
        columns = (x[self._moving] for x in (flops, is_result * self.nbytes))
        count, transfer = len(self.schedule.peer), self.transfer[self._moving]
        return np.column_stack([np.bincount(transfer, x, count) for x in columns])

    def offloaded_flops(self) -> NDArray[np.float64]:
        """For each access, those that its site leaves to the owner."""
        flops = np.array([x.offloaded_flops or 0 for x in self._kinds], float)
        return np.asarray(flops[self.asked.kind] * self.moves)

    def counts(self, weights: Ints, kept_bytes: Ints | int, by_line: bool) -> Counts:
        """Each node stands for so many as its weight, and has `kept_bytes` from earlier sweeps."""
        node = np.repeat(np.arange(len(weights)), np.diff(self.rounds.first))[self.asked.round]
        weight, entries = weights[node], self.moves * (self.nbytes + KEY_BYTES)
        held = np.zeros(len(weights)) + kept_bytes
        if shares_reads(self._coalescing):
            held += np.bincount(node, entries * ~self.is_write, len(weights))
        if self._coalescing.combine and len(node):
            most = np.zeros(len(weights))
            pending = np.bincount(self.asked.round, entries * self.is_write)
            np.maximum.at(most, node, pending[self.asked.round])
            held += most
        reads, writes = (int(weight.sum(where=x)) for x in (~self.is_write, self.is_write))
        return Counts(
            reads, writes, int(held.max(initial=0)), self._lines(weight) if by_line else {}
        )

    def _lines(self, weight: Ints) -> dict[Line, LineCounts]:
        asked, reads = self.asked, ~self.is_write
        alike = first_alike(asked.node, self._parts(), reads, asked.target)
        repeats = reads & ((alike != np.arange(len(alike))) | (self.carrier == KEPT))
        lines = list(dict.fromkeys(x.line for x in self._kinds))
        line = np.array([lines.index(x.line) for x in self._kinds], np.int64)[asked.kind]
        sums = np.zeros((len(LineCounts._fields), len(lines)), np.int64)
        for row, x in zip(sums, (reads, ~reads, repeats, self.moves * self.nbytes), strict=True):
            np.add.at(row, line, weight * x)
        rows = zip(lines, sums.T.tolist(), strict=True)
        return {line: LineCounts._make(row) for line, row in rows if any(row)}

    def _with_tables(self, schedule: Schedule) -> Schedule:
        """Each access that a table may serve is looked up, and each block of those is entered."""
        shares, combines = shares_reads(self._coalescing), self._coalescing.combine
        if not (shares or combines):
            return schedule
        is_looked_up, count = np.where(self.is_write, combines, shares), len(schedule.flops)
        lookups, copied = (
            np.bincount(self.asked.round, x, count).astype(np.int64)
            for x in (is_looked_up, (is_looked_up & self.moves) * self.nbytes)
        )
        return attrs.evolve(schedule, lookups=lookups, copied=copied)

    def _is_result(self) -> NDArray[np.bool_]:
        return np.array([x.offloaded_flops is not None for x in self._kinds], bool)[self.asked.kind]

    def _parts(self) -> Ints:
        return numbered([x.part for x in self._kinds])[self.asked.kind]

    def _column(self, name: str, dtype: Any) -> NDArray[Any]:
        return np.array([getattr(x, name) for x in self._kinds], dtype)[self.asked.kind]


def numbered(names: Sequence[Hashable]) -> Ints:
    """A number for each, which is the same for equal ones."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(x, len(numbers)) for x in names], np.int64)
