import json

import pytest

import canopy
from programs.gauge_files import open_gauge, write_gauge
from tests.programs.formats.gauge.encoders import lime_records
from tests.programs.formats.gauge.fields import all_links, averages

READABLE = {
    "chroma_gfix.cfg1": ("scidac", 32, "de931ab9 ca9d9e81"),
    "chroma_t_nersc.cfg": ("nersc", 32, "717938df"),
    "cps_glu_lat.400": ("nersc", 64, "f2ee7c36"),
    "latticeqcdjl_wilson_conf_00000100.ildg": ("ildg", 64, None),
    "milc_lat.sample.l4444": ("milc", 32, "02352c05 d137321d"),
    "milc_lat.sample.l4444.ildg": ("ildg", 32, "37affb9c 2fc07bbf"),
    "milc_lat.sample.l4448.foreign": ("ildg", 32, None),
    "openqcd_ym_run3n1": ("openqcd", 64, None),
    "simulateqcd_ildg.l8t4b3360": ("ildg", 64, "10d0ea1a a6a1b3b8"),
    "simulateqcd_nersc.l8t4b3360": ("nersc", 64, "b379560a"),
}
REFUSED = {
    "ddalphaamg_4x4x4x4b6.0000id3n1": r"plaquette 0\.59556.*DDalphaAMG",
    "latticeqcdjl_su2_conf_00000100.ildg": r"SU\(2\)",
    "milc_lat.sample.5p7": "checksum fails",
}


@pytest.fixture
def folder(shared):
    return shared / "data" / "gauge"


@pytest.mark.parametrize("name", READABLE)
def test_gives_the_known_averages(folder, name):
    known = json.loads((folder.parent / "expected.json").read_text())[f"gauge/{name}"]
    file = open_gauge(folder / name)
    assert (file.format, file.precision, file.checksum) == READABLE[name]
    assert list(file.lattice) == known["dims_xyzt"]
    plaquette, link_trace = averages(all_links(file))
    measured = {"plaquette": plaquette, "link_trace": link_trace}
    assert measured == pytest.approx(known["expected"], abs=1e-12)
    file.check(plaquette, link_trace)


@pytest.mark.parametrize("name", REFUSED)
def test_is_refused_with_its_cause(folder, name):
    with pytest.raises(canopy.CanopyError, match=f"{name}: .*{REFUSED[name]}"):
        file = open_gauge(folder / name)
        file.check(*averages(all_links(file)))


@pytest.mark.parametrize(
    ("source", "twin"),
    [
        ("milc_lat.sample.l4444", "milc_lat.sample.l4444.ildg"),
        ("simulateqcd_ildg.l8t4b3360", "simulateqcd_ildg.l8t4b3360"),
        ("simulateqcd_nersc.l8t4b3360", "simulateqcd_nersc.l8t4b3360"),
    ],
)
def test_writing_gives_the_checksum_that_the_other_code_wrote(folder, tmp_path, source, twin):
    theirs = open_gauge(folder / twin)
    convert(folder / source, tmp_path / "ours", theirs.format)
    assert open_gauge(tmp_path / "ours").checksum == theirs.checksum


def test_ildg_records_are_laid_out_like_milcs(folder, tmp_path):
    theirs = folder / "milc_lat.sample.l4444.ildg"
    convert(theirs, tmp_path / "ours", "ildg")
    ours = lime_records((tmp_path / "ours").read_bytes())
    assert [r[:2] for r in ours] == [r[:2] for r in lime_records(theirs.read_bytes())]


def convert(source, target, format):
    file = open_gauge(source)
    links = all_links(file)
    plaquette, link_trace = averages(links)
    header = {"plaquette": plaquette, "link_trace": link_trace, "precision": file.precision}
    write_gauge(target, file.lattice, links, format=format, **header)
