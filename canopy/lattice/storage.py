"""The memory behind a field and its views."""

import itertools
import math
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.lattice import memory
from canopy.lattice.arrangement import Arrangement
from canopy.lattice.buffer import Buffer, Places
from canopy.lattice.domain import Domain, Scope

_stamps = itertools.count()


class Storage:
    """A field's numbers in a buffer, in the order that its `arrangement` says.

    A *component* is one element of a site's value, and a *part* is its real or imaginary half.
    """

    __slots__ = (
        "__weakref__",
        "arrangement",
        "buffer",
        "components",
        "domain",
        "dtype",
        "lanes",
        "nbytes",
        "outside",
        "part_dtype",
        "parts",
        "serial",
        "shape",
        "site_bytes",
        "spare",
        "stamp",
    )

    buffer: Buffer

    def __init__(self, domain: Domain, outside: NDArray[Any], has_values: bool = True) -> None:
        """`outside` is one site's value, and so gives the shape and the type."""
        layout = domain.layout
        self.domain = domain
        self.serial = 0  # names a user's field to other ranks
        self.spare: Buffer | None = None  # for a sweep that cannot write in place
        self.dtype, self.part_dtype = outside.dtype, outside.real.dtype
        self.outside, self.components = outside.ravel(), outside.size
        self.parts = 2 if self.dtype.kind == "c" else 1
        self.shape, self.arrangement = outside.shape, Arrangement.of(outside, layout)
        self.lanes = self.arrangement.lanes
        self.site_bytes = self.components * self.dtype.itemsize
        self.nbytes = self.bytes_for(layout.slots)  # of the sites that this process holds
        # With room for ghosts from the start, it seldom has to be enlarged.
        room = 0 if domain.holds_all else self.bytes_for((layout.blocks // 2 + 1) * layout.lanes)
        self.adopt(domain.scope.device.allocate(self.nbytes if has_values else 0, room))

    @property
    def node_bytes(self) -> int:
        """On the fullest emulated node."""
        return self.domain.partition.fullest * self.site_bytes

    def enlarge(self, nbytes: int) -> None:
        """Make room past the held sites' slots, for copies of other ranks' sites."""
        larger = self.domain.scope.device.allocate(nbytes)
        larger.copy_from(self.buffer, self.nbytes)
        self.buffer = larger

    def blank(self) -> "Storage":
        """Another of the same kind, filled with zeros."""
        return Storage(self.domain, self.outside.reshape(self.shape))

    def adopt(self, buffer: Buffer) -> None:
        self.buffer, self.stamp = buffer, next(_stamps)

    def touch(self) -> None:
        """Note a change. No two contents, of this field or of another, share a stamp."""
        self.stamp = next(_stamps)

    def get(self, slots: Places, components: Places, buffer: Buffer | None = None) -> NDArray[Any]:
        """The values at `slots` and `components`, which broadcast against each other.

        A `buffer` is other memory that is arranged as this field's is.
        """
        places, take = self.places(slots, components), (buffer or self.buffer).take
        if self.parts == 1:
            return take(self.part_dtype, places)
        values = np.empty(places.shape, self.dtype)
        values.real = take(self.part_dtype, places)
        values.imag = take(self.part_dtype, places, self.lanes)
        return values

    def put(self, slots: Places, components: Places, values: NDArray[Any]) -> None:
        places = self.places(slots, components)
        self.touch()
        self.buffer.put(self.part_dtype, places, values.real)
        if self.parts == 2:
            self.buffer.put(self.part_dtype, places, values.imag, self.lanes)

    def places(self, slots: Places, components: Places) -> Places:
        """Where in the buffer the real parts lie. The imaginary ones are `lanes` further on."""
        arrangement = self.arrangement
        return np.asarray(arrangement.starts(slots) + arrangement.steps(components * self.parts))

    def bytes_for(self, slots: int) -> int:
        return self.arrangement.room(slots) * self.site_bytes


_fields: weakref.WeakKeyDictionary[Scope, weakref.WeakValueDictionary[int, Storage]] = (
    weakref.WeakKeyDictionary()
)


def new_field(domain: Domain, shape: tuple[int, ...], outside: NDArray[Any]) -> Storage:
    """The storage of a user's field, if it fits beside the job's others. It is collective."""
    scope, fields = domain.scope, _fields.setdefault(domain.scope, weakref.WeakValueDictionary())
    domain.world.meet(f"field({shape}, {outside.dtype}) on {domain!r}")
    if not scope.predict:
        memory.check_fits(
            domain.layout.slots * math.prod(shape) * outside.itemsize
            + sum(storage.nbytes for storage in fields.values()),
            "The fields",
            f"Use a smaller lattice.{memory.OR_PREDICT}",
        )
        domain.check_held()
    storage = Storage(domain, np.broadcast_to(outside, shape).copy(), not scope.predict)
    storage.serial = next(domain.world.serials)
    fields[storage.serial] = storage
    return storage


def field_with_serial(scope: Scope, serial: int) -> Storage:
    return _fields[scope][serial]
