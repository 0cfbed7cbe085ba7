import io
import os
import tracemalloc

import numpy as np
import pytest
from numpy.lib import format as npy

import canopy
from programs.formats import npy_files

ARRAY = np.arange(24.0).reshape(4, 6)


def saved(array, version=None):
    file = io.BytesIO()
    npy.write_array(file, array, version)
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "a.npy").write_bytes(data)
        return np.array(npy_files.read(tmp_path / "a.npy"))

    return read


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("array", [ARRAY, ARRAY.T, ARRAY.astype(">c8"), ARRAY > 5, np.array(2)])
def test_what_numpy_saves_is_read(read, array, version):
    np.testing.assert_array_equal(read(saved(array, version)), array, strict=True)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (saved(ARRAY) * 2, "several arrays"),
        (saved(ARRAY).replace(b"(4, 6)", b"(2, 6)"), "96 bytes, but 192"),
        (saved(ARRAY).replace(b"<f8", b"<f4"), "96 bytes, but 192"),
        (saved(ARRAY).replace(b"(4, 6), ", b"(-4, -6)"), "damaged"),
        (saved(ARRAY).replace(b"6), }" + 9 * b" ", b"6000000000), }"), "cut short"),
        (saved(ARRAY, (2, 0))[:11] + b"\x7f" + saved(ARRAY, (2, 0))[12:], "damaged"),
    ],
    ids=range(6),
)
def test_a_lying_header_is_refused_and_allocates_nothing(read, data, cause):
    tracemalloc.start()
    try:
        with pytest.raises(canopy.CanopyError, match=rf"a\.npy.*{cause}"):
            read(data)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_a_damaged_header_is_refused_or_gives_the_same_bytes(read):
    """With no checksum, a change from <f8 to <i8 or >f8 cannot show."""
    whole, rng, refused = saved(ARRAY), np.random.default_rng(3), 0
    for _ in range(1000):
        damaged = bytearray(whole)
        damaged[rng.integers(80)] = rng.choice(list(b"01248-,()'<>fiO \0\xff"))
        try:
            array = read(damaged)
        except canopy.CanopyError:
            refused += 1
        else:
            assert (array.shape, array.tobytes()) == (ARRAY.shape, ARRAY.tobytes())
    assert 500 < refused < 1000


def test_a_pickle_is_never_loaded(read, tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "loaded"),)

    with pytest.raises(canopy.CanopyError, match="Python objects"):
        read(saved(np.array([Marker()])))
    assert not (tmp_path / "loaded").exists()


def test_a_pipe_is_refused_without_waiting_for_it(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(canopy.CanopyError, match="a pipe"):
        npy_files.read(tmp_path / "pipe")
