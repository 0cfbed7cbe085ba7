"""Opens a gauge file of any format, verifies it and serves its links."""

import contextlib
import itertools
import math
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

import canopy
from programs.common import ranks
from programs.formats.errors import Refusal, naming
from programs.formats.gauge import ildg, milc, nersc, openqcd, su3
from programs.formats.gauge.header import Checksum, Header
from programs.formats.gauge.sites import Coordinates, Indices, Lattice, slabs, spelled
from programs.formats.gauge.storage import Slab, Storage

# openQCD comes last because it has no magic number.
FORMATS = (
    (nersc.recognises, nersc.read_header),
    (ildg.recognises, ildg.read_header),
    (milc.recognises, milc.read_header),
    (openqcd.recognises, openqcd.read_header),
)
PACKERS = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bzip2",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"PK\x03\x04": "zip",
}
SIGNATURE_BYTES = nersc.MAX_HEADER_BYTES  # comments may come before its first line
# Either side may have worked in single precision, even on a 64-bit file.
AVERAGE_TOLERANCE = {32: 1e-5, 64: 1e-6}


class GaugeFile:
    """A verified gauge file, from `open_gauge`. It holds no links and keeps nothing open.

    `checksum` is None if the file has none. `plaquette` and `link_trace` are the means of
    Re Tr / 3 that the header states, or None.
    """

    def __init__(self, path: str | os.PathLike[str], header: Header, status: os.stat_result):
        self.format: str = header.format
        self.lattice: Lattice = header.storage.lattice
        self.precision: int = header.storage.precision
        self.checksum: str | None = header.checksum.stated if header.checksum else None
        self.plaquette: float | None = header.plaquette.value if header.plaquette else None
        self.link_trace: float | None = header.link_trace.value if header.link_trace else None
        self._name = path
        self._path = Path(path).absolute()
        self._header = header
        self._version = _version(status)

    def __repr__(self) -> str:
        return f"<GaugeFile {self._name}: {self.format}, {spelled(self.lattice)}>"

    def links(self, x: ArrayLike, y: ArrayLike, z: ArrayLike, t: ArrayLike) -> su3.Links:
        """Read the x, y, z and t links of these sites only. The shape is `x.shape + (4, 3, 3)`."""
        with naming(self._name, "read"), _opened(self._path) as (file, status):
            if _version(status) != self._version:
                raise Refusal("it has changed since it was opened.")
            shape, sites = _flat_sites(self.lattice, x, y, z, t)
            return self._header.storage.links(file, sites).reshape(*shape, 4, 3, 3)

    def check(self, plaquette: float, link_trace: float) -> None:
        """Raise `CanopyError` if these averages, measured on the links, contradict the header."""
        header = self._header
        averages = [
            ("plaquette", header.plaquette, plaquette),
            ("link trace", header.link_trace, link_trace),
        ]
        with naming(self._name, "read"):
            for name, stated, measured in averages:
                if stated is None:
                    continue
                tolerance = stated.rounding + AVERAGE_TOLERANCE[self.precision]
                if not abs(measured - stated.value) <= tolerance:
                    raise Refusal(
                        f"its header gives the {name} {stated.value:.10g}, "
                        f"but its links give {measured:.10g}. {header.mismatch_hint}"
                    )


def open_gauge(path: str | os.PathLike[str], job: canopy.Job | None = None) -> GaugeFile:
    """Open a NERSC, ILDG, SciDAC, MILC or openQCD file, whatever its name.

    Verifies its size, its checksum and that every link is SU(3), or raises `CanopyError`.
    With a `job`, all of its ranks call this, and each verifies a share of the file.
    """
    with naming(path, "read"), contextlib.ExitStack() as stack:
        opened: list[tuple[BinaryIO, os.stat_result]] = []

        def begin() -> Header:
            file, status = stack.enter_context(_opened(Path(path)))
            opened.append((file, status))
            return _read_header(file, status.st_size)

        header, *others = ranks.on_each(job, begin)
        if any(other != header for other in others):
            raise Refusal("the ranks find different files there. Use a folder that they all share.")
        (file, status), storage = opened[0], header.storage
        share = ranks.share(job, math.prod(storage.lattice))
        if header.checksum:
            _verify(job, header.checksum, storage.slabs(file, share))
        ranks.on_each(job, lambda: _require_su3(file, storage, share))
    return GaugeFile(path, header, status)


def _verify(
    job: canopy.Job | None, checksum: Checksum, own: Iterator[tuple[Indices, Slab]]
) -> None:
    method = checksum.method
    parts = ranks.on_each(job, lambda: method.combined(itertools.starmap(method.of, own)))
    if (computed := method.text(method.combined(parts))) != checksum.stated:
        raise Refusal(
            f"its checksum fails. The file gives {checksum.stated}, but its links give {computed}. "
            "It is corrupt; fetch another copy."
        )


def _require_su3(file: BinaryIO, storage: Storage, share: range) -> None:
    for sites in slabs(storage.lattice, share):
        su3.require_su3(storage.links(file, sites), sites, storage.lattice)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[BinaryIO, os.stat_result]]:
    if "\0" in str(path):
        raise Refusal("its name holds a NUL character.")
    # Opening a pipe would wait for a writer.
    mode = path.stat().st_mode
    if not stat.S_ISREG(mode):
        kind = "a directory" if stat.S_ISDIR(mode) else "a pipe or a device"
        raise Refusal(f"it is {kind}, not a file.")
    # Corrupt links overflow on their way to being refused.
    with path.open("rb") as file, np.errstate(all="ignore"):
        yield file, os.fstat(file.fileno())


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _read_header(file: BinaryIO, size: int) -> Header:
    start = file.read(SIGNATURE_BYTES)
    for recognises, read_header in FORMATS:
        if recognises(start):
            return read_header(file, size)
    for magic, packer in PACKERS.items():
        if start.startswith(magic):
            raise Refusal(f"it is compressed with {packer}. Unpack it first.")
    if size == 0:
        raise Refusal("it is empty.")
    if size < openqcd.HEADER.size:
        raise Refusal(f"it is cut short at byte {size}, or is not a gauge file.")
    raise Refusal(
        f"it is not a NERSC, ILDG, SciDAC, MILC or openQCD file. It starts with {start[:24]!r}."
    )


def _flat_sites(lattice: Lattice, *coordinates: ArrayLike) -> tuple[tuple[int, ...], Coordinates]:
    axes = [np.asarray(axis) for axis in coordinates]
    try:
        axes = list(np.broadcast_arrays(*axes))
    except ValueError:
        shapes = ", ".join(str(axis.shape) for axis in axes)
        raise Refusal(f"x, y, z and t need one shape, but have {shapes}.") from None
    for name, axis, extent in zip("xyzt", axes, lattice, strict=True):
        if axis.dtype.kind not in "iu" or ((axis < 0) | (axis >= extent)).any():
            raise Refusal(f"{name} must hold integers from 0 to {extent - 1}.")
    return axes[0].shape, tuple(axis.astype(np.intp).ravel() for axis in axes)
