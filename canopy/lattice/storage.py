"""The memory behind a field and its views."""

import itertools
import math
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.lattice import memory
from canopy.lattice.buffer import Buffer, Places
from canopy.lattice.domain import Domain, Scope
from canopy.lattice.layout import lanes_for

_stamps = itertools.count()


class Storage:
    """A field's numbers in a buffer, arranged as an array `[group, component, part, lane]`.

    A *component* is one element of a site's value, and a *part* is its real or imaginary half.
    """

    __slots__ = (
        "__weakref__",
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
        self.lanes = lanes_for(self.part_dtype.itemsize, layout.lanes)
        self.site_bytes = self.components * self.dtype.itemsize
        self.nbytes = layout.slots * self.site_bytes  # of the sites that this process holds
        # With room for ghosts from the start, `reserve` seldom has to copy.
        room = 0 if domain.holds_all else (layout.blocks // 2 + 1) * layout.lanes * self.site_bytes
        self.adopt(domain.scope.device.allocate(self.nbytes if has_values else 0, room))

    @property
    def node_bytes(self) -> int:
        """On the fullest emulated node."""
        return self.domain.partition.fullest * self.site_bytes

    def reserve(self, slots: int) -> None:
        """Make room past the held sites' slots, for copies of other ranks' sites."""
        if slots * self.site_bytes > self.buffer.nbytes:
            larger = self.domain.scope.device.allocate(slots * self.site_bytes)
            larger.copy_from(self.buffer, self.nbytes)
            self.buffer = larger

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
        group, lane = np.divmod(slots, self.lanes)
        first = group * (self.components * self.parts * self.lanes) + lane
        return np.asarray(first + components * (self.parts * self.lanes))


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
