import pickle

import numpy as np
import pytest

from tests.canopy.common import noise
from tests.canopy.ranks import owned_scenarios
from tests.launching import launch

ARRAY = noise((*owned_scenarios.SHAPE, 2), "float32")


@pytest.fixture(scope="module", params=[2, 3], ids="{} ranks".format)
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    done = launch(request.param, "-m", owned_scenarios.__name__, folder)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="module")
def found(folder):
    return [pickle.loads(path.read_bytes()) for path in sorted(folder.glob("*.pickle"))]


@pytest.mark.parametrize("case", owned_scenarios.CASES, ids=", ".join)
@pytest.mark.parametrize("scenario", owned_scenarios.SCENARIOS)
def test_every_rank_gets_the_emulators_values_and_schedules(found, scenario, case):
    emulated = owned_scenarios.findings(scenario, *case, nodes=len(found))
    for own in found:
        np.testing.assert_equal(own[scenario.__name__, *case], emulated)


@pytest.mark.parametrize("style", ["cyclic", "patches"])
def test_files_are_those_of_one_node(folder, style, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    owned_scenarios.files("block", nodes=1)
    for suffix in ("npz", "npy", "ildg"):
        expected = (tmp_path / f"block.{suffix}").read_bytes()
        assert (folder / f"{style}.{suffix}").read_bytes() == expected


@pytest.mark.parametrize("style", ["cyclic", "patches"])
def test_a_checkpoint_loads_on_other_owners(found, style):
    for own in found:
        np.testing.assert_equal(own[style]["loaded"], [ARRAY, ARRAY])
        assert all(own[style]["changed"])  # also on a rank that holds none of the field


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("style", ["cyclic", "patches"])
def test_each_site_is_in_one_piece_of_its_owner(found, style, order):
    seen = np.zeros((len(found), *owned_scenarios.SHAPE), int)
    for rank, own in enumerate(found):
        for where, values in own[style]["pieces"][order]:
            np.testing.assert_array_equal(values, ARRAY[where], strict=True)
            seen[rank][where] += 1
    assert (seen.sum(axis=0) == 1).all()
    if style == "cyclic":
        assert seen.argmax(axis=0).ravel().tolist() == [n % len(found) for n in range(seen[0].size)]


def test_all_ranks_refuse_owners_that_differ_or_are_bad_on_one(found):
    for unlike, bad in (own["refusals"] for own in found):
        assert "The ranks give job.grid() different owners." in unlike
        assert "gives site (0,) to node -1" in bad
