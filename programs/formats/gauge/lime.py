"""LIME, the container of ILDG and SciDAC files: typed records, grouped into messages."""

import dataclasses
import struct
from typing import BinaryIO

from programs.formats.errors import Refusal
from programs.formats.gauge.storage import read_exactly

MAGIC = bytes.fromhex("456789ab")
VERSION = 1
RECORD_HEADER = struct.Struct(">4sHHQ128s")  # magic, version, flags, size, type
BEGINS_MESSAGE = 0x8000
ENDS_MESSAGE = 0x4000
ALIGNMENT = 8
MAX_RECORDS = 1000


@dataclasses.dataclass(frozen=True)
class Record:
    """One LIME record. Its contents are the `size` bytes of the file from `offset` on."""

    type: str
    offset: int
    size: int
    ends_message: bool


def read_records(file: BinaryIO, size: int) -> list[Record]:
    """List the records of a file of `size` bytes, without reading their contents."""
    records: list[Record] = []
    position = 0
    while position < size:
        if len(records) == MAX_RECORDS:
            raise Refusal(f"it has over {MAX_RECORDS} LIME records, so is not one gauge field.")
        stored = read_exactly(file, position, RECORD_HEADER.size)
        magic, _, flags, length, padded_type = RECORD_HEADER.unpack(stored)
        if magic != MAGIC:
            raise Refusal(f"it is corrupt. A LIME record should start at byte {position:,}.")
        record_type = padded_type.partition(b"\0")[0].decode(errors="replace")
        record = Record(record_type, position + len(stored), length, bool(flags & ENDS_MESSAGE))
        position = record.offset + length + -length % ALIGNMENT
        if position > size:
            raise Refusal(
                f"it is cut short or corrupt. Its LIME record {record_type[:40]!r} ends at byte "
                f"{position:,}, but the file has {size:,} bytes."
            )
        records.append(record)
    return records


def record_header(record_type: str, size: int, flags: int = 0) -> bytes:
    return RECORD_HEADER.pack(MAGIC, VERSION, flags, size, record_type.encode())


def text_record(record_type: str, text: str, flags: int = 0) -> bytes:
    content = text.encode()
    padding = bytes(-len(content) % ALIGNMENT)
    return record_header(record_type, len(content), flags) + content + padding
