"""A pass that takes the updates out of a program, as a kernel stores only to its own site.

Each updated field gets an *outbox*: one more field, in which a site leaves what it sends.
"""

from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np

from canopy.ir.program import FieldType, Program
from canopy.lattice.domain import Domain
from canopy.lattice.storage import Storage


class Send(NamedTuple):
    """An update, whose value is to be taken from some components of an outbox."""

    slot: int
    components: tuple[int, ...]
    address: int
    verb: int
    outbox: int  # its slot
    boxed: range


def lowered(program: Program) -> tuple[Program, list[Send]]:
    """The outboxes come after the program's own fields, in the order of their first sends."""
    fields, stores, sends = list(program.fields), dict(program.stores), []
    for slot in dict.fromkeys(update.slot for update in program.updates):
        dtype, _, parts = fields[slot]
        outbox, used = len(fields), 0
        for _, numbers, values, address, verb in (x for x in program.updates if x.slot == slot):
            stores |= {(outbox, number): ref for number, ref in enumerate(values, used)}
            boxed, used = range(used // parts, (used + len(values)) // parts), used + len(values)
            components = tuple(number // parts for number in numbers[::parts])
            sends.append(Send(slot, components, address, verb, outbox, boxed))
        fields.append(FieldType(dtype, (0,) * used, parts))
    return attrs.evolve(program, fields=tuple(fields), stores=stores, updates=()), sends


def outboxes(sends: list[Send], domain: Domain, fields: Sequence[Storage]) -> tuple[Storage, ...]:
    last = {send.outbox: send for send in sends}.values()
    return tuple(Storage(domain, np.zeros(x.boxed.stop, fields[x.slot].dtype)) for x in last)
