"""ILDG and SciDAC files. Both are LIME; ILDG adds its own records to SciDAC's, or omits those."""

import re
from typing import BinaryIO

from programs.formats.errors import Refusal
from programs.formats.gauge import checksums, inference, lime
from programs.formats.gauge.header import (
    Checksum,
    Header,
    parse_average,
    parse_checksum,
    parse_extent,
)
from programs.formats.gauge.sites import Lattice, spelled
from programs.formats.gauge.storage import Storage, read_exactly

ILDG_FORMAT = "ildg-format"
ILDG_LINKS = "ildg-binary-data"
SCIDAC_FILE = "scidac-private-file-xml"
SCIDAC_FIELD = "scidac-private-record-xml"
SCIDAC_NOTES = "scidac-record-xml"
SCIDAC_CHECKSUM = "scidac-checksum"
FORMAT_OF_LINKS = {ILDG_LINKS: "ildg", "scidac-binary-data": "scidac"}
PRECISIONS = {"32": 32, "64": 64, "F": 32, "D": 64}
EXTENT_TAGS = ("lx", "ly", "lz", "lt")
MAX_XML_BYTES = 1 << 20

# The text of the first element of each name, for each type of record.
Metadata = dict[str, dict[str, str]]


def recognises(start: bytes) -> bool:
    return start.startswith(lime.MAGIC)


def read_header(file: BinaryIO, size: int) -> Header:
    records = lime.read_records(file, size)
    links = _links_record(records)
    metadata = _read_metadata(file, records)
    _require_su3_field(metadata)
    storage = _storage(file, links, metadata)
    notes = metadata.get(SCIDAC_NOTES, {})
    averages = notes if "usqcdInfo" in notes else {}
    return Header(
        FORMAT_OF_LINKS[links.type],
        storage,
        _checksum(metadata),
        parse_average("<plaq>", averages.get("plaq")),
        parse_average("<linktr>", averages.get("linktr")),
    )


def frame(
    storage: Storage, plaquette: float, link_trace: float, checksum: str
) -> tuple[bytes, bytes]:
    """The records before the links and after them, in QIO's order: Chroma and MILC rely on it."""
    letter = "F" if storage.precision == 32 else "D"
    dims = " ".join(map(str, storage.lattice))
    scidac_file = _xml("scidacFile", version="1.1", spacetime=4, dims=dims, volfmt=0)
    scidac_field = _xml(
        "scidacRecord",
        version="1.1",
        date="Thu Jan  1 00:00:00 1970 UTC",  # a true date would make equal fields unequal files
        recordtype=0,
        datatype=f"QDP_{letter}3_ColorMatrix",
        precision=letter,
        colors=3,
        spins=1,
        typesize=storage.link_bytes,
        datacount=4,
    )
    notes = _xml(
        "usqcdInfo", version="1.0", plaq=f"{plaquette:.15f}", linktr=f"{link_trace:.15f}", info=""
    )
    ildg_format = _xml(
        "ildgFormat",
        ' xmlns="http://www.lqcd.org/ildg"'
        ' xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"'
        ' xsi:schemaLocation="http://www.lqcd.org/ildg http://www.lqcd.org/ildg/filefmt.xsd"',
        version="1.0",
        field="su3gauge",
        precision=storage.precision,
        **dict(zip(EXTENT_TAGS, storage.lattice, strict=True)),
    )
    before = [
        lime.text_record(SCIDAC_FILE, scidac_file, lime.BEGINS_MESSAGE),
        lime.text_record("scidac-file-xml", _xml("gauge", by="Canopy"), lime.ENDS_MESSAGE),
        lime.text_record(SCIDAC_FIELD, scidac_field, lime.BEGINS_MESSAGE),
        lime.text_record(SCIDAC_NOTES, notes),
        lime.text_record(ILDG_FORMAT, ildg_format),
        lime.text_record("ildg-data-lfn", "lfn://"),  # Grid stops without this record
        lime.record_header(ILDG_LINKS, storage.size),
    ]
    suma, sumb = checksum.split()
    sums = _xml("scidacChecksum", version="1.0", suma=suma, sumb=sumb)
    return b"".join(before), lime.text_record(SCIDAC_CHECKSUM, sums, lime.ENDS_MESSAGE)


def _xml(root: str, attributes: str = "", /, **children: object) -> str:
    body = "".join(f"<{tag}>{value}</{tag}>" for tag, value in children.items())
    return f'<?xml version="1.0" encoding="UTF-8"?><{root}{attributes}>{body}</{root}>'


