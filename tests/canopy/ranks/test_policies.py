import pickle

import numpy as np
import pytest

from tests.canopy.policy_cases import Case
from tests.canopy.ranks import policies
from tests.launching import launch

TRIED = [(ranks, name) for ranks, names in policies.TRIED.items() for name in names]


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    """Each rank's findings, by their count. Three and five ranks leave gaps in a virtual mesh."""
    found = {}
    for ranks in policies.SEEDS:
        folder = tmp_path_factory.mktemp("ranks")
        done = launch(ranks, "-m", policies.__name__, folder)
        assert done.returncode == 0, done.stderr
        found[ranks] = [pickle.loads((folder / f"{n}.pickle").read_bytes()) for n in range(ranks)]
    return found


@pytest.fixture
def found(launched):
    return launched[3]


@pytest.mark.parametrize("ranks", policies.SEEDS)
def test_random_programs_have_the_oracles_counts_and_the_defaults_values(launched, ranks):
    found = launched[ranks]
    for (seed, way), (default, values, counts) in (x for y in found for x in y["cases"].items()):
        case = Case(seed, len(found))
        merged = case.run(case.job(merge_rounds=True))[1] if way == "merged" else None
        assert counts == (merged or case.expected()), seed
        assert values == default, seed


@pytest.mark.parametrize(("ranks", "name"), TRIED)
def test_the_real_messages_are_the_reports_transfers(launched, ranks, name):
    found = launched[ranks]
    runs = [own["traffic", name, "compiled"] for own in found]
    emulated = policies.traffic(policies.COALESCINGS[name], "compiled", len(found))
    assert runs[0]["counts"] == emulated["counts"]
    assert sum(len(x["sent"]) for x in runs) == emulated["counts"]["transfers"]
    planned = [size for x in runs for size in x["sent"][: x["planned"][0]]]
    assert (sum(planned), len(planned)) == emulated["planned"][1:]
    if "buffer_bytes" in name:
        assert max(planned) <= int(name.rpartition("=")[2])


@pytest.mark.parametrize(("ranks", "name"), TRIED)
def test_no_setting_changes_a_bit(launched, ranks, name, engine):
    for own in launched[ranks]:
        run = own["traffic", name, engine]
        np.testing.assert_equal(run["values"], own["traffic", None, engine]["values"])
        assert run["counts"] == own["traffic", name, "compiled"]["counts"]


def test_results_serve_as_the_values_would(found):
    for plain, offloaded in (own["offloads"] for own in found):
        assert offloaded == plain
        assert "at site" in plain[-1]


def test_random_results_have_the_bits_of_the_readers_own(found):
    for differing, smaller in (own["random offloads"] for own in found):
        assert not differing
        assert smaller >= 2


def test_changes_whose_order_shows_keep_it(found, engine):
    expected = policies.order_of_changes(engine, len(found), None)
    assert expected[:2] == [1, 14]
    assert "both write" in expected[2]
    assert all(own["order", engine] == expected for own in found)


def test_failures_empty_ranks_and_collectives_go_with_the_settings(found, engine):
    expected = policies.usual_scenarios("modern,hops=2", engine, 3)
    for own in found:
        np.testing.assert_equal(own["usual", engine], expected)


def test_a_policy_that_fails_on_some_ranks_raises_on_all(found, engine):
    assert all("loses" in own["refusal", engine] for own in found)


def test_one_rank_can_record_the_lines_of_all(found):
    assert found[0]["lines"] == policies.lines(len(found))
    assert len(found[0]["lines"]) == 1
