"""PNG and JPEG, through Pillow. It pads pixel data that ends early, so that is checked here."""

import io
import struct
import warnings
import zlib
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from programs.formats.errors import Refusal
from programs.formats.images.raster import WHITE, Raster

_MAGIC = {"PNG": b"\x89PNG", "JPEG": b"\xff\xd8\xff"}

_PNG_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by colour type
# The first column and row of each pass of an interlaced PNG, and its steps.
_ADAM7 = (
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
)
_INFLATE_STEP = 1 << 12  # bytes, which grow at most a thousandfold

_JPEG_END = b"\xff\xd9"
_JPEG_PIXELS_PER_BYTE = 512  # at most: an 8 × 8 block takes a bit or more


def format_of(data: bytes) -> str | None:
    return next((kind for kind, magic in _MAGIC.items() if data.startswith(magic)), None)


def decode(data: bytes) -> Raster:
    """The grey levels as a viewer shows them: upright, and on white where transparent."""
    kind = format_of(data)
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            (_check_png if kind == "PNG" else _check_jpeg)(data)
            return _grey(ImageOps.exif_transpose(_open(data)))
    except Refusal:
        raise
    except (Image.DecompressionBombWarning, Image.DecompressionBombError):
        most = Image.MAX_IMAGE_PIXELS
        raise Refusal(f"its header gives more than the limit of {most:,} pixels.") from None
    except UnidentifiedImageError:
        raise Refusal(f"its {kind} header is cut short, damaged or of a rare kind.") from None
    except Exception as error:  # Pillow's decoders fail in many ways
        raise Refusal(f"the {kind} is cut short or damaged ({error}).") from error


def _open(data: bytes) -> Image.Image:
    return Image.open(io.BytesIO(data), formats=list(_MAGIC))


def _grey(image: Image.Image) -> Raster:
    if image.mode.startswith("I"):  # 16 bits, which a conversion would clip
        levels: Raster = np.array(image, float)
        levels[levels == image.info.get("transparency", -1)] = 0xFFFF
        return levels * WHITE / 0xFFFF
    paper = Image.new("RGBA", image.size, "white")
    return np.asarray(Image.alpha_composite(paper, image.convert("RGBA")).convert("L"), float)


def _check_png(data: bytes) -> None:
    _open(data).verify()  # the chunks' checksums
    width, height, depth, colour, _, _, interlaced = struct.unpack_from(">IIBBBBB", data, 16)
    needed = 0
    for x, y, x_step, y_step in _ADAM7 if interlaced else ((0, 0, 1, 1),):
        if bits := len(range(x, width, x_step)) * depth * _PNG_CHANNELS[colour]:
            needed += len(range(y, height, y_step)) * (1 + (bits + 7) // 8)
    inflater, found = zlib.decompressobj(), 0
    for piece in _png_pixel_data(data):
        found += len(inflater.decompress(piece))
        if found > needed:
            break
    if found != needed:
        raise _wrong_size(width, height)


def _png_pixel_data(data: bytes) -> Iterator[bytes]:
    start, name = 8, b""
    while name != b"IEND":
        length, name = struct.unpack_from(">I4s", data, start)
        if name == b"IDAT":
            chunk = data[start + 8 : start + 8 + length]
            yield from (chunk[i : i + _INFLATE_STEP] for i in range(0, length, _INFLATE_STEP))
        start += 12 + length


def _check_jpeg(data: bytes) -> None:
    image = _open(data)
    if image.width * image.height > _JPEG_PIXELS_PER_BYTE * len(data):
        raise _wrong_size(*image.size)
    # A decoder that has all its pixels never looks at bytes slipped in before the end marker.
    pixels = image.tobytes()
    head, end, tail = data.rpartition(_JPEG_END)
    if end and _open(head + bytes(range(1, 128)) + end + tail).tobytes() != pixels:
        raise _wrong_size(*image.size)


def _wrong_size(width: int, height: int) -> Refusal:
    return Refusal(f"its data does not match the {width}x{height} pixels that its header gives.")
