"""Eight-bit grey pictures, in the format that the file's name gives."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

import canopy
from programs.formats.images.raster import WHITE, Raster

_PILLOW_FORMATS = {".pgm": "PPM", ".png": "PNG"}


def check_name(path: Path) -> None:
    """Raise unless `write_image` knows the format that it asks for."""
    _format_of(path)


def write_image(path: Path, levels: Raster) -> int:
    """Round the levels and clip them to 0 to 255. Returns how many were clipped."""
    kind, rounded = _format_of(path), np.rint(levels)
    pixels = rounded.clip(0, WHITE).astype(np.uint8, order="C")
    encoded = io.BytesIO()  # to a file, Pillow would write past Python and ignore a short write
    Image.fromarray(pixels).save(encoded, kind)
    with canopy.atomic_write(path) as file:
        file.write(encoded.getbuffer())
    return int(np.count_nonzero(pixels != rounded))


def _format_of(path: Path) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in _PILLOW_FORMATS:
        raise canopy.CanopyError(f"Cannot write {path}: an image's name must end in .pgm or .png.")
    return _PILLOW_FORMATS[suffix]
