"""PNG and JPEG, read and checked by Pillow."""

import io
import warnings

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from programs.formats.errors import Refusal
from programs.formats.images.raster import WHITE, Raster

_MAGIC = {"PNG": b"\x89PNG", "JPEG": b"\xff\xd8\xff"}


def format_of(data: bytes) -> str | None:
    return next((kind for kind, magic in _MAGIC.items() if data.startswith(magic)), None)


def decode(data: bytes) -> Raster:
    """The grey levels as a viewer shows them: upright, and on white where transparent."""
    kind = format_of(data)
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            _open(data).verify()  # a PNG's checksums, which loading skips
            return _grey(ImageOps.exif_transpose(_open(data)))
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
