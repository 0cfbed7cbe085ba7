import numpy as np
import pytest

import canopy
from canopy.backends.cpu import tactics, tuning
from canopy.backends.cpu.code import Code
from canopy.backends.cpu.tactics import Tactics
from canopy.backends.cpu.tuning import Tuner
from programs.qcd import links, updates
from tests.canopy.backends.forcing import under
from tests.canopy.common import noise


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def play(tuner, seconds, load=lambda run: 1):
    """The choices, until it has settled."""
    choices = []
    while not tuner.is_settled:
        choices.append(tuner.choice)
        tuner.note(seconds[tuner.choice] * load(len(choices)))
    return choices


def test_trials_wait_until_they_can_be_repaid_and_the_winner_is_kept():
    seconds = {"a": 0.125, "b": 0.0625, "c": 0.25}
    choices = play(tuner := Tuner("work", "abc", cost=1), seconds)
    assert choices.index("b") * seconds["a"] >= 2 * tuning.PATIENCE
    later = Tuner("work", "abc", cost=1)
    assert tuner.choice == later.choice == "b" and later.is_settled
    assert not Tuner("other work", "abc", 1).is_settled and not Tuner("work", "ab", 1).is_settled


def test_the_rule_stands_against_a_near_tie_and_a_load_that_comes_and_goes():
    tuner = Tuner("work", "ab", cost=0)
    play(tuner, {"a": 1.0, "b": 0.99}, load=lambda run: 5 if run in (2, 8) else 1)
    assert tuner.choice == "a"


def test_a_hopeless_candidate_drops_out_and_close_ones_get_more_turns():
    choices = play(tuner := Tuner("work", "abc", cost=0), {"a": 1.0, "b": 2.0, "c": 0.93})
    assert tuner.choice == "c"
    assert choices.count("a") == choices.count("c") > 2 * choices.count("b")


@pytest.mark.parametrize(("processor", "is_close"), [("znver3", True), ("sapphirerapids", False)])
def test_the_first_choice_suits_the_processor(processor, is_close, monkeypatch):
    monkeypatch.setattr(tactics.native, "processor", lambda: processor)
    alone, together = tactics.candidates(1 << 30, 4096), tactics.tactics_together(1 << 30, 4096, 3)
    assert alone[0].is_close == together[0].is_close == is_close


def test_stores_pass_the_caches_by_at_first_only_where_the_next_sweep_would_miss_them():
    near, far = (tactics.candidates(nbytes, 256, may_stream=True) for nbytes in (12 << 20, 1 << 27))
    assert far[0].streams and not near[0].streams and set(near) == set(far)
    assert tactics.for_listed_tables(far)[0].level == 1


def test_a_candidate_is_judged_on_both_ways_round_and_not_on_what_its_rival_left():
    tuner, last, run = Tuner("work", "ab", cost=0), "a", 0
    while not tuner.is_settled:
        choice, run = tuner.choice, run + 1
        after_rival = 3 if (last, choice) == ("a", "b") else 1
        backwards = 1 if run % 2 else 2
        tuner.note({"a": 1.0, "b": 0.8}[choice] * after_rival * backwards)
        last = choice
    assert tuner.choice == "b"


@pytest.fixture
def tried(monkeypatch):
    """The tactics that have been used, by tuners that change them at every run."""
    monkeypatch.setattr(tuning, "PATIENCE", 0)
    monkeypatch.setattr(tuning, "RUNS_IN_A_TURN", 1)
    tried, variant = set(), Code.variant
    monkeypatch.setattr(Code, "variant", lambda self, x: tried.add(x) or variant(self, x))
    return tried


async def smooth(site, out, u):
    new = (await site.gather(u, site.grid.neighbors)).sum(axis=0) * 0.3
    site.write(out, new)
    return np.vdot(new, new).real


@pytest.mark.parametrize("is_fused", [False, True])
@pytest.mark.parametrize(("shape", "dtype"), [((64, 64), "complex128"), ((45, 67), "float32")])
def test_every_candidate_gives_the_same_bits(shape, dtype, is_fused, tried, monkeypatch):
    for limit in "NEAR_BYTES", "FAR_BYTES", "_THICK_BYTES":
        monkeypatch.setattr(tactics, limit, 0)
    monkeypatch.setattr("canopy.job.wavefront.FEWEST_BYTES", 1)
    job = canopy.Job(engine="compiled")
    grid = job.grid(shape)
    u, out = grid.from_numpy(noise((*shape, 3), dtype)), grid.field(3, dtype)
    seen = set()
    for _ in range(12):
        out.assign(0)
        if is_fused:
            with job.wavefront():
                outcomes = [job.sweep(smooth, out, u, over=x) for x in (grid, grid)]
        total = outcomes[1].value if is_fused else job.sweep(smooth, out, u)
        seen.add((total, out.to_numpy().tobytes()))
    assert len(seen) == 1
    assert len(tried) > 2 and any(x.streams for x in tried) and any(x.is_close for x in tried)
    assert any(x.is_fed for x in tried) == is_fused


@pytest.mark.parametrize("precision", ["double", "single"])
def test_writing_bulky_operations_out_changes_no_bit(precision):
    results = set()
    for inlines in (False, True):
        job = canopy.Job(engine="compiled")
        u = links.hot(job, (4,) * 4, precision)
        with under(Tactics(inlines=inlines)):
            job.sweep(updates.heat_bath, u, 0, 6.0, over=u.grid.even)
        results.add(u.to_numpy().tobytes())
    assert len(results) == 1


def test_a_long_run_tries_writing_bulky_operations_out(tried):
    job = canopy.Job(engine="compiled")
    u = links.hot(job, (4,) * 4, "double")
    for _ in range(4):
        job.sweep(updates.heat_bath, u, 0, 6.0, over=u.grid.even)
    assert any(x.inlines for x in tried)


async def fetch(site, out, first, second, index):
    i, j = await site.read(index)
    site.write(out, [await site.read(first, at=i), await site.read(second, at=j)])


@pytest.mark.parametrize("dtype", ["float64", "float32", "int16", "bool"])
@pytest.mark.parametrize(
    ("second", "band", "bits"), [(200_000, 9000, 16), (200_000, 110_000, 32), (9, 9000, 32)]
)
def test_every_way_through_listed_tables_reads_what_numpy_does(
    second, band, bits, dtype, tried, monkeypatch
):
    """A short second field has no slot near the first's for its idle lanes to load."""
    monkeypatch.setattr("canopy.backends.cpu.listing._SCATTERED", 0)
    job, rng, size = canopy.Job(engine="compiled"), np.random.default_rng(0), 3001
    index = 100_000 + rng.integers(-band, band, (size, 2))
    index[rng.random(index.shape) < 0.3] = -1
    tables = [rng.integers(0, 9, n).astype(dtype) for n in (200_000, second)]
    expected = [
        np.where((at >= 0) & (at < len(x)), x.take(at, mode="clip"), 0)
        for x, at in zip(tables, index.T, strict=True)
    ]
    fields = [job.grid(len(x), "open").from_numpy(x) for x in tables]
    grid = job.grid(size)
    out, index = grid.field(2, dtype), grid.from_numpy(index)
    for _ in range(12):
        out.assign(True)
        job.sweep(fetch, out, *fields, index, over=grid)
        assert np.array_equal(out.to_numpy().T, expected)
    assert {(x.listed_bits, x.gathers) for x in tried} >= {(bits, False), (bits, True)}
