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
        b"% 50% done\n#N/A cells: none\n1.5 % of 3%\n0# none\n-2\t%3\n",
        b'"1.5","0","-2" # "a,b",\n',
        gzip.compress(b"1.5\n0\n-2\n", mtime=0),
        b"%%MatrixMarket matrix array real general\n3 1\n1.5\n0\n-2\n",
        b"%%MatrixMarket matrix coordinate real general\n1 3 2\n1 3 -2\n1 1 1.5\n",
        npy(np.array([1.5, 0, -2], ">f4")),
        npy([[1.5], [0], [-2]]),
    ],
    ids=range(13),
)
def test_a_vector_is_read_in_each_form(tmp_path, content):
    vector = read(tmp_path, content)
    assert (vector.tolist(), vector.dtype) == ([1.5, 0, -2], float)


def test_complex_numbers_are_read_as_numpy_saves_them(tmp_path):
    np.savetxt(tmp_path / "b", [1 + 2j, 3, -1j])
    assert vector_files.read(tmp_path / "b", 3).tolist() == [1 + 2j, 3, -1j]


@pytest.mark.parametrize(
    "number",
    [
        *("50%", "50.%", "5e1%", "50 %", "50\xa0%", '"50%"', '"50 %";', "50% off", "2j%", "50‰"),
        *("1.#INF", "-1.#IND00", "1.#QNAN", "5#3", "#N/A", "1\x1a5", '1"5', "1\x005", "1_5", "1'5"),
        *("50 % # half", "1.#inf"),
        *("1 500", "1.5-3", "5-", "1/2", "1:30", "0x10", "$5", "5k", "10²", "1.5.2", "1d", "1e999"),
    ],
)
@pytest.mark.parametrize(
    "layout",
    [
        "1\n2\n{}\n",
        "{}\r\n1\r\n2",
        "1,2,{}",
        "%%MatrixMarket matrix coordinate real general\n3 1 1\n1 1 {}\n",
    ],
)
def test_nothing_is_taken_for_another_number(tmp_path, layout, number):
    with pytest.raises(canopy.CanopyError):
        read(tmp_path, layout.format(number).encode())


FAULTS = {
    "line 2, '50%'.* as 0.5": b"1\n50%\n2\n",
    "line 2, '#DIV/0!'": b"1\n#DIV/0!\n2\n3\n",
    "line 1.*N/A": b"#N/A,1,2\n",
    "'1,5;2'.*with a point": b"1,5;2\n",
    "1,5 , 2.*with a point": b'"1,5","2"\n',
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
