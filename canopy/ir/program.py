"""A whole task: one graph, and what goes into it and comes out of it at each site."""

from typing import Any, NamedTuple

import attrs

from canopy.ir.graph import Graph
from canopy.ir.operations import DType, Refs

Place = tuple[int, int]  # a field's slot, and a real number's position in one site's value


@attrs.frozen
class Shift:
    """The address of the site that is `steps` away."""

    steps: tuple[int, ...]


@attrs.frozen
class Through:
    """The address that the map in `slot` gives."""

    slot: int


@attrs.frozen
class Computed:
    """An address that the graph works out, in the grid of the field in `slot`.

    `ref` is the C-order index of the site that it reaches, and -1 for none. With `along`, that
    fixed address gives the site instead, wherever `ref` is not negative.
    """

    ref: int
    slot: int
    along: Shift | Through | None = None


Address = Shift | Through | Computed


def fixed_part(address: Address) -> Shift | Through | None:
    return address.along if isinstance(address, Computed) else address


class FieldType(NamedTuple):
    """One site's value as real numbers, each real part before its imaginary one."""

    dtype: DType  # of one number
    outside: tuple[Any, ...]  # each number, past an open edge
    parts: int = 1  # 2 if it is complex


class Update(NamedTuple):
    """A change to these `numbers` of a field at a computed address, by one of `writes.VERBS`."""

    slot: int
    numbers: tuple[int, ...]
    values: Refs
    address: int
    verb: int


class Change(NamedTuple):
    """What one kind of entry in a `Log` does, by one of `writes.VERBS`."""

    numbers: tuple[int, ...]
    verb: int
    address: int | None  # if the `fixed_part` of one gives the site, in place of the entry


class Log(NamedTuple):
    """The changes to the field in `slot`, of which a site may make any number: its `Append`s."""

    slot: Any  # in a kernel that notes accesses, None for the log of those
    entries: int  # the ref that counts a site's
    kinds: tuple[Change, ...]

    @property
    def width(self) -> int:
        """The most values in an entry."""
        return max((len(kind.numbers) for kind in self.kinds), default=0)


class Total(NamedTuple):
    """A number that is combined over the sites: their "sum", "max" or "min"."""

    ref: int
    dtype: DType
    how: str


class Returned(NamedTuple):
    """One number or array of a sweep's result, and the totals that hold its real numbers."""

    shape: tuple[int, ...]
    dtype: DType
    totals: range
    given: int  # the total that tells whether any site returned it


Result = Returned | list["Result"] | None  # a list stands for a tuple


@attrs.frozen(eq=False)
class Program:
    """All sites run it at once, and every load sees the fields as they were before.

    A field has `stores`, each a site's new value of one of its own numbers; or it has `updates`
    or a log, which follow the rule of writes. If `fails` is true at any site, the program says
    nothing of the sweep: the real task raises there, or may.
    """

    graph: Graph
    fields: tuple[FieldType, ...] = ()
    addresses: tuple[Address, ...] = ()
    stores: dict[Place, int] = attrs.Factory(dict)
    updates: tuple[Update, ...] = ()
    totals: tuple[Total, ...] = ()
    result: Result = None
    returns: int | None = None  # the total that tells whether any site returned a value
    drew: int | None = None  # the total that tells whether any site drew
    fails: int = 0
    logs: tuple[Log, ...] = ()
    halt: int | None = None  # a table whose one word ends all loops, once the host has set it
    folds_zeros: bool = False  # whether the task cannot tell if a zero gets the other sign
    is_tuned: bool = False  # whether it has been through the passes, which must not run again

    @property
    def roots(self) -> list[int]:
        """The values that come out of it."""
        updated = [ref for update in self.updates for ref in update.values]
        updated += [log.entries for log in self.logs]
        return [*self.stores.values(), *updated, *(x.ref for x in self.totals), self.fails]

    @property
    def written(self) -> set[int]:
        """The slots of the fields that it may change."""
        sent = {x.slot for x in self.updates} | {x.slot for x in self.logs}
        return sent | {slot for slot, _ in self.stores}

    @property
    def address_refs(self) -> list[int]:
        return [address.ref for address in self.addresses if isinstance(address, Computed)]

    @property
    def all_roots(self) -> list[int]:
        """Passes go by these, so that no bit depends on which code follows the addresses."""
        return [*self.roots, *self.address_refs]

    def flag(self, total: int | None) -> int:
        """The ref behind `returns` or `drew`."""
        return 0 if total is None else self.totals[total].ref
