from xml.etree import ElementTree

import numpy as np
import pytest

import canopy
from programs.gauge_files import open_gauge, write_gauge
from tests.programs.formats.gauge import encoders
from tests.programs.formats.gauge.fields import all_links, averages, random_links

FORMATS = ["nersc", "ildg"]


def write(path, links, format, **changes):
    arguments = {"lattice": links.shape[:4], "plaquette": 0.5, "link_trace": -1e-5} | changes
    write_gauge(path, links=links, format=format, **arguments)
    return path.read_bytes()


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("precision", [32, 64])
@pytest.mark.parametrize("lattice", [(1, 1, 1, 1), (3, 5, 7, 11)])
def test_round_trip(tmp_path, format, precision, lattice):
    links = random_links(lattice)
    plaquette, link_trace = averages(links)
    header = {"plaquette": plaquette, "link_trace": link_trace, "precision": precision}
    write(tmp_path / "field", links, format, **header)
    file = open_gauge(tmp_path / "field")
    assert (file.format, file.lattice, file.precision) == (format, lattice, precision)
    assert (file.plaquette, file.link_trace) == pytest.approx((plaquette, link_trace), abs=1e-15)
    assert np.array_equal(all_links(file), links.astype(f"c{precision // 4}"))
    file.check(*averages(all_links(file)))


@pytest.mark.parametrize("format", FORMATS)
def test_the_bytes_depend_on_the_values_alone(tmp_path, links, format):
    single = links.astype(np.complex64)
    first = write(tmp_path / "a", single, format)
    assert write(tmp_path / "b", np.asfortranarray(single.astype(">c16")), format) == first


def test_nersc_has_what_other_readers_need(tmp_path, links):
    header, _, data = write(tmp_path / "field", links, "nersc").partition(b"END_HEADER\n")
    first, *lines = header.decode("ascii").splitlines()
    entries = dict(line.split(" = ") for line in lines)
    assert first == "BEGIN_HEADER"
    assert data == encoders.stored(links, ">c16")
    assert int(entries["CHECKSUM"], 16) == sum(encoders.words(data, ">")) % 2**32
    assert (entries["DATATYPE"], entries["FLOATING_POINT"]) == ("4D_SU3_GAUGE_3x3", "IEEE64BIG")
    assert entries["SEQUENCE_NUMBER"].isdigit()


def test_ildg_has_what_other_readers_need(tmp_path):
    links = random_links((3, 5, 7, 11))
    written = write(tmp_path / "field", links, "ildg", precision=32)
    records = {name: content for name, _, content in encoders.lime_records(written)}
    data = records.pop("ildg-binary-data")
    assert data == encoders.stored(links, ">c8")
    assert records.pop("ildg-data-lfn").startswith(b"lfn://")
    xml = {
        name: {child.tag.rpartition("}")[2]: child.text for child in ElementTree.fromstring(text)}
        for name, text in records.items()
    }
    assert list(xml["ildg-format"].values()) == ["1.0", "su3gauge", "32", "3", "5", "7", "11"]
    field = xml["scidac-private-record-xml"]
    assert (field["precision"], field["typesize"], field["datacount"]) == ("F", "72", "4")
    sums = [int(xml["scidac-checksum"][tag], 16) for tag in ("suma", "sumb")]
    assert sums == encoders.scidac_sums(data, 3 * 5 * 7 * 11)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": "milc"}, "format should be"),
        ({"precision": 16}, "precision should be"),
        ({"lattice": (2, 4, 2)}, "four positive extents"),
        ({"lattice": (4, 2, 2, 6)}, r"shape \(4, 2, 2, 6, 4, 3, 3\)"),
        ({"plaquette": np.nan}, "must be finite"),
    ],
)
def test_refuses_wrong_arguments(tmp_path, links, changes, cause):
    with pytest.raises(canopy.CanopyError, match=f"Cannot write .*field: .*{cause}"):
        write(tmp_path / "field", links, **{"format": "nersc"} | changes)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("format", FORMATS)
def test_a_failure_halfway_keeps_the_old_file(tmp_path, format):
    links = random_links((3, 5, 7, 11))
    old = write(tmp_path / "field", links, format)
    links[-1, -1, -1, -1, 0] = np.nan
    with pytest.raises(canopy.CanopyError, match=r"x link at site \(2, 4, 6, 10\) holds NaN"):
        write(tmp_path / "field", links, format)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [old]


def test_names_a_missing_folder(tmp_path, links):
    with pytest.raises(canopy.CanopyError, match=r"Cannot write .*field: No such file"):
        write(tmp_path / "missing" / "field", links, "ildg")
