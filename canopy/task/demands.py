"""What one site asks of a machine, whatever its values are: its work, and its accesses."""

from typing import NamedTuple

import attrs

from canopy.base.hardware import Mix
from canopy.lattice.sets import Sites


@attrs.frozen
class Cost:
    """One site's counted work."""

    flops: float
    memory_bytes: float
    mixes: tuple[Mix, Mix] = (Mix(), Mix())  # on any set of sites, and on a parity
    computes_offsets: bool = False  # from the site's values
    gap: str = ""  # work that could not be counted, in words

    def mix(self, sites: Sites) -> Mix:
        return self.mixes[sites.parity is not None]._replace(sites=sites.size)


def sends_address(is_at: bool, is_offset: bool, computes_offsets: bool) -> bool:
    """Whether an access must tell the owner its place. An owner knows maps and fixed offsets.

    In a task that computes one offset, all count as computed: a running task cannot show which.
    """
    return is_at or (is_offset and computes_offsets)


class Part(NamedTuple):
    """A field's slot, and the components that a view of it has."""

    slot: int
    components: tuple[int, ...]


class Access(NamedTuple):
    """One value that a site reads or changes at one of its program's addresses."""

    address: int
    nbytes: int
    part: Part | None  # only real messages need it
    sends_address: bool = False
    after: tuple[int, ...] = ()  # the reads whose replies it needs, among its pattern's `accesses`


class Step(NamedTuple):
    """The reads of one `await`, or one write or add. It waits for the replies to earlier reads."""

    writes: bool
    accesses: tuple[Access, ...]


class Pattern(NamedTuple):
    """All that a schedule needs to know about one way through a task."""

    steps: tuple[Step, ...]
    declared: float  # flops, from `site.work`

    @property
    def accesses(self) -> list[Access]:
        return [access for step in self.steps for access in step.accesses]
