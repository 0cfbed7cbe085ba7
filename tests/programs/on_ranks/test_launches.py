"""In one file, so that the launches run once however the files are shared among processes."""

import io
import zipfile

import numpy as np
import pytest

from programs.gauge_files import open_gauge, write_gauge
from tests.programs.formats.gauge.encoders import ENCODERS
from tests.programs.formats.gauge.fields import all_links
from tests.programs.on_ranks import files
from tests.programs.on_ranks.commands import PROGRAMS, RELAY
from tests.programs.test_cg import CHROMA

RUNS = [(name, ranks) for name, (_, *counts) in PROGRAMS.items() for ranks in counts]
SOLVERS = ["sparse-cg", "csr", "dealt", "metis", "multigrid"]
WITHOUT_SUMS = ["jacobi.png", "fft.npy", "transpose.npy", "index-gather.npy", "histogram.npy"]


@pytest.fixture(params=sorted(RELAY), ids="{} ranks".format)
def launch(request, launches):
    return launches[request.param]


def assert_joined(expected, pieces_by_rank):
    """The ranks hold each site once, with its right value."""
    holders = np.zeros(expected.shape, int)
    for pieces in pieces_by_rank:
        for where, values in pieces:
            np.testing.assert_array_equal(values, expected[where])
            holders[where] += 1
    assert (holders == 1).all()


def one_message(launch, name):
    (message,) = {own["refusals"][name] for own in launch.ranks}
    return message


def computed(printed):
    result = printed["out"].get("on", printed["out"])["result"]
    return {key: x for key, x in result.items() if not key.startswith(("emulated", "measured"))}


@pytest.mark.parametrize(("name", "ranks"), RUNS)
def test_a_program_gives_the_result_of_one_process_and_prints_once(launches, name, ranks):
    first, *others = (own[name] for own in launches[ranks].ranks)
    alone = computed(launches[1].ranks[0][name])
    assert computed(first).keys() == alone.keys()
    for key, value in computed(first).items():
        assert value == alone[key] or value == pytest.approx(alone[key], rel=1e-11, abs=1e-15), key
    assert all(other == {"out": None, "err": ""} for other in others)


def test_a_notice_comes_from_the_first_rank(launch):
    assert launch.ranks[0]["jacobi"]["err"].count("are clipped in jacobi.png") == 1


@pytest.mark.parametrize("ranks", [2, 3, 4])
@pytest.mark.parametrize("name", WITHOUT_SUMS)
def test_fields_without_sums_are_bit_identical(launches, name, ranks):
    assert (launches[ranks].folder / name).read_bytes() == (launches[1].folder / name).read_bytes()


def test_the_results_for_each_vertex_are_those_of_one_process(launches):
    folder, alone = launches[3].folder, launches[1].folder
    for name in ("bfs.txt", "parts.txt"):
        assert (folder / name).read_text() == (alone / name).read_text()
    found, expected = (np.load(x / "pagerank.npy")["rank"] for x in (folder, alone))
    np.testing.assert_allclose(found, expected, rtol=1e-13)


@pytest.mark.parametrize(("name", "ranks"), [x for x in RUNS if x[0] in SOLVERS])
def test_solutions_are_equal_to_rounding(launches, name, ranks):
    found, alone = (np.load(launches[n].folder / f"{name}.npy") for n in (ranks, 1))
    np.testing.assert_allclose(found, alone, atol=1e-13 * abs(alone).max(), rtol=0)


def test_a_chain_that_is_resumed_on_each_number_of_ranks_is_that_of_one_process(launches):
    last = launches[RELAY[-1]]
    relayed, alone = last.folder / "leg.nersc", launches[1].folder / "chain.nersc"
    np.testing.assert_array_equal(all_links(open_gauge(relayed)), all_links(open_gauge(alone)))
    expected = computed(launches[1].ranks[0]["chain"])
    assert computed(last.ranks[0]["leg"]) == pytest.approx(expected, rel=1e-9)
    assert (last.folder / "chain.svg").read_text().count("</svg>") == 1


def test_hybrid_monte_carlo_makes_the_chain_of_one_process(launches):
    found, alone = (all_links(open_gauge(launches[n].folder / "hmc.nersc")) for n in (3, 1))
    np.testing.assert_allclose(found, alone, atol=1e-12)
    assert computed(launches[3].ranks[0]["hmc"])["acceptance"] > 0


