import bz2
import contextlib
import gzip
import tarfile
import tracemalloc

import numpy as np
import pytest
import scipy.io
from scipy import sparse

import canopy
from programs.formats import matrix_market, text_files

BANNER = "%%MatrixMarket matrix coordinate real symmetric\n"
CLEAN = BANNER + "3 3 4\n1 1 4\n2 1 -1.5e-1\n2 2 5\n3 3 6\n"
EXPECTED = [[4, -0.15, 0], [-0.15, 5, 0], [0, 0, 6]]


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "a.mtx"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return matrix_market.read(path)

    return read


@pytest.mark.parametrize("form", [np.asarray, sparse.coo_array])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
@pytest.mark.parametrize("unit", [1, 0.37, 0.3 + 0.7j])
def test_what_scipy_writes_is_read(tmp_path, form, symmetry, unit):
    a = np.random.default_rng(1).integers(-2, 3, (5, 5)) * unit
    a = {
        "general": a[:, :4],
        "symmetric": a + a.T,
        "skew-symmetric": a - a.T,
        "hermitian": a + a.conj().T,
    }[symmetry]
    scipy.io.mmwrite(tmp_path / "a.mtx", form(a), symmetry=symmetry)
    np.testing.assert_allclose(matrix_market.read(tmp_path / "a.mtx").toarray(), a, rtol=1e-15)


@pytest.mark.parametrize("form", [np.asarray, sparse.coo_array])
@pytest.mark.parametrize("dtype", "?bBhHiIlLfdgFDG")
def test_scipys_matrices_of_any_type_are_read(tmp_path, form, dtype):
    for rows in [[4, 1], [1, 100]], [[4, 0], [2, 100]]:
        a = np.array(rows, dtype)
        scipy.io.mmwrite(tmp_path / "a.mtx", form(a), comment="50%\n1.#INF")
        assert np.array_equal(matrix_market.read(tmp_path / "a.mtx").toarray(), a)


def test_unsigned_numbers_have_no_negatives(read):
    with pytest.raises(canopy.CanopyError, match='symmetry="general"'):
        read("%%MatrixMarket matrix array unsigned-integer skew-symmetric\n2 2\n4294967295\n")


def test_other_codes_files_are_read_as_scipy_reads_them(shared):
    paths = sorted((shared / "data/mtx").iterdir())
    assert paths
    for path in paths:
        assert (matrix_market.read(path) != scipy.io.mmread(path)).nnz == 0


FORMS = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "UTF-32": CLEAN.encode("utf-32"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "upper case": CLEAN.upper(),
    "tabs": CLEAN.replace(" ", "\t"),
    "blank lines": "\n" + CLEAN.replace("\n", " \n\n  "),
    "comments": ("% title\n" + CLEAN.replace("\n", "\n% Müller\n# 1 1 1\n")).encode("latin-1"),
    "comments after numbers": CLEAN.replace("4\n", "4 % four\n"),
    "no last line end": CLEAN.rstrip(),
    "one percent sign": CLEAN[1:],
    "Fortran": CLEAN.replace("e-1", "D-01").replace(" 5", " +.5d1"),
    "indices as floats": CLEAN.replace("2 1 ", "2.0e+00 1.0 "),
    "upper triangle": CLEAN.replace("2 1 ", "1 2 "),
    "duplicates": CLEAN.replace("3 3 4", "3 3 5").replace("2 2 5", "2 2 2\n2 2 3"),
    "gzip": gzip.compress(CLEAN.encode("utf-8-sig"), mtime=0),
    "bzip2": bz2.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_files_are_read_as_people_save_them(read, form):
    np.testing.assert_array_equal(read(FORMS[form]).toarray(), EXPECTED)


FAULTS = {
    "no numbers": "",
    "not a Matrix Market banner": CLEAN.removeprefix(BANNER),
    "'rael' in place of real": CLEAN.replace("real", "rael"),
    "array without values": CLEAN.replace("coordinate real", "array pattern"),
    "ends before": BANNER,
    "line 2, '3 3', should give": CLEAN.replace("3 3 4", "3 3"),
    "not square": CLEAN.replace("3 3 4", "3 4 4"),
    "from 1 to": CLEAN.replace("3 3 4", "0 0 0"),
    "gives 5 entries, but 4": CLEAN.replace("3 3 4", "3 3 5"),
    "line 6, '3 3 6', is one more": CLEAN.replace("3 3 4", "3 3 3"),
    "line 4.*count from 1": CLEAN.replace("2 1 ", "1 0 "),
    "line 4.*no place": CLEAN.replace("2 1 ", "4 1 "),
    "line 5.*no place": CLEAN.replace("2 2 ", "2 1.5 "),
    "line 5.*3 numbers, not 4": CLEAN.replace("2 2 5", "2 2 5 0"),
    "line 3.*4 numbers, not 3": CLEAN.replace("real", "complex"),
    "line 4.*with a point": CLEAN.replace("1.5", "1,5"),
    "line 5.*finite": CLEAN.replace("2 2 5", "2 2 nan"),
    r"both \(2, 1\) and \(1, 2\)": CLEAN.replace("3 3 6", "1 2 -0.15"),
    "add up": BANNER + "1 1 2\n1 1 1e308\n1 1 1e308\n",
    "not text": bytes(100),
    "zip": b"PK\3\4",
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named_with_its_file(read, cause):
    with pytest.raises(canopy.CanopyError, match=rf"a\.mtx.*{cause}"):
        read(FAULTS[cause])


def test_a_missing_file_and_an_archive_are_named(tmp_path):
    with pytest.raises(canopy.CanopyError, match="No such file"):
        matrix_market.read(tmp_path / "a.mtx")
    (tmp_path / "a.mtx").write_text(CLEAN)
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "a.mtx", "a/a.mtx")
    with pytest.raises(canopy.CanopyError, match="tar xf"):
        matrix_market.read(tmp_path / "a.tar.gz")


def test_lines_are_whole_and_counted_across_chunks(read, monkeypatch):
    monkeypatch.setattr(text_files, "CHUNK", 7)
    np.testing.assert_array_equal(read(FORMS["comments"]).toarray(), EXPECTED)
    with pytest.raises(canopy.CanopyError, match="line 6, '3 3 x'"):
        read(CLEAN.replace("3 3 6", "3 3 x"))


@pytest.mark.parametrize(
    "text",
    [
        BANNER + "2000000000 2000000000 900000000000\n1 1 1\n",
        BANNER + "2000000000 2000000000 1\n1 1 1\n",
        "%%MatrixMarket matrix array real symmetric\n2000000000 2000000000\n1\n",
    ],
)
def test_a_header_allocates_nothing(read, text):
    tracemalloc.start()
    with contextlib.suppress(canopy.CanopyError):
        read(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 << 20


@pytest.mark.parametrize("whole", [CLEAN.rstrip().encode(), FORMS["gzip"], FORMS["bzip2"]])
def test_a_cut_file_is_refused(read, whole):
    for length in range(len(whole)):
        with pytest.raises(canopy.CanopyError):
            read(whole[:length])


@pytest.mark.parametrize("form", ["CRLF", "gzip", "bzip2"])
def test_damage_never_crashes_and_a_checksum_never_lets_it_through(read, form):
    rng, whole = np.random.default_rng(2), FORMS[form]
    for _ in range(300):
        damaged = bytearray(whole.encode() if form == "CRLF" else whole)
        damaged[rng.integers(len(damaged))] = rng.integers(256)
        with contextlib.suppress(canopy.CanopyError):
            matrix = read(damaged)
            assert form == "CRLF" or (matrix.toarray() == EXPECTED).all()
