"""Each format's bytes, made word by word and without the package under test."""

import re
import struct
import zlib

import numpy as np

from tests.programs.formats.gauge.fields import averages


def stored(links, dtype):
    return links.transpose(3, 2, 1, 0, 4, 5, 6).astype(dtype).tobytes()


def words(data, byte_order):
    return struct.unpack(f"{byte_order}{len(data) // 4}I", data)


def rotated_sums(values):
    sums = [0, 0]
    for index, value in enumerate(values):
        for which, shift in enumerate((index % 29, index % 31)):
            sums[which] ^= (value << shift | value >> 32 - shift) % 2**32
    return sums


def nersc_parts(links, dtype=">c16", rows=3, **changes):
    """The header and the data. A key changed to None is left out."""
    data = stored(links[..., :rows, :], dtype)
    plaquette, link_trace = averages(links)
    bits = 4 * np.dtype(dtype).itemsize
    entries = {
        "DATATYPE": "4D_SU3_GAUGE_3x3" if rows == 3 else "4D_SU3_GAUGE",
        **{f"DIMENSION_{mu + 1}": links.shape[mu] for mu in range(4)},
        "CHECKSUM": f"{sum(words(data, dtype[0])) % 2**32:x}",
        "PLAQUETTE": f"{plaquette:.10f}",
        "LINK_TRACE": f"{link_trace:.10f}",
        "FLOATING_POINT": f"IEEE{bits}{'BIG' if dtype[0] == '>' else 'LITTLE'}",
    } | changes
    lines = "".join(f"{key} = {value}\n" for key, value in entries.items() if value is not None)
    return f"BEGIN_HEADER\n{lines}END_HEADER\n".encode(), data


def nersc(links, dtype=">c16", rows=3, **changes):
    return b"".join(nersc_parts(links, dtype, rows, **changes))


def lime(records):
    """One message of the (type, content) pairs in `records`."""
    data = b""
    for index, (name, content) in enumerate(records):
        flags = (index == 0) << 15 | (index == len(records) - 1) << 14
        data += struct.pack(">IHHQ128s", 0x456789AB, 1, flags, len(content), name.encode())
        data += content + bytes(-len(content) % 8)
    return data


def lime_records(data):
    """The (type, flags, content) of each record."""
    records = []
    while data:
        magic, version, flags, size, name = struct.unpack_from(">IHHQ128s", data)
        assert (magic, version) == (0x456789AB, 1)
        records.append((name.rstrip(b"\0").decode(), flags, data[144 : 144 + size]))
        data = data[144 + (size + 7) // 8 * 8 :]
    return records


def xml(root, **children):
    body = "".join(f"<{tag}>{text}</{tag}>" for tag, text in children.items() if text is not None)
    return f'<?xml version="1.0"?><{root}>{body}</{root}>\0'.encode()


def scidac_sums(data, volume):
    size = len(data) // volume
    return rotated_sums(zlib.crc32(data[at : at + size]) for at in range(0, len(data), size))


def scidac_checksum(data, links):
    suma, sumb = scidac_sums(data, links[..., 0, 0, 0].size)
    return "scidac-checksum", xml("scidacChecksum", suma=f"{suma:x}", sumb=f"{sumb:x}")


def ildg_records(links, dtype=">c16", **changes):
    data = stored(links[..., : changes.get("rows", 3), :], dtype)
    tags = {"field": "su3gauge", "precision": 4 * np.dtype(dtype).itemsize}
    tags |= dict(zip(("lx", "ly", "lz", "lt"), links.shape, strict=False)) | changes
    return [
        ("ildg-format", xml("ildgFormat", **tags)),
        ("ildg-binary-data", data),
        scidac_checksum(data, links),
    ]


def ildg(links, dtype=">c16", **changes):
    return lime(ildg_records(links, dtype, **changes))


def bare_ildg(links, dtype=">c16"):
    return lime([("ildg-binary-data", stored(links, dtype))])


def scidac_records(links, dtype=">c8", dims=None, colors=3):
    data = stored(links, dtype)
    dims = dims or "".join(f"{extent} " for extent in links.shape[:4])
    precision = "F" if dtype == ">c8" else "D"
    return [
        ("scidac-private-file-xml", xml("scidacFile", dims=dims)),
        ("scidac-private-record-xml", xml("scidacRecord", precision=precision, colors=colors)),
        ("scidac-binary-data", data),
        scidac_checksum(data, links),
    ]


def scidac(links, dtype=">c8", **changes):
    return lime(scidac_records(links, dtype, **changes))


def milc(links, byte_order="<", lattice=None, site_order=0, sums=None):
    data = stored(links, f"{byte_order}c8")
    sums = sums or rotated_sums(words(data, byte_order))
    fields = (20103, *(lattice or links.shape[:4]), b"some date", site_order, *sums)
    return struct.pack(f"{byte_order}5i64si2I", *fields) + data


def openqcd_header(lattice, plaquette):
    return struct.pack("<4id", lattice[3], *lattice[:3], 3 * plaquette)


def openqcd(links):
    lattice = links.shape[:4]
    data = openqcd_header(lattice, averages(links)[0])
    for t, x, y, z in np.ndindex(lattice[3], *lattice[:3]):
        if (x + y + z + t) % 2:
            for mu in (3, 0, 1, 2):
                behind = [x, y, z, t]
                behind[mu] -= 1
                data += links[x, y, z, t, mu].astype("<c16").tobytes()
                data += links[(*behind, mu)].astype("<c16").tobytes()
    return data


def replaced(data, pattern, text):
    changed, count = re.subn(pattern, text, data)
    assert count
    return changed


ENCODERS = {"nersc": nersc, "ildg": ildg, "scidac": scidac, "milc": milc, "openqcd": openqcd}
