import numpy as np
import pytest

from tests.programs.formats.gauge.encoders import nersc, nersc_parts
from tests.programs.formats.gauge.fields import all_links, random_links

SAVED_FORMS = {
    "windows": lambda text: text.replace(b"\n", b"\r\n"),
    "old mac": lambda text: text.replace(b"\n", b"\r"),
    "byte-order mark": lambda text: b"\xef\xbb\xbf" + text,
    "tabs": lambda text: text.replace(b" = ", b"\t=\t"),
    "no spaces": lambda text: text.replace(b" = ", b"="),
    "lower case": bytes.lower,
    "upper case": bytes.upper,
    "blank lines": lambda text: b"\n" + text.replace(b"\n", b"\n\n"),
    "indented": lambda text: b"".join(b"  " + line for line in text.splitlines(keepends=True)),
    "trailing spaces": lambda text: text.replace(b"\n", b" \t\n"),
    "comment": lambda text: text.replace(b"\n", b"\n# DIMENSION_1 = 7\n", 1),
    "comments first": lambda text: 40 * b"# From the archive. DIMENSION_1 = 7\r\n\n" + text,
    "comment on a value": lambda text: text.replace(b"= 4\n", b"= 4  # sites\n"),
    "quotes": lambda text: text.replace(b"IEEE64BIG", b'"IEEE64BIG"'),
    "latin-1": lambda text: text.replace(b"\n", b"\nCREATOR = L\xfcscher a=b END_HEADER\n", 1),
    "hex prefix": lambda text: text.replace(b"CHECKSUM = ", b"CHECKSUM = 0x"),
    "repeated key": lambda text: text.replace(b"\n", b"\nDIMENSION_1 = 2\n", 1),
}


@pytest.mark.parametrize("dtype", [">c8", "<c8", ">c16", "<c16"])
@pytest.mark.parametrize("rows", [2, 3])
def test_reads_each_storage(opened, links, dtype, rows):
    file = opened(nersc(links, dtype, rows))
    assert file.precision == 4 * np.dtype(dtype).itemsize
    assert abs(all_links(file) - links).max() < 10 * np.finfo(dtype).eps


@pytest.mark.parametrize(
    ("dtype", "name"), [(">c8", "IEEE32"), ("<c8", "IEEE32"), ("<c16", "IEEE64"), (">c8", None)]
)
def test_finds_a_byte_order_that_is_not_stated(opened, links, dtype, name):
    file = opened(nersc(links, dtype, FLOATING_POINT=name))
    assert np.array_equal(all_links(file), links.astype(dtype))


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_an_edited_header_reads_like_the_clean_one(opened, links, form):
    def summary(file):
        return file.lattice, file.checksum, file.plaquette, file.link_trace

    header, data = nersc_parts(links)
    clean = summary(opened(header + data))
    file = opened(SAVED_FORMS[form](header) + data)
    assert summary(file) == clean
    assert np.array_equal(all_links(file), links)


@pytest.mark.parametrize(("before", "after"), [(b"", b""), (b"\n", b""), (b"", b"\n")])
def test_links_that_start_with_a_newline_byte_keep_it(opened, before, after):
    links = random_links((2, 2, 2, 2))
    links.reshape(-1).view(np.uint8)[0] = ord("\n")
    header, data = nersc_parts(links, "<c16")
    assert data.startswith(b"\n")
    assert np.array_equal(all_links(opened(header + before + data + after)), links)


def test_checksum_and_averages_are_optional(opened, links):
    file = opened(nersc(links, CHECKSUM=None, PLAQUETTE=None, LINK_TRACE=None))
    assert (file.checksum, file.plaquette, file.link_trace) == (None, None, None)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"CHECKSUM": "1234"}, "checksum fails. The file gives 00001234"),
        ({"CHECKSUM": "none"}, "CHECKSUM in its header should be a 32-bit hexadecimal"),
        ({"DATATYPE": "4D_SU2_GAUGE"}, "Only SU(3)"),
        ({"DATATYPE": None}, "no DATATYPE"),
        ({"DATATYPE": "4D_SU3_GAUGE"}, "extra bytes"),
        ({"DIMENSION_3": None}, "no DIMENSION_3"),
        ({"DIMENSION_3": 0}, "should be a positive integer, but is '0'"),
        ({"DIMENSION_3": "2.5"}, "should be a positive integer"),
        ({"DIMENSION_3": "9" * 5000}, "should be a positive integer"),
        ({"DIMENSION_3": 10**30}, "cut short, or its header is wrong"),
        ({"dimension_3": 4}, "DIMENSION_3 as both '2' and '4'"),
        ({"FLOATING_POINT": "TIDSP32"}, "FLOATING_POINT is 'TIDSP32'"),
        ({"FLOATING_POINT": "IEEE64LITTLE"}, "checksum fails"),
        ({"PLAQUETTE": "0,59"}, "PLAQUETTE in its header should be a number, but is '0,59'"),
        ({"PLAQUETTE": "nan"}, "should be a number"),
    ],
)
def test_refuses_a_wrong_header(refusal, links, changes, cause):
    assert cause in refusal(nersc(links, **changes))


def test_refuses_extra_bytes_that_are_not_blank(refusal, links):
    assert "extra bytes" in refusal(nersc(links) + b"\0")