@pytest.mark.usefixtures("shared")
def test_the_pion_correlator_is_chromas(launches):
    assert computed(launches[2].ranks[0]["pion"])["pion"] == pytest.approx(CHROMA, rel=1e-5)


def test_collapsed_lines_come_from_whichever_ranks_held_their_links(launch):
    x, y, z, t = files.LINKS.shape[:4]
    lines = np.moveaxis(files.LINKS.reshape(x, y, z, t // 2, 2, 4, 3, 3), 3, 5)
    assert_joined(lines, (own["lines"] for own in launch.ranks))


@pytest.mark.parametrize("format", ENCODERS)
def test_each_rank_verifies_a_share_of_a_gauge_file_and_keeps_its_own_sites(launch, inputs, format):
    file, read = open_gauge(inputs / format), [own["read"][format] for own in launch.ranks]
    assert_joined(all_links(file), (own["links"] for own in read))
    sites = np.prod(file.lattice) // len(read)
    for own in read:
        assert (own["checksum"], own["tested sites"]) == (file.checksum, sites)
        assert own["summed bytes"] == (sites * 9 * file.precision if file.checksum else 0)


@pytest.mark.parametrize(("format", "bits"), files.WRITTEN)
def test_a_gauge_file_has_the_same_bytes_from_any_ranks(launch, tmp_path, format, bits):
    path, links = tmp_path / "alone", files.LINKS
    write_gauge(path, links.shape[:4], links, format=format, precision=bits, **files.AVERAGES)
    assert (launch.folder / f"{bits}.{format}").read_bytes() == path.read_bytes()


def test_an_array_is_written_in_shares_too(launch):
    assert (launch.folder / "array.ildg").read_bytes() == (launch.folder / "64.ildg").read_bytes()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        *((f"damaged {name}", "checksum fails") for name in ENCODERS if name != "openqcd"),
        ("not su3", "The z link at site (1, 0, 1, 5)"),
        ("spoilt field", "The t link at site (0, 0, 0, 5)"),
    ],
)
def test_a_fault_in_one_share_is_refused_by_all(launch, name, cause):
    assert cause in one_message(launch, name)


@pytest.mark.parametrize("ranks", [2, 3, 4])
@pytest.mark.parametrize(
    ("name", "cause"),
    [("missing", "No such file"), ("unlike", "different files"), ("no job", "Pass its job")],
)
def test_slips_that_only_ranks_can_make(launches, name, cause, ranks):
    assert all(cause in own["refusals"][name] for own in launches[ranks].ranks)
    assert not (launches[ranks].folder / "no job").exists()


@pytest.mark.parametrize("option", files.INPUTS)
def test_a_pipe_that_every_rank_would_read_is_refused_by_all(launches, option):
    message = one_message(launches[3], option)
    assert f"Every rank reads --{option}" in message and "is a pipe" in message


def test_no_draft_is_left(launch):
    assert not list(launch.folder.glob(".*"))


def test_a_field_is_saved_as_numpy_would(launch):
    np.save(expected := io.BytesIO(), files.VALUES)
    assert (launch.folder / "u.npy").read_bytes() == expected.getvalue()


def test_a_checkpoint_has_the_same_bytes_from_any_ranks(launch, launches):
    path = launch.folder / "state.npz"
    assert path.read_bytes() == (launches[1].folder / "state.npz").read_bytes()
    with zipfile.ZipFile(path) as archive, np.load(path) as arrays:
        assert archive.testzip() is None
        np.testing.assert_array_equal(arrays["u"], files.VALUES)


def test_a_checkpoint_loads_on_another_number_of_ranks(launch):
    loaded = [own["loaded"] for own in launch.ranks]
    assert_joined(files.VALUES, (own["u"] for own in loaded))
    assert_joined(files.SHORT, (own["flags"] for own in loaded))
    assert {own["epoch"] for own in loaded} == {4}


def test_a_damaged_checkpoint_is_refused_by_all_and_changes_nothing(launch):
    for own in launch.ranks:
        assert ["cut short, damaged" in message for message in own["damage"]] == [True] * 5
        assert set(own["after damage"]) == {(False, 0)}
