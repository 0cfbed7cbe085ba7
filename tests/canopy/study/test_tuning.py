import dataclasses
import itertools
import pickle

import numpy as np
import pytest

import canopy
from canopy import study
from canopy.study.tuning.search import BUDGET
from tests.canopy.study.conftest import smooth


async def halve(site, u):
    new = (await site.gather(u, site.grid.neighbors)).sum() / 8
    site.write(u, new)
    return new


def converging(job, *, lattice: tuple[int, ...] = (16, 8)):
    u = job.grid(lattice).field()
    u.assign(1.0)
    steps = 1
    while job.sweep(halve, u) > 1:
        steps += 1
    return {"steps": steps, "largest": float(u.to_numpy().max())}


def seconds_with(program, options, **keywords):
    job = canopy.Job(**keywords)
    program(job, **options)
    return job.report().emulated_seconds


def counting(program, jobs):
    def main(job):
        jobs.append(job)
        return program(job)

    return main


@pytest.mark.parametrize(
    ("keywords", "method"),
    [({}, "prediction"), ({"predict": False}, "real"), ({"engine": "actors"}, "real")],
)
def test_each_setting_gives_its_time(stencil, keywords, method):
    options = {"lattice": (12, 4), "steps": 1}
    found = study.tune(stencil, options, nodes=4, **keywords).to_dict()
    times = [entry["emulated_seconds"] for entry in found["best"]]
    assert found["method"] == method and len(times) < found["tried"] <= BUDGET
    assert times == sorted(set(times)) and times[0] <= found["start"]["emulated_seconds"]
    for entry in found["best"]:
        alone = seconds_with(stencil, options, **entry["settings"])
        assert entry["emulated_seconds"] == alone
        assert entry["speedup"] == seconds_with(stencil, options, nodes=4) / alone


def test_it_comes_near_the_best_of_a_full_product(stencil):
    options = {"lattice": (32, 32), "steps": 1}
    product = itertools.product(
        [(4, 4), (2, 8), (16, 1)], [1, 8, 64], [None, "distinct", "overlap", "modern"]
    )
    best = min(
        seconds_with(stencil, options, nodes=x, threads=y, coalescing=z, predict=True)
        for x, y, z in product
    )
    assert study.tune(stencil, options, nodes=16).to_dict()["best"][0]["emulated_seconds"] <= best


@pytest.mark.parametrize(
    ("nodes", "offset", "layout"), [(4, (1, 0), "1x4"), (7, (1, 0), "1x7"), (16, (0, 1), "16x1")]
)
def test_it_finds_the_layout_that_a_one_way_stencil_needs(nodes, offset, layout):
    async def along(site, u):
        site.write(u, await site.read(u, offset) + 1)

    def main(job):
        job.sweep(along, job.grid((16, 16)).field())

    best = study.tune(main, nodes=nodes).to_dict()["best"][0]
    assert (best["flags"], best["report"]["transfers"]) == (f"--nodes {layout}", 0)


def test_a_program_that_needs_values_runs_for_real_only_a_few_times():
    jobs = []
    found = study.tune(counting(converging, jobs), nodes=8).to_dict()
    real = [job for job in jobs if type(job.grid(1).field().to_numpy()) is np.ndarray]
    assert found["method"] == "replay" and found["tried"] > 12
    assert len(real) <= 1 + len(found["best"]) and real[-1] is jobs[-1]
    for entry in found["best"]:
        assert entry["result"] == converging(canopy.Job())
        assert entry["emulated_seconds"] == seconds_with(converging, {}, **entry["settings"])


def test_a_replay_follows_a_wavefront():
    def main(job):
        u = job.grid((16, 8)).field()
        u.assign(1.0)
        total = np.inf
        while total > 1:
            with job.wavefront():
                outcome = job.sweep(halve, u)
            total = outcome.value

    assert study.tune(main, nodes=4).to_dict()["method"] == "replay"


def test_a_replay_leaves_no_file_of_its_own(tmp_path):
    def main(job):
        u = job.grid(8).field()
        while job.sweep(halve, u) > 1:
            pass
        (tmp_path / "u").write_bytes(pickle.dumps(type(u.to_numpy()).__name__))

    study.tune(main, nodes=2, threads=512, merge_rounds=False)
    assert pickle.loads((tmp_path / "u").read_bytes()) == "ndarray"


