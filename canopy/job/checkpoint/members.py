"""The `.npy` members of an uncompressed ZIP archive. Of a field, each rank moves its own sites."""

import functools
import io
import math
import operator
import struct
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from typing import IO, Any, BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from canopy.base.records import npy_header, write_runs
from canopy.job.checkpoint import crc
from canopy.lattice import values
from canopy.lattice.box import Box, Ints
from canopy.lattice.view import View
from canopy.ranks.world import World

_LOCAL_HEADER = struct.Struct("<26x2H")  # it ends in the lengths of the name and the extra field

Runs = NDArray[np.uint8] | list[NDArray[np.uint8]]  # one array, if they are of one length


class Stored(NamedTuple):
    """An array in an archive, whose size has been found to fit its header."""

    info: zipfile.ZipInfo
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    header: bytes
    offset: int  # of the numbers in the file


def write_all(file: BinaryIO, world: World, members: Mapping[str, bytes | View]) -> None:
    """Fill a file that all ranks have open. The first rank's `bytes` are the ones that count."""
    call = "save_checkpoint()"
    views = {name: x for name, x in members.items() if isinstance(x, View)}
    starts = {name: x for name, x in members.items() if isinstance(x, bytes)}
    starts |= {name: npy_header(x.domain.shape + x.shape, x.dtype) for name, x in views.items()}
    infos, offsets, end = [], {}, 0
    for name in members:
        info = zipfile.ZipInfo(name)
        info.header_offset, info.CRC, info.external_attr = end, 0, 0o600 << 16
        size = _size(views[name]) if name in views else 0
        info.file_size = info.compress_size = len(starts[name]) + size
        offsets[name] = end + len(info.FileHeader(zip64=True)) + len(starts[name])
        end = offsets[name] + size
        infos.append(info)
    offsets = world.gather(call, offsets)[0]
    with world.together(call):
        own = {name: _write_sites(file, offsets[name], view) for name, view in views.items()}
    parts = world.gather(call, own)
    if world.rank:
        return
    for info in infos:
        start = starts[info.filename]
        info.CRC = _whole_crc(info, start, (part.get(info.filename, 0) for part in parts))
        file.seek(info.header_offset)
        file.write(info.FileHeader(zip64=True))
        file.write(start)
    file.seek(end)
    with zipfile.ZipFile(file, "w") as archive:  # it writes the directory as it closes
        archive.filelist.extend(infos)


def read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(name) as member:
        shape, dtype = _read_header(archive, member)
        return np.frombuffer(member.read(), dtype).reshape(shape).copy()


def find(archive: zipfile.ZipFile, file: BinaryIO, name: str) -> Stored:
    with archive.open(name) as member:
        shape, dtype = _read_header(archive, member)
        header_size = member.tell()
    info = archive.getinfo(name)
    file.seek(info.header_offset)
    lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    file.seek(sum(lengths), io.SEEK_CUR)
    return Stored(info, shape, dtype, file.read(header_size), file.tell())


def read_field(file: BinaryIO, world: World, stored: Stored, view: View) -> None:
    """Fill a new field. Together the ranks verify the very bytes that they have read."""
    call, own = "load_checkpoint()", []
    slabs = view.slabs(view.domain.held)

    def next_slab(*_: object) -> NDArray[Any]:
        slab = next(slabs)
        piece = np.zeros(slab.shape + view.shape, stored.dtype)
        places, runs = _runs(view, slab, piece)
        for place, run in zip(places.tolist(), runs, strict=True):
            file.seek(stored.offset + place)
            if file.readinto(run) != len(run):  # type: ignore[attr-defined]
                raise EOFError(f"{stored.info.filename} ends early")
        own.append(_part_of_crc(view, places, runs))
        return piece

    with world.together(call):
        view.copy_in(next_slab)
    if _whole_crc(stored.info, stored.header, world.gather(call, _xor(own))) != stored.info.CRC:
        raise ValueError(f"the CRC of {stored.info.filename} fails")


def _write_sites(file: BinaryIO, offset: int, view: View) -> int:
    """Returns their part of the CRC."""
    own = []
    for slab in view.slabs(view.domain.held):
        places, runs = _runs(view, slab, view.copy_out(slab))
        write_runs(file, offset + places, runs)
        own.append(_part_of_crc(view, places, runs))
    return _xor(own)


def _runs(view: View, slab: Box, piece: NDArray[Any]) -> tuple[Ints, Runs]:
    """Where each unbroken run of held sites begins among the field's bytes, and a view of it."""
    shape, owned = view.domain.shape, view.domain.owned
    cut = max((mu for mu, extent in enumerate(shape) if slab.shape[mu] < extent), default=0)
    firsts: Any = (*slab.coordinates()[:cut], *slab.start[cut:])
    places = np.ravel(np.ravel_multi_index(firsts, shape)).astype(np.int64) * view.nbytes
    rows = piece.reshape(len(places), -1).view(np.uint8)
    if owned is None:
        return places, rows
    mask = owned[slab.within(view.domain.held)].reshape(len(rows), -1)
    row, ends = np.nonzero(np.diff(mask, prepend=False, append=False))
    row, starts, stops = row[::2], ends[::2] * view.nbytes, ends[1::2] * view.nbytes
    limits = zip(row.tolist(), starts.tolist(), stops.tolist(), strict=True)
    return places[row] + starts, [rows[n, start:stop] for n, start, stop in limits]


def _part_of_crc(view: View, places: Ints, runs: Runs) -> int:
    lengths = np.fromiter(map(len, runs), np.int64) if isinstance(runs, list) else runs.shape[1]
    return crc.combined([zlib.crc32(run.data) for run in runs], _size(view) - places - lengths)


def _whole_crc(info: zipfile.ZipInfo, start: bytes, parts: Iterable[int]) -> int:
    return crc.combined([zlib.crc32(start)], [info.file_size - len(start)]) ^ _xor(parts)


def _xor(parts: Iterable[int]) -> int:
    return functools.reduce(operator.xor, parts, 0)


def _size(view: View) -> int:
    return view.domain.size * view.nbytes


def _read_header(archive: zipfile.ZipFile, member: IO[bytes]) -> tuple[Any, np.dtype[Any]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            npy.read_magic(member)
            shape, is_fortran, dtype = npy.read_array_header_1_0(member)
    except Exception as error:  # NumPy parses the header as Python, and can fail in many ways
        raise ValueError(f"the header of {member.name} is unreadable") from error
    size = archive.getinfo(member.name).file_size - member.tell()
    fits = math.prod(shape) * dtype.itemsize == size and min(shape, default=0) >= 0
    if is_fortran or not values.is_numeric(dtype) or not fits:
        raise ValueError(f"the header of {member.name} does not fit its data")
    return shape, dtype