def _links_record(records: list[lime.Record]) -> lime.Record:
    types = {record.type for record in records}
    fields = [record for record in records if record.type in FORMAT_OF_LINKS]
    if not fields:
        raise Refusal("no LIME record holds links. The file is cut short, or is not a gauge field.")
    if len(fields) > 1:
        raise Refusal(f"it holds {len(fields)} fields, where a gauge file holds one.")
    if "scidac-sitelist" in types:
        raise Refusal("it is one part of a SciDAC file. Join the parts into a single file first.")
    if SCIDAC_FIELD in types and SCIDAC_CHECKSUM not in types and not records[-1].ends_message:
        raise Refusal("it is cut short. The checksum that ends a SciDAC message is missing.")
    return fields[0]


def _read_metadata(file: BinaryIO, records: list[lime.Record]) -> Metadata:
    metadata: Metadata = {}
    wanted = {ILDG_FORMAT, SCIDAC_FILE, SCIDAC_FIELD, SCIDAC_NOTES, SCIDAC_CHECKSUM}
    for record in records:
        if record.type in wanted and record.type not in metadata:
            stored = read_exactly(file, record.offset, min(record.size, MAX_XML_BYTES))
            # Real files hold XML that no parser accepts.
            elements = re.findall(r"<(\w+)(?:\s[^<>]*)?>([^<]*)", stored.decode(errors="replace"))
            metadata[record.type] = {tag: text.strip() for tag, text in reversed(elements)}
    return metadata


def _require_su3_field(metadata: Metadata) -> None:
    field = metadata.get(ILDG_FORMAT, {}).get("field", "su3gauge")
    if field.lower() != "su3gauge":
        raise Refusal(f"its field is {field[:40]!r}. Only SU(3) gauge fields are read.")
    colours = metadata.get(SCIDAC_FIELD, {}).get("colors", "3")
    if colours not in ("3", "0"):  # 0 stands for "not given"
        raise Refusal(f"its field has {colours[:40]!r} colours. Only SU(3) gauge fields are read.")


def _storage(file: BinaryIO, links: lime.Record, metadata: Metadata) -> Storage:
    ildg_format = metadata.get(ILDG_FORMAT, {})
    stated = ildg_format.get("precision") or metadata.get(SCIDAC_FIELD, {}).get("precision")
    if stated and stated.upper() not in PRECISIONS:
        raise Refusal(f"its precision is {stated[:40]!r}. Expected 32, 64, F or D.")
    precision = PRECISIONS[stated.upper()] if stated else inference.precision(file, links.offset)
    lattice = _stated_lattice(metadata)
    if lattice is None:
        return inference.storage(file, links.offset, links.size, precision)
    storage = Storage(
        lattice, links.offset, precision, rows=2 if ildg_format.get("rows") == "2" else 3
    )
    if links.size != storage.size:
        raise Refusal(
            f"its binary record has {links.size:,} bytes, but a {spelled(lattice)} lattice of "
            f"{precision}-bit links takes {storage.size:,}. "
            "It holds another kind of field, or its header is wrong."
        )
    return storage


def _stated_lattice(metadata: Metadata) -> Lattice | None:
    lattices = []
    ildg_format = metadata.get(ILDG_FORMAT, {})
    if any(tag in ildg_format for tag in EXTENT_TAGS):
        x, y, z, t = (parse_extent(f"<{tag}>", ildg_format.get(tag)) for tag in EXTENT_TAGS)
        lattices.append((x, y, z, t))
    if dims := metadata.get(SCIDAC_FILE, {}).get("dims", "").split():
        if len(dims) != 4:
            raise Refusal(f"its lattice has {len(dims)} dimensions, not 4.")
        x, y, z, t = (parse_extent("each of <dims>", extent) for extent in dims)
        lattices.append((x, y, z, t))
    if len(set(lattices)) > 1:
        ildg, scidac = map(spelled, lattices)
        raise Refusal(f"its ILDG header gives the lattice {ildg}, but its SciDAC header {scidac}.")
    return lattices[0] if lattices else None


def _checksum(metadata: Metadata) -> Checksum | None:
    if SCIDAC_CHECKSUM not in metadata:
        return None
    sums = metadata[SCIDAC_CHECKSUM]
    words = (parse_checksum(f"checksum <{tag}>", sums.get(tag)) for tag in ("suma", "sumb"))
    return Checksum(" ".join(words), checksums.Scidac())
