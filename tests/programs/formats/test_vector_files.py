import gzip
import io

import numpy as np
import pytest

import canopy
from programs.formats import vector_files


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def read(tmp_path, content):
    (tmp_path / "b").write_bytes(content)
    return vector_files.read(tmp_path / "b", 3)


@pytest.mark.parametrize(
    "content",
    [
        b"1.5\n0\n-2\n",
        b"\xef\xbb\xbf# b\r\n\r\n0.15D1\r\n0\r\n-2",
        b"1.5\t0 -2",
        b"1.5, 0, -2\n",
        b';;\n"1.5";"0";"-2";\n;;\n',
        b'"1.5",\r\n"0",\r\n-2,\r\n,\r\n',
        gzip.compress(b"1.5\n0\n-2\n", mtime=0),
        b"%%MatrixMarket matrix array real general\n3 1\n1.5\n0\n-2\n",
        b"%%MatrixMarket matrix coordinate real general\n1 3 2\n1 3 -2\n1 1 1.5\n",
        npy(np.array([1.5, 0, -2], ">f4")),
        npy([[1.5], [0], [-2]]),
    ],
    ids=range(11),
)
def test_a_vector_is_read_in_each_form(tmp_path, content):
    vector = read(tmp_path, content)
    assert (vector.tolist(), vector.dtype) == ([1.5, 0, -2], float)


def test_complex_numbers_are_read_as_numpy_saves_them(tmp_path):
    np.savetxt(tmp_path / "b", [1 + 2j, 3, -1j])
    assert vector_files.read(tmp_path / "b", 3).tolist() == [1 + 2j, 3, -1j]


FAULTS = {
    "2 × 1 numbers": b"1\n2\n",
    "3 × 2 numbers": b"1 1\n2 2\n3 3\n",
    "line 1.*with a point": b"1,5\n0\n2\n",
    "line 2": b"1\nx\n2\n",
    "line 4.*in brackets": b"1 # (m)\n\n0\n(2.5)\n",
    "no numbers": b",,\n",
    "NaN": npy([1, np.nan, 2]),
    "cut short": npy([1.0, 2, 3])[:-1],
    "2,000,000,000 × 1": b"%%MatrixMarket matrix coordinate real general\n2000000000 1 0\n",
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named(tmp_path, cause):
    with pytest.raises(canopy.CanopyError, match=cause):
        read(tmp_path, FAULTS[cause])