def test_a_program_whose_steps_hang_on_the_layout_gets_its_true_times():
    def main(job):
        u = job.grid((16, 16)).field()
        u.assign(float(u.grid.nodes[0]) ** 3)
        while job.sweep(halve, u) > 100:
            pass

    for entry in study.tune(main, nodes=4).to_dict()["best"]:
        assert entry["emulated_seconds"] == seconds_with(main, {}, **entry["settings"])


def test_addresses_from_values_need_real_runs():
    async def follow(site, u, where):
        site.write(u, await site.read(u, at=await site.read(where)))

    def main(job):
        grid = job.grid(16)
        where = grid.field(dtype=int)
        where.assign(np.arange(16)[::-1])
        job.sweep(follow, grid.field(), where)

    found = study.tune(main, nodes=4).to_dict()
    assert (found["method"], found["failed"]) == ("real", [])


@pytest.mark.parametrize(
    ("given", "searched"),
    [
        ({"nodes": (2, 2)}, ["threads", "merge_rounds", "coalescing"]),
        ({"threads": 3}, ["nodes", "coalescing"]),
        ({"merge_rounds": True}, ["nodes", "coalescing"]),
        ({"merge_rounds": False, "coalescing": "distinct"}, ["nodes", "threads"]),
        ({"multithreading": False}, ["nodes"]),
        ({"nodes": 1}, []),
    ],
)
def test_what_is_given_is_not_searched(stencil, given, searched):
    jobs = []
    found = study.tune(counting(stencil, jobs), **{"nodes": 4} | given).to_dict()
    assert found["searched"] == searched and len(jobs) == found["tried"]
    seen = {
        "nodes": {job.grid((8, 8)).nodes for job in jobs},
        **{x: {getattr(job, x) for job in jobs} for x in ("threads", "merge_rounds", "coalescing")},
    }
    assert [name for name, values in seen.items() if len(values) > 1] == searched


def test_a_users_policy_is_kept(stencil):
    @dataclasses.dataclass
    class Pairs:  # which has no hash
        def __call__(self, blocks):
            return np.arange(len(blocks.batch)) // 2

    policy = Pairs()
    for entry in study.tune(stencil, nodes=4, coalescing=policy).to_dict()["best"]:
        alone = seconds_with(stencil, {}, coalescing=policy, **entry["settings"])
        assert entry["emulated_seconds"] == alone and "coalescing" not in entry["flags"]


def test_with_nothing_remote_the_start_is_best():
    async def grow(site, u):
        site.write(u, await site.read(u) * 2)

    ranking = study.tune(lambda job: job.sweep(grow, job.grid((8, 8)).field()), nodes=4)
    assert [entry["flags"] for entry in ranking.to_dict()["best"]] == ["--nodes 4"]
    assert "No task has a remote access" in str(pickle.loads(pickle.dumps(ranking)))


def test_settings_that_fail_are_skipped_and_counted():
    def main(job):
        u = job.grid((16, 16)).field()
        if job.threads < 16:
            raise ValueError("too few\nthreads")
        job.sweep(smooth, u)

    ranking = study.tune(main, nodes=4)
    failed = ranking.to_dict()["failed"]
    assert {x["cause"] for x in failed} == {"ValueError: too few"}
    assert all(entry["report"]["threads"] >= 16 for entry in ranking.to_dict()["best"])
    assert f"Skipped {len(failed)} settings" in str(ranking)
    with pytest.raises(ValueError, match="too few"):
        study.tune(main, nodes=4, threads=2)


def test_a_program_prints_only_once(stencil, capsys):
    study.tune(lambda job: print("working") or stencil(job), nodes=4)
    assert capsys.readouterr().out == "working\n"


def test_it_finds_the_hops_that_pay_only_with_many_threads():
    options = {"size": 4000}
    hopping = study.compare("index-gather", options, nodes=64, coalescing="hops=2", explain=False)
    best = study.tune("index-gather", options, nodes=64).to_dict()["best"][0]
    assert best["emulated_seconds"] <= hopping.on.report.emulated_seconds
