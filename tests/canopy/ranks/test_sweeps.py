import pickle

import numpy as np
import pytest

from tests.canopy.ranks import scenarios
from tests.launching import launch


@pytest.fixture(scope="module", params=[2, 3, 4], ids="{} ranks".format)
def found(request, tmp_path_factory):
    """Each rank's findings. A launch takes seconds, so one serves all the tests."""
    folder = tmp_path_factory.mktemp("ranks")
    width = {3: "32", 4: "16"}.get(request.param, "")  # ghosts fill vectors of any width
    done = launch(request.param, "-m", scenarios.__name__, folder, CANOPY_VECTOR_BYTES=width)
    assert done.returncode == 0, done.stderr
    return [pickle.loads((folder / f"{n}.pickle").read_bytes()) for n in range(request.param)]


@pytest.mark.parametrize("scenario", scenarios.SCENARIOS)
def test_every_rank_gets_the_emulators_values_and_schedules(found, scenario):
    for setting in scenarios.TRIED[len(found)]:
        emulated = scenarios.findings(scenario, setting, nodes=len(found))
        for own in found:
            np.testing.assert_equal(own[scenario.__name__, setting], emulated, setting)


@pytest.mark.parametrize("setting", scenarios.SETTINGS)
def test_each_transfer_is_one_real_message(found, setting):
    sent = [size for own in found for size in own["real_messages", setting]["sent"]]
    report = found[0]["real_messages", setting]["report"]
    assert len(sent) == report["transfers"] > 0
    assert sum(sent) == (report["bytes"] if "compiled" in setting else 0)
    is_alone = report["transfers"] == report["remote_reads"] + report["remote_writes"]
    assert is_alone == ("one by one" in setting)


def test_merged_rounds_send_each_peer_one_message_of_each_kind(found):
    for own in found:
        merged, plain = (own["real_messages", x]["sent"] for x in ("compiled, merged", "compiled"))
        assert len(merged) <= 4 * (len(found) - 1)  # two sweeps read; one writes, before and after
        assert len(merged) < len(plain)


def test_a_report_has_measured_time_beside_emulated_time(found):
    report = found[0]["real_messages", "compiled"]["report"]
    assert report["ranks"] == report["nodes"] == len(found)
    for task in report["tasks"].values():
        assert 0 < task["measured_seconds"] <= task["wall_seconds"]


def test_ordinary_arguments_may_differ_between_ranks(found):
    x = np.arange(12)
    owner = x * len(found) // 12
    for rank, own in enumerate(x["unlike_arguments"] for x in found):
        assert own["ranks"] == list(range(len(found)))
        assert own["total"] == [12, 12 + owner.sum(), 12]
        assert own["u"].tolist() == np.roll((1 + owner) * np.roll(x, -2), -1).tolist()
        assert own["a"].tolist() == (np.where(owner, -1, 1) * np.roll(x, -3)).tolist()
        ((where, values),) = own["held"]
        assert x[where].tolist() == x[owner == rank].tolist()
        assert values == own["a"][where].tolist()


def test_sweeps_that_would_take_turns_are_refused(found):
    for own in found:
        (refusal,) = own["overlapping_sweeps"]
        assert "one job.sweep_async after the other" in refusal


def test_a_fourier_transform_has_the_emulators_values_to_rounding_and_its_schedules(found):
    emulated = scenarios.transforms(nodes=len(found))
    for own in (x["transforms"] for x in found):
        assert (own["schedules"], own["seconds"]) == (emulated["schedules"], emulated["seconds"])
        for values, expected in zip(own["values"], emulated["values"], strict=True):
            tolerance = 10 * np.finfo(expected.dtype).eps * np.abs(expected).max()
            np.testing.assert_allclose(values, expected, 0, tolerance, strict=True)
    assert all("different fields" in x["transforms_of_unlike_fields"] for x in found)
