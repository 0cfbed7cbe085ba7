"""The NERSC archive format: lines of KEY = value, then the links."""

import dataclasses
import re
from typing import BinaryIO

from programs.formats.errors import Refusal
from programs.formats.gauge import checksums
from programs.formats.gauge.header import (
    Checksum,
    Header,
    parse_average,
    parse_checksum,
    parse_extent,
)
from programs.formats.gauge.storage import Storage, read_exactly, starts_unitary

BEGIN = re.compile(rb"(\xef\xbb\xbf)?(\s|#[^\r\n]*+)*+BEGIN_HEADER", re.IGNORECASE)
END = re.compile(rb"[\r\n][ \t]*END_HEADER[ \t]*(\r*\n|\r)", re.IGNORECASE)
ROWS = {"4D_SU3_GAUGE": 2, "4D_SU3_GAUGE_3X3": 3}
# Without a suffix, QDP++ means big-endian and Grid little-endian.
BYTE_ORDERS = {"BIG": ">", "LITTLE": "<", "": "><"}
MAX_HEADER_BYTES = 1 << 16
MAX_BLANK_BYTES = 256

Entries = list[tuple[str, str]]


def recognises(start: bytes) -> bool:
    return BEGIN.match(start) is not None


def read_header(file: BinaryIO, size: int) -> Header:
    entries, end = _read_entries(file, size)
    storage = _find_links(file, size, _possible_storages(entries, end))
    plaquette = parse_average("PLAQUETTE", _value(entries, "PLAQUETTE"))
    link_trace = parse_average("LINK_TRACE", _value(entries, "LINK_TRACE"))
    checksum = None
    if (stated := _value(entries, "CHECKSUM")) is not None:
        checksum = Checksum(parse_checksum("CHECKSUM", stated), checksums.Nersc(storage.byte_order))
    return Header("nersc", storage, checksum, plaquette, link_trace)


def frame(
    storage: Storage, plaquette: float, link_trace: float, checksum: str
) -> tuple[bytes, bytes]:
    """What comes before the links, and what after."""
    entries = {
        "HDR_VERSION": "1.0",
        "DATATYPE": "4D_SU3_GAUGE_3x3",
        "STORAGE_FORMAT": "1.0",
        **{f"DIMENSION_{mu}": extent for mu, extent in enumerate(storage.lattice, 1)},
        "LINK_TRACE": f"{link_trace:.15f}",
        "PLAQUETTE": f"{plaquette:.15f}",
        **{f"BOUNDARY_{mu}": "PERIODIC" for mu in (1, 2, 3, 4)},
        "CHECKSUM": checksum,
        "ENSEMBLE_ID": "canopy",
        "ENSEMBLE_LABEL": "canopy",
        "SEQUENCE_NUMBER": 0,  # Grid stops without one
        "CREATOR": "Canopy",
        "FLOATING_POINT": f"IEEE{storage.precision}BIG",
    }
    lines = "".join(f"{key} = {value}\n" for key, value in entries.items())
    return f"BEGIN_HEADER\n{lines}END_HEADER\n".encode(), b""


def _read_entries(file: BinaryIO, size: int) -> tuple[Entries, int]:
    """The header's keys and values, and the offset just past its last line."""
    start = read_exactly(file, 0, min(size, MAX_HEADER_BYTES))
    end = END.search(start)
    if end is None:
        raise Refusal("its NERSC header has no END_HEADER line. The file is cut short or corrupt.")
    lines = (line.decode(errors="replace") for line in start[: end.start()].splitlines())
    parts = (line.partition("#")[0].partition("=") for line in lines)
    entries = [(key.strip().upper(), value.strip().strip("\"'")) for key, _, value in parts]
    return entries, end.end()


def _value(entries: Entries, key: str) -> str | None:
    values = sorted({value for name, value in entries if name == key})
    if len(values) > 1:
        raise Refusal(f"its header gives {key} as both {values[0][:40]!r} and {values[1][:40]!r}.")
    return values[0] if values else None


def _possible_storages(entries: Entries, offset: int) -> list[Storage]:
    datatype = _value(entries, "DATATYPE")
    if datatype is None:
        raise Refusal("its header has no DATATYPE.")
    if datatype.upper() not in ROWS:
        raise Refusal(
            f"its DATATYPE is {datatype[:40]!r}. "
            "Only SU(3) gauge fields are read: 4D_SU3_GAUGE and 4D_SU3_GAUGE_3x3."
        )
    # The first version of the format had single precision only, and no key for it.
    floating_point = _value(entries, "FLOATING_POINT") or "IEEE32"
    number = re.fullmatch(r"IEEE(32|64)(BIG|LITTLE|)", floating_point.upper())
    if number is None:
        raise Refusal(
            f"its FLOATING_POINT is {floating_point[:40]!r}. "
            "Expected IEEE32 or IEEE64, alone or followed by BIG or LITTLE."
        )
    keys = (f"DIMENSION_{mu}" for mu in (1, 2, 3, 4))
    x, y, z, t = (parse_extent(key, _value(entries, key)) for key in keys)
    return [
        Storage((x, y, z, t), offset, int(number[1]), byte_order, ROWS[datatype.upper()])
        for byte_order in BYTE_ORDERS[number[2]]
    ]


def _find_links(file: BinaryIO, size: int, storages: list[Storage]) -> Storage:
    """Choose among `storages`, and skip blank lines that an editor left around the links."""
    plain = storages[0]
    extra = size - plain.offset - plain.size
    skips = []
    if 0 < extra <= MAX_BLANK_BYTES:
        before, after = (read_exactly(file, at, extra) for at in (plain.offset, size - extra))
        skips = [n for n in range(extra + 1) if not (before[:n] + after[n:]).strip()]
    if not skips:
        plain.require_size(size - plain.offset)
    # The links' own first and last bytes may look like white space.
    choices = [
        dataclasses.replace(storage, offset=storage.offset + skip)
        for storage in storages
        for skip in skips or [0]
    ]
    for choice in choices:
        if starts_unitary(file, choice.offset, choice.dtype, (choice.rows, 3)):
            return choice
    return choices[0]
