import bz2
import gzip
import lzma
import os
import tracemalloc

import numpy as np
import pytest

import canopy
from programs.formats.gauge import sites, storage
from programs.gauge_files import open_gauge, write_gauge
from tests.programs.formats.gauge import encoders
from tests.programs.formats.gauge.encoders import ENCODERS
from tests.programs.formats.gauge.fields import all_links, averages


@pytest.mark.parametrize("format", ENCODERS)
def test_tells_the_format_by_content(opened, links, format):
    file = opened(ENCODERS[format](links))
    assert (file.format, file.lattice) == (format, links.shape[:4])
    read = all_links(file)
    assert read.dtype == np.complex128
    assert np.array_equal(read, links.astype(f"c{file.precision // 4}"))


@pytest.mark.parametrize("format", ENCODERS)
def test_slabs_and_windows_may_end_anywhere(opened, links, format, monkeypatch):
    monkeypatch.setattr(sites, "SLAB_SITES", 7)
    monkeypatch.setattr(storage, "WINDOW_LINKS", 13)
    assert np.allclose(all_links(opened(ENCODERS[format](links))), links, atol=1e-7, rtol=0)


@pytest.mark.parametrize("encode", [encoders.nersc, encoders.openqcd])
@pytest.mark.parametrize("shape", [(), (0,), (5, 40)])
def test_reads_any_sites_in_any_order(opened, links, encode, shape):
    rng = np.random.default_rng(0)
    where = tuple(rng.integers(extent, size=shape, dtype=np.uint8) for extent in links.shape[:4])
    assert np.array_equal(opened(encode(links)).links(*where), links[where])


def test_coordinates_broadcast(opened, links):
    file = opened(encoders.nersc(links))
    assert np.array_equal(file.links(*np.indices(file.lattice, sparse=True)), links)


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ((2, 0, 0, 0), "x must hold integers from 0 to 1"),
        ((0, 0, 0, -1), "t must hold integers from 0 to 5"),
        ((0, 0.5, 0, 0), "y must hold integers"),
        (([0, 1], [0, 1, 2], 0, 0), "need one shape"),
    ],
)
def test_refuses_sites_off_the_lattice(opened, links, where, cause):
    with pytest.raises(canopy.CanopyError, match=cause):
        opened(encoders.nersc(links)).links(*where)


def test_notices_a_file_that_changed_after_it_was_verified(tmp_path, links):
    path = tmp_path / "field"
    path.write_bytes(encoders.nersc(links))
    file = open_gauge(path)
    os.truncate(path, 1000)
    with pytest.raises(canopy.CanopyError, match="changed since it was opened"):
        all_links(file)


def test_survives_a_change_of_directory(tmp_path, links, monkeypatch):
    (tmp_path / "field").write_bytes(encoders.nersc(links))
    monkeypatch.chdir(tmp_path)
    file = open_gauge("field")
    monkeypatch.chdir("/")
    assert np.array_equal(all_links(file), links)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "No such file"),
        (os.mkdir, "a directory"),
        (os.mkfifo, "a pipe"),
        (lambda path: path.touch(), "empty"),
    ],
)
def test_refuses_what_is_no_file(tmp_path, make, cause):
    make(tmp_path / "field")
    with pytest.raises(canopy.CanopyError, match=f"field: .*{cause}"):
        open_gauge(tmp_path / "field")


@pytest.mark.parametrize(("packer", "name"), [(gzip, "gzip"), (bz2, "bzip2"), (lzma, "xz")])
def test_names_the_compression(refusal, links, packer, name):
    assert f"compressed with {name}" in refusal(packer.compress(encoders.nersc(links)))


@pytest.mark.parametrize("data", [b"<!DOCTYPE html><title>Not Found</title>", bytes(1000)])
def test_refuses_other_formats(refusal, data):
    assert "not a NERSC, ILDG, SciDAC, MILC or openQCD file" in refusal(data)


@pytest.mark.parametrize("format", ENCODERS)
@pytest.mark.parametrize("factor", [np.nan, np.inf, 0, 1.01, -1])
def test_names_the_link_that_is_not_su3(refusal, links, format, factor):
    spoilt = links.copy()
    with np.errstate(invalid="ignore"):
        spoilt[1, 2, 0, 3, 1] *= factor
        data = ENCODERS[format](spoilt)
    if format == "openqcd":
        data = encoders.openqcd_header(links.shape[:4], 0.5) + data[24:]
    if format == "nersc":
        data = encoders.replaced(data, rb"(PLAQUETTE|LINK_TRACE) = .*\n", b"")
    assert "not SU(3). The y link at site (1, 2, 0, 3)" in refusal(data)


@pytest.mark.parametrize(
    ("stated", "measured", "agree"),
    [
        ("0.59368", 0.593678, True),
        ("0.59367", 0.593678, True),
        ("5.9368e-01", 0.593678, True),
        ("0.59368", 0.59372, False),
        ("0.5936780000", 0.5936785, True),
        ("0.5936780000", 0.593683, False),
        ("1", 1.0, True),
        ("1", 0.59, False),
        ("0.59368", np.nan, False),
    ],
)
def test_check_allows_for_the_stated_digits(opened, links, stated, measured, agree):
    file = opened(encoders.nersc(links, PLAQUETTE=stated, LINK_TRACE=None))
    assert (file.plaquette, file.link_trace) == (float(stated), None)
    if agree:
        file.check(measured, 0.123)
    else:
        with pytest.raises(canopy.CanopyError, match="header gives the plaquette"):
            file.check(measured, 0.123)


def test_check_allows_for_the_stored_precision(opened, links):
    plaquette, link_trace = averages(links)
    opened(encoders.nersc(links, ">c8")).check(plaquette, link_trace + 5e-6)
    with pytest.raises(canopy.CanopyError, match="header gives the link trace"):
        opened(encoders.nersc(links, ">c16")).check(plaquette, link_trace + 5e-6)


@pytest.mark.parametrize("format", ["nersc", "ildg"])
def test_no_step_holds_the_whole_field(tmp_path, format):
    lattice = (16, 16, 16, 16)
    unit = np.broadcast_to(np.eye(3, dtype=complex), (*lattice, 4, 3, 3))
    tracemalloc.start()
    try:
        write_gauge(tmp_path / "field", lattice, unit, format=format, plaquette=1, link_trace=1)
        open_gauge(tmp_path / "field").links(*np.indices((1, 1, 16, 16)))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < unit.nbytes / 5
