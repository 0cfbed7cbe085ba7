"""Edge files and PGM pictures."""

import contextlib
import json

import numpy as np
import pytest

import canopy
from programs.formats import images

EDGES = np.array([[-297, 0, 368], [12, -1, 255]])
DAT = "3 2\n-297 0 368\n12 -1 255\n"
PGM = "P2\n# by EPCC\n 3 2\n 255\n -297 0 368 12\n -1 255\n"
GREYS = np.array([[10, 32, 35], [0, 13, 255]])  # the first three are LF, space and # in ASCII
P5 = b"P5\n3 2\n255\n" + GREYS.astype("u1").tobytes()

SAVED_AS = {
    "clean": str.encode,
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-le"),
    "two byte-order marks": lambda text: ("\ufeff" + text).encode("utf-8-sig"),
    "DOS": lambda text: text.replace("\n", "\r\n").encode() + b"\x1a",
    "old Mac": lambda text: text.replace("\n", "\r").encode(),
    "tabs and blank lines": lambda text: text.replace(" ", "\t").replace("\n", "\n\n").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
    "lower case": lambda text: text.lower().encode(),
    "comments": lambda text: ("\n" + text).replace("\n", " # café 7\n").encode("latin-1"),
    "commas": lambda text: text.replace(" ", ",").encode(),
    "typeset minus": lambda text: text.replace("-", "−").encode(),
    "reals": lambda text: text.replace("368", "+3.68e2").replace("3 2", "3.0 2.0").encode(),
}


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "file").write_bytes(data.encode() if isinstance(data, str) else data)
        return tmp_path / "file"

    return save


@pytest.mark.parametrize("text", [DAT, PGM], ids=["dat", "pgm"])
@pytest.mark.parametrize("form", SAVED_AS)
def test_edges_read_alike_however_they_were_saved(saved, text, form):
    assert images.read_edges(saved(SAVED_AS[form](text))).tolist() == EDGES.tolist()


@pytest.mark.parametrize(
    "data",
    [
        P5,
        P5 + b"\n",
        P5 + P5,
        b"P5\r\n# 9 9\r\n3\t2\r\n255\r\n" + GREYS.astype("u1").tobytes(),
        b"P5 3 2 65535 " + (257 * GREYS).astype(">u2").tobytes(),
        b"P5 3 2 1020 " + (4 * GREYS).astype(">u2").tobytes(),
        "P2 3 2 255 " + " ".join(map(str, GREYS.flat)),
        "P2 3 2 65535 " + " ".join(map(str, (257 * GREYS).flat)),
    ],
)
def test_a_pgm_of_any_depth_gives_the_same_grey_levels(saved, data):
    assert images.read_image(saved(data)).tolist() == GREYS.tolist()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "empty"),
        ("3", "before the header's height"),
        ("P2 3 2", "before the header's maximum"),
        ("3.5 2 1", "width should be a whole number"),
        ("0 0", "no pixels"),
        ("2 1\n7\n1.#INF\n", "line 3 has '1.#INF'"),
        ("2 1\n7\n50%\n", "line 3 has '50%'"),
        ("-1 -1 5", "no pixels"),
        (DAT[:-5], "6 values, but 5 .* cut short"),
        (DAT + "7", "6 values, but 7"),
        ("999999999 999999999 1 2 3", "header is wrong"),
        (DAT.replace("12", "l2"), "line 3 has 'l2'"),
        (DAT.replace("12", "1_2"), "line 3 has '1_2'"),
        (PGM.replace("368", "nan"), "line 5 has 'nan'"),
        (PGM.replace("368", "1e200"), "line 5 has '1e200'"),
        (b"\x1f\x8b\x08\0\0\0", "binary data"),
        (b"\x89PNG\r\n\x1a\n", "Give it as --image"),
    ],
)
def test_a_bad_edge_file_is_refused_with_its_name_and_the_cause(saved, data, cause):
    with pytest.raises(canopy.CanopyError, match=f"Cannot read .*file: .*{cause}"):
        images.read_edges(saved(data))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (PGM, "-297 to 368.* --edges"),
        (DAT, "not a PGM"),
        ("P2 1 1 0 0", "maximum is 0"),
        (P5.replace(b"3 2", b"2 2"), "4 bytes, but 6"),
        (P5.replace(b"3 2", b"999999999 999999999"), "header is wrong"),
        (P5.replace(b"255", b"100"), "not within 0 to 100"),
        (P5.replace(b"3 2", b"3 x"), "header is cut short or damaged"),
    ],
)
def test_a_bad_pgm_is_refused_with_its_name_and_the_cause(saved, data, cause):
    with pytest.raises(canopy.CanopyError, match=f"Cannot read .*file: .*{cause}"):
        images.read_image(saved(data))


def test_a_binary_pgm_cut_anywhere_is_refused(saved):
    for length in range(len(P5)):
        with pytest.raises(canopy.CanopyError):
            images.read_image(saved(P5[:length]))


def test_a_damaged_binary_header_is_refused_or_leaves_the_pixels_in_place(saved):
    """With no checksum, a changed maximum only scales the levels."""
    for position in range(len(P5) - GREYS.size):
        for byte in b"0129 #\r\n-P\0\xff":
            for skip in 0, 1:
                with contextlib.suppress(canopy.CanopyError):
                    damaged = P5[:position] + bytes([byte]) + P5[position + skip :]
                    levels = images.read_image(saved(damaged))
                    np.testing.assert_allclose(levels * 255 / levels.max(), GREYS)


def test_what_is_not_a_file_is_refused(tmp_path):
    for path, cause in (tmp_path, "directory"), (tmp_path / "none", "No such file"):
        with pytest.raises(canopy.CanopyError, match=cause):
            images.read_edges(path)


@pytest.mark.parametrize("name", ["pgm/hopper_8bit.pgm", "pgm/hopper_16bit_plain.pgm"])
def test_pillows_pictures_give_their_known_sums(shared, name):
    expected = json.loads((shared / "data/expected.json").read_text())[name]["expected"]
    levels = images.read_image(shared / "data" / name)
    assert levels.sum() * (expected["max"] // 255) == expected["sum"]
