"""PNG and JPEG pictures, and the writer."""

import contextlib
import io
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

import canopy
from programs.formats import images

GREYS = np.random.default_rng(1).integers(0, 256, (24, 40), np.uint8)


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def png(width, height, rows, interlaced=False):
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, interlaced),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows if row.size)),
        b"IEND",
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(x) - 4) + x + struct.pack(">I", zlib.crc32(x)) for x in chunks
    )


def interlaced_png(a):
    passes = a[::8, ::8], a[::8, 4::8], a[4::8, ::4], a[::4, 2::4], a[2::4, ::2], a[::2, 1::2]
    rows = [row for part in (*passes, a[1::2]) for row in part]
    return png(*a.shape[::-1], rows, interlaced=True)


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "picture.pgm").write_bytes(data)  # the name must not matter
        return images.read_image(tmp_path / "picture.pgm")

    return read


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA"])
def test_a_grey_png_reads_alike_in_every_mode(read, mode):
    assert np.array_equal(read(encoded(Image.fromarray(GREYS).convert(mode))), GREYS)


def test_one_and_sixteen_bits_span_the_same_levels(read):
    assert np.array_equal(read(encoded(Image.fromarray(GREYS.astype("u2") * 257))), GREYS)
    bits = GREYS[:, :13] > 99
    assert np.array_equal(read(encoded(Image.fromarray(bits))), 255 * bits)


@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (11, 21)])
def test_an_interlaced_png_is_read(read, shape):
    a = GREYS[: shape[0], : shape[1]]
    assert np.array_equal(read(interlaced_png(a)), a)


def test_colour_becomes_luma_and_transparency_white(read):
    pixels = [[255, 0, 0, 255], [0, 255, 0, 255], [0, 0, 255, 255], [0, 0, 0, 0], [0, 0, 0, 51]]
    levels = read(encoded(Image.fromarray(np.array([pixels], "u1"))))
    assert levels.tolist() == [[76, 150, 29, 255, 204]]
    for image in Image.new("P", (1, 1)), Image.new("L", (1, 1)), Image.new("I;16", (1, 1)):
        assert read(encoded(image, transparency=0)).tolist() == [[255]]


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_is_turned_upright(read, mode, progressive):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # to be turned clockwise
    image = Image.fromarray(GREYS).convert(mode)
    data = encoded(image, "JPEG", quality=100, exif=exif, progressive=progressive)
    np.testing.assert_allclose(read(data + b"a camera's trailer"), np.rot90(GREYS, -1), atol=3)


def test_a_header_with_more_pixels_than_the_limit_is_refused(read):
    jpeg = encoded(Image.fromarray(GREYS), "JPEG")
    jpeg = jpeg.replace(struct.pack(">HH", 24, 40), struct.pack(">HH", 10000, 10000), 1)
    for data in jpeg, png(99999, 99999, GREYS):
        with pytest.raises(canopy.CanopyError, match=r"picture\.pgm: its header .* limit"):
            read(data)


ENCODERS = {
    "PNG": lambda a: encoded(Image.fromarray(a)),
    "interlaced PNG": interlaced_png,
    "JPEG": lambda a: encoded(Image.fromarray(a), "JPEG"),
    "progressive JPEG": lambda a: encoded(Image.fromarray(a), "JPEG", progressive=True),
}


@pytest.mark.parametrize("kind", ENCODERS)
@pytest.mark.parametrize("shape", [(9, 17), (400, 400)])  # Pillow reads 64 KiB at a time
def test_a_cut_picture_is_refused(read, kind, shape):
    whole = ENCODERS[kind](np.random.default_rng(3).integers(0, 256, shape, np.uint8))
    assert read(whole).shape == shape
    end = len(whole) - 4  # the last bytes hold no pixels
    for length in {*range(0, end, 1 if end < 1000 else 1999), *range(end - 20, end)}:
        with pytest.raises(canopy.CanopyError, match=r"picture\.pgm"):
            read(whole[:length])


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_a_damaged_picture_never_crashes(read, kind):
    whole = ENCODERS[kind](GREYS[:8, :12])
    for position, flip in enumerate(np.random.default_rng(2).integers(1, 256, len(whole))):
        with contextlib.suppress(canopy.CanopyError):
            levels = read(
                whole[:position] + bytes([whole[position] ^ flip]) + whole[position + 1 :]
            )
            assert kind == "JPEG" or np.array_equal(levels, GREYS[:8, :12])  # JPEG has no checksum


@pytest.mark.parametrize(("name", "magic"), [("out.pgm", b"P5"), ("OUT.PNG", b"\x89PNG")])
def test_levels_are_rounded_and_clipped_when_written(tmp_path, name, magic):
    assert images.write_image(tmp_path / name, np.array([[-3, -0.4, 7.6], [8.4, 255.4, 300]])) == 2
    assert (tmp_path / name).read_bytes().startswith(magic)
    with Image.open(tmp_path / name) as image:
        assert np.asarray(image).tolist() == [[0, 0, 8], [8, 255, 255]]
