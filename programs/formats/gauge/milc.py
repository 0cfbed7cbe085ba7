"""MILC's binary format, version 5: a fixed header, then 32-bit links in either byte order."""

import struct
from typing import BinaryIO

from programs.formats.errors import Refusal
from programs.formats.gauge import checksums
from programs.formats.gauge.header import Checksum, Header
from programs.formats.gauge.sites import spelled
from programs.formats.gauge.storage import Storage, read_exactly

MAGIC = 20103
BYTE_ORDER_OF_MAGIC = {struct.pack(f"{order}i", MAGIC): order for order in "<>"}
FIELDS = "4x4i64xi2I"  # magic, lattice, date, whether a list of sites follows, two checksums
HEADER_BYTES = struct.calcsize(f"<{FIELDS}")


def recognises(start: bytes) -> bool:
    return start[:4] in BYTE_ORDER_OF_MAGIC


def read_header(file: BinaryIO, size: int) -> Header:
    stored = read_exactly(file, 0, HEADER_BYTES)
    byte_order = BYTE_ORDER_OF_MAGIC[stored[:4]]
    x, y, z, t, lists_sites, sum29, sum31 = struct.unpack(byte_order + FIELDS, stored)
    lattice = (x, y, z, t)
    if min(lattice) < 1:
        raise Refusal(f"its MILC header gives the impossible lattice {spelled(lattice)}.")
    if lists_sites:
        raise Refusal(
            "its MILC header marks a checkpoint, whose sites lie in the order of the nodes. "
            "Save it with MILC's save_serial."
        )
    storage = Storage(lattice, HEADER_BYTES, 32, byte_order)
    storage.require_size(size - HEADER_BYTES)
    if sum29 == sum31 == 0:  # Chroma writes no checksum
        return Header("milc", storage)
    return Header("milc", storage, Checksum(f"{sum29:08x} {sum31:08x}", checksums.Milc(byte_order)))
