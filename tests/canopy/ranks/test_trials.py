"""Long messages, shared files, the job's draws and unlike arguments, on three ranks."""

import itertools
import pickle

import numpy as np
import pytest

import canopy
from tests.canopy.ranks import scenarios, trials
from tests.canopy.ranks.trials import PAGE
from tests.launching import launch


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A launch takes seconds, so one serves all the tests."""
    folder = tmp_path_factory.mktemp("trials")
    (folder / "out").mkdir()
    (folder / "out/old").write_text("old")
    done = launch(3, "-m", trials.__name__, cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder


def findings(folder, trial):
    return [pickle.loads((folder / f"{rank}.pickle").read_bytes())[trial] for rank in range(3)]


def test_unequal_numbers_of_messages_arrive_whole_and_an_error_of_mpis_is_raised(folder):
    assert findings(folder, "in_windows") == [(True, True)] * 3


def test_long_messages_go_in_pieces_and_change_no_value_or_count(folder):
    found = findings(folder, "long_messages")
    texts = [[bytes([rank]) * size for rank in (1, 2, 3)] for size in trials.SIZES]
    for own in found:
        assert own["longest"] == trials.PIECE
        assert own["gathered"] == own["dealt"] == texts
    for scenario, setting in trials.RUNS:
        emulated = scenarios.findings(scenario, setting, nodes=3)
        np.testing.assert_equal([own[scenario.__name__, setting] for own in found], [emulated] * 3)


def test_every_rank_draws_what_one_process_draws(folder):
    job = canopy.Job(seed=5)
    alone = [job.random(), job.normal((2, 3))]
    for own in findings(folder, "draws"):
        np.testing.assert_equal(own["values"], alone)
        assert "job.random() with different shapes" in own["unlike"]


def test_equal_arguments_get_no_notice(folder):
    assert [own["alike"] for own in findings(folder, "notices")] == [""] * 3


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("number", "job.sweep(take), the argument value differs between ranks 0 and 1"),
        ("late", "value differs between ranks 0 and 2"),
        *((case, "value differs") for case in ("element", "nested", "record")),
        *((case, "value differs") for case in ("repeated", "repeated element")),
        *((case, "angle differs") for case in ("keyword", "repeated keyword", "partial")),
        ("untraced", "job.sweep(dawdle), the argument value differs"),
    ],
)
def test_unlike_arguments_get_one_notice(folder, case, words):
    first, *others = (own[case] for own in findings(folder, "notices"))
    assert first.count("canopy:") == first.count(words) == first.count("job.random()") == 1
    assert others == ["", ""]


def test_no_two_ranks_write_into_one_page(folder):
    pages = [own["pages"] for own in findings(folder, "shared_files")]
    size = (folder / "out/rows.npy").stat().st_size
    assert all(pages) and sorted(itertools.chain(*pages)) == list(range(-(-size // PAGE)))
    np.testing.assert_array_equal(np.load(folder / "out/rows.npy"), trials.ROWS)


def test_a_shared_file_takes_all_that_a_file_takes(folder):
    expected = bytearray(5 * PAGE + 1)
    expected[:11] = b"same header"
    for rank, middle in enumerate([b"x" * 15, b"\7" * 10 + b"after", b"x" * 15]):
        start = rank * PAGE + 4090
        expected[start : start + 40] = b"x" * 10 + bytes(5) + middle + b"x" * 10
    assert (folder / "out/user").read_bytes() == expected


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("lost", "what was written does not read back"),
        ("full", "No space left"),
        *((fault, "File too large") for fault in ("log too large", "file too large", "ignored")),
        ("clash", "rank 1 and another write different values to byte 5"),
    ],
)
def test_a_fault_on_one_rank_is_one_error_and_leaves_the_old_file(folder, fault, cause):
    (error,) = {own[fault] for own in findings(folder, "shared_files")}
    assert error.startswith(f"Cannot write out/old: {cause}")
    assert (folder / "out/old").read_text() == "old"
    assert {x.name for x in (folder / "out").iterdir()} == {"old", "rows.npy", "user", "large"}


def test_a_rank_holds_far_less_than_its_part_of_a_file(folder):
    assert (folder / "out/large").read_bytes() == b"x" * 12_000_000
    assert max(own["peak"] for own in findings(folder, "shared_files")) < 1_500_000


def test_ranks_with_unlike_caches_stay_in_step(folder):
    moved = [np.roll(np.arange(12.0), -step) for step in (1, 5, -3, 1)]
    for own in findings(folder, "unlike_caches"):
        np.testing.assert_equal(own, [(1, moved), (1, moved), (0, moved)])


def test_code_is_loaded_before_a_sweeps_measured_time_begins(folder):
    for in_all, while_measured in findings(folder, "loading"):
        assert in_all > while_measured == 0


def test_the_actors_clock_starts_after_all_ranks_have_loaded_their_code(folder):
    assert findings(folder, "one_rank_loads") == [(1, 0)] * 3


def test_the_wait_for_a_rank_that_compiles_is_no_measured_time(folder):
    assert findings(folder, "one_rank_tunes") == [(2, 0)] * 3  # it has two more candidates


def test_ranks_that_read_different_fields_stay_in_step_on_a_machine_with_caches(folder):
    assert findings(folder, "unlike_fields_in_caches") == [[3] * 4 + [9] * 8] * 3


def test_ranks_stay_in_step_and_all_take_the_long_way_if_one_must(folder):
    u, sums = np.zeros(12, int), []
    for among in range(1, 10):
        u = np.roll(u, -1) + 60 // (among + np.arange(12))
        sums.append(u.sum())
    for own in findings(folder, "repeats"):
        for *values, long_ways, unlike in own.values():
            np.testing.assert_equal(values, [sums, u])
            assert long_ways == [1, 3, 5]
            assert "different tasks, fields" in unlike


def test_computed_addresses_take_the_short_cut_until_they_change_on_any_rank(folder):
    before, after = np.arange(12)[::-1], np.r_[0, np.arange(11)[::-1]]
    expected = [10 * before] * 3 + [10 * after] * 3
    for values, long_ways in findings(folder, "repeated_lookups"):
        np.testing.assert_equal(values, expected)
        assert long_ways == [0, 3]


def test_all_ranks_restore_what_they_wrote_in_place_when_one_fails(folder):
    u = np.arange(36).reshape(12, 3)
    u[::2] += 3 * u[1::2].sum(axis=1, keepdims=True)
    np.testing.assert_equal(findings(folder, "backed_up"), [[u, u]] * 3)


def test_ranks_exchange_with_numba_switched_off(tmp_path):
    script = (
        "import canopy\n"
        "async def ahead(site, u): return await site.read(u, (1,))\n"
        "job = canopy.Job(engine='compiled'); u = job.grid(8).field(); u.assign(lambda x: x)\n"
        "assert job.sweep(ahead, u) == 28 and job.report().transfers == 2"
    )
    (tmp_path / "ring.py").write_text(script)
    done = launch(2, "ring.py", cwd=tmp_path, NUMBA_DISABLE_JIT="1")
    assert done.returncode == 0, done.stderr
