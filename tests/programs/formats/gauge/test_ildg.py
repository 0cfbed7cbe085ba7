import numpy as np
import pytest

from tests.programs.formats.gauge.encoders import (
    ildg,
    ildg_records,
    lime,
    scidac,
    scidac_records,
    xml,
)
from tests.programs.formats.gauge.fields import all_links


@pytest.mark.parametrize("encode", [ildg, scidac])
@pytest.mark.parametrize("dtype", [">c8", ">c16"])
def test_reads_both_precisions(opened, links, encode, dtype):
    assert np.array_equal(all_links(opened(encode(links, dtype))), links.astype(dtype))


def test_rebuilds_the_third_row(opened, links):
    assert abs(all_links(opened(ildg(links, rows=2))) - links).max() < 1e-14


def test_finds_a_precision_that_is_not_stated(opened, links):
    assert opened(ildg(links, ">c8", precision=None)).precision == 32


def test_reads_malformed_xml_among_foreign_records(opened, links):
    (name, text), data, _ = ildg_records(links)
    text = b"\n " + text.replace(b"<ildgFormat>", b'<ildgFormat a="b>').replace(b"<lx>", b"<lx>\n")
    file = opened(lime([("foreign", b"\xff" * 5), (name, text), data]))
    assert (file.lattice, file.checksum) == (links.shape[:4], None)


@pytest.mark.parametrize(("root", "stated"), [("usqcdInfo", (0.5, -0.25)), ("other", (None, None))])
def test_takes_averages_from_usqcd_notes_only(opened, links, root, stated):
    notes = ("scidac-record-xml", xml(root, plaq="5.000000e-01", linktr="-0.25"))
    file = opened(lime([notes, *ildg_records(links)]))
    assert (file.plaquette, file.link_trace) == stated


@pytest.mark.parametrize(
    ("encode", "changes", "cause"),
    [
        (ildg, {"field": "su2gauge"}, "'su2gauge'. Only SU(3)"),
        (ildg, {"precision": 16}, "precision is '16'"),
        (ildg, {"precision": 32}, "another kind of field, or its header is wrong"),
        (ildg, {"lt": 10**12}, "another kind of field, or its header is wrong"),
        (ildg, {"lt": None}, "no <lt>"),
        (ildg, {"lx": -2}, "<lx> in its header should be a positive integer"),
        (scidac, {"colors": 2}, "'2' colours. Only SU(3)"),
        (scidac, {"dims": "2 4 12"}, "3 dimensions"),
    ],
)
def test_refuses_a_wrong_header(refusal, links, encode, changes, cause):
    assert cause in refusal(encode(links, **changes))


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ([("scidac-binary-data", bytes(8))], "holds 2 fields"),
        ([("scidac-sitelist", bytes(8))], "one part of a SciDAC file"),
        ([("scidac-private-file-xml", xml("f", dims="4 2 2 6"))], "2x4x2x6, but its SciDAC header"),
        ([("scidac-checksum", xml("c", suma="1", sumb="2"))], "checksum fails"),
        ([("scidac-checksum", xml("c", suma="1"))], "no checksum <sumb>"),
        ([("note", b"")] * 2000, "LIME records"),
    ],
)
def test_refuses_records_that_do_not_fit(refusal, links, extra, cause):
    assert cause in refusal(lime(extra + ildg_records(links)))


def test_a_cut_between_records_is_not_taken_for_a_missing_checksum(opened, refusal, links):
    unsummed = lime(scidac_records(links)[:-1])
    assert opened(unsummed).checksum is None
    assert "cut short" in refusal(scidac(links)[: len(unsummed)])


def test_refuses_bytes_after_the_last_record(refusal, links):
    assert "LIME record should start at byte" in refusal(ildg(links) + bytes(200))
