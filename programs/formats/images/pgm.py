"""Netpbm's grey maps: P2 is text, and P5 has one or two bytes a pixel.

Pillow would refuse EPCC's edge files, which say P2 but hold values outside 0 to their maximum.
"""

import re

import numpy as np

from programs.formats.errors import Refusal
from programs.formats.images import text
from programs.formats.images.raster import Raster

_TEXT_MAGIC = re.compile(r"\s*[Pp]2\b")
_BINARY_MAGIC = re.compile(rb"[Pp]5[\s#]")
_FIELD = rb"(?:\s|#[^\r\n]*+)++(\d{1,15})"
_BINARY_HEADER = re.compile(rb"[Pp]5" + 3 * _FIELD + rb"(?:#[^\r\n]*+)?(?:\r\n|\s)")
_AFTER_PIXELS = re.compile(rb"(\r?\n)?(\Z|P5\s)")  # a file may hold further images
_LONGEST_PREAMBLE = 1 << 16


def is_pgm(data: bytes) -> bool:
    preamble = data[:_LONGEST_PREAMBLE]
    return bool(_BINARY_MAGIC.match(preamble) or _TEXT_MAGIC.match(text.decode(preamble)))


def decode(data: bytes) -> tuple[Raster, int]:
    """The values as they are stored, and the header's maximum."""
    if _BINARY_MAGIC.match(data):
        return _decode_binary(data)
    body = re.sub("[Pp]2", "", text.decode(data), count=1)
    values, (_, _, maximum) = text.table(body, ("width", "height", "maximum"))
    return values, maximum


def _decode_binary(data: bytes) -> tuple[Raster, int]:
    header = _BINARY_HEADER.match(data)
    if header is None:
        raise Refusal("its header is cut short or damaged: P5 needs a width, height and maximum.")
    width, height, maximum = map(int, header.groups())
    pixel = np.dtype(">u2" if maximum > 255 else "u1")
    needed, found = width * height * pixel.itemsize, len(data) - header.end()
    if found > needed and _AFTER_PIXELS.match(data, header.end() + needed):
        found = needed
    text.check_count(width, height, found, needed, "bytes")
    values = np.frombuffer(data, pixel, width * height, header.end())
    return values.reshape(height, width).astype(float), maximum
