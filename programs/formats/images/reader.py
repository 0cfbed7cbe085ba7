"""Tell a file's format from its content, whatever its name."""

from collections.abc import Callable
from pathlib import Path

from programs.formats.errors import Refusal, naming
from programs.formats.images import compressed, pgm, text
from programs.formats.images.raster import WHITE, Raster


def read_image(path: Path) -> Raster:
    """The grey levels of a PGM, PNG or JPEG, from 0 for black to 255 for white at any depth."""
    return _read(path, _image)


def read_edges(path: Path) -> Raster:
    """The numbers of a PGM or a `.dat` file, unscaled and of any sign."""
    return _read(path, _edges)


def _image(data: bytes) -> Raster:
    if compressed.format_of(data):
        return compressed.decode(data)
    if not pgm.is_pgm(data):
        raise Refusal("it is not a PGM (P2 or P5), PNG or JPEG image.")
    values, maximum = pgm.decode(data)
    if not 0 < maximum < 1 << 16:
        raise Refusal(f"the header's maximum is {maximum}, not between 1 and 65535.")
    if values.min() < 0 or values.max() > maximum:
        raise Refusal(
            f"its values run from {values.min():g} to {values.max():g}, not within 0 to {maximum}. "
            "If it holds edges, give it as --edges."
        )
    return values * WHITE / maximum


def _edges(data: bytes) -> Raster:
    if kind := compressed.format_of(data):
        raise Refusal(f"it is a {kind} picture, not an edge file. Give it as --image.")
    if pgm.is_pgm(data):
        return pgm.decode(data)[0]
    return text.table(text.decode(data), ("width", "height"))[0]


def _read(path: Path, decode: Callable[[bytes], Raster]) -> Raster:
    with naming(path, "read"):
        if Path(path).is_char_device() or Path(path).is_block_device():
            raise Refusal("it is a device, not a file.")
        data = Path(path).read_bytes()
        if not data:
            raise Refusal("it is empty.")
        return decode(data)
