"""What one rank writes to a shared file, kept aside until the ranks put the file together."""

import array
import contextlib
import errno
import io
import os
import tempfile
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from canopy.base import files


class OwnPart(io.BufferedIOBase):
    """A binary file that only this rank sees, and that is zero wherever it has not written.

    Writes go end to end into a log beside the draft, so that scattered ones take no more room than
    their bytes. A writer that wants more, such as a descriptor, gets a real sparse file instead.
    Both last as long as the `stack`, whose exit may still report a failed write.
    """

    def __init__(self, draft: Path, stripe_bytes: int, stack: contextlib.ExitStack) -> None:
        self._draft, self._stripe_bytes, self._stack = draft, stripe_bytes, stack
        self._log = stack.enter_context(
            tempfile.SpooledTemporaryFile(stripe_bytes, dir=str(draft.parent))  # noqa: SIM115
        )
        # For each stripe, three numbers a write: where in the log, and from and to where in it.
        self._runs: defaultdict[int, array.array[int]] = defaultdict(lambda: array.array("q"))
        self._logged = self._crc = self._place = self._size = 0
        self._failure: OSError | None = None  # which the writer may have ignored
        self._sparse: BinaryIO | None = None

    @property
    def name(self) -> str:
        return str(self._draft)

    def readable(self) -> bool:
        return True

    writable = seekable = readable

    def write(self, data: Any) -> int:
        if self.closed:
            raise ValueError("write to closed file")
        if self._sparse is not None:
            return self._sparse.write(data)
        try:
            count: int = self._log.write(data)
        except OSError as error:
            self._failure = error
            raise
        self._crc, end = zlib.crc32(data, self._crc), self._place + count
        while self._place < end:
            stripe, start = divmod(self._place, self._stripe_bytes)
            length = min(end - self._place, self._stripe_bytes - start)
            self._runs[stripe].extend((self._logged, start, start + length))
            self._logged += length
            self._place += length
            self._size = max(self._size, self._place)
        return count

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if self._sparse is not None:
            return self._sparse.seek(offset, whence)
        place = (0, self._place, self._size)[whence] + offset.__index__()
        if place < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._place = place
        return place

    def flush(self) -> None:
        if self._sparse is not None and not self._sparse.closed:
            self._sparse.flush()

    def read(self, size: int | None = -1) -> bytes:
        return self._real().read(-1 if size is None else size)

    def read1(self, size: int = -1) -> bytes:
        return self.read(size)

    def truncate(self, size: int | None = None) -> int:
        return self._real().truncate(size)

    def fileno(self) -> int:
        return self._real().fileno()

    def checked_size(self) -> int:
        """Where the last byte ends. It raises if a write has failed, or does not read back."""
        if self._failure is not None:
            raise self._failure
        if self._sparse is not None:
            self._sparse.flush()
            return self._sparse.seek(0, os.SEEK_END)
        self._log.seek(0)
        crc = 0
        while block := self._log.read(self._stripe_bytes):
            crc = zlib.crc32(block, crc)
        if (crc, self._log.tell()) != (self._crc, self._logged):
            raise does_not_read_back()
        return self._size

    def stripe(self, number: int) -> NDArray[np.uint8] | None:
        """One stripe of the file, after `checked_size`; or None if nothing was written there."""
        if self._sparse is None and number not in self._runs:
            return None
        image = np.zeros(self._stripe_bytes, np.uint8)
        if self._sparse is not None:
            self._sparse.seek(number * self._stripe_bytes)
            self._sparse.readinto(image.data)  # type: ignore[attr-defined]
            return image
        room, numbers = image.data, iter(self._runs[number])
        for place, start, end in zip(numbers, numbers, numbers, strict=True):
            self._log.seek(place)
            if self._log.readinto(room[start:end]) != end - start:
                raise does_not_read_back()
        return image

    def _real(self) -> BinaryIO:
        if self._sparse is not None:
            return self._sparse
        try:
            size = self.checked_size()
            path, _ = self._stack.enter_context(files.draft_of(self._draft))
            sparse = self._stack.enter_context(files.synced(path))
            path.unlink()  # so that not even a kill leaves it behind
            for number in sorted(self._runs):
                image, start = self.stripe(number), number * self._stripe_bytes
                assert image is not None
                sparse.seek(start)
                sparse.write(image[: size - start].data)
            sparse.seek(self._place)
        except OSError as error:
            self._failure = error
            raise
        self._sparse = sparse
        return sparse


def does_not_read_back() -> OSError:
    return OSError(errno.EIO, "what was written does not read back")
