"""The fit, on times with known answers, and the command on real ranks. No time is asserted."""

import json

import pytest

import canopy
from canopy import study
from canopy.base import launcher
from canopy.base.hardware import allreduce_seconds
from canopy.cli import main
from canopy.study.calibration import (
    description,
    fitting,
    host,
    launching,
    probes,
    routes,
    survey,
    timing,
)
from canopy.study.calibration.pingpong_fit import Piece
from canopy.study.calibration.routes import BETWEEN, WITHIN
from machine import Machine
from programs import jacobi
from tests.launching import launch

SETS, ROOM = [1 << 19, 1 << 20, 1 << 21, 1 << 22], 1 << 30
SURVEY = survey.Survey(
    [0, 0], {WITHIN: [Piece(8, 1024, 1e-6, 2e9, 1024), Piece(2048, 8192, 3e-6, 8e9)]}
)
TRUTH = {
    "node.sweep_overhead": 7e-5,
    **dict(zip(map(probes.tier_key, SETS), (90e9, 50e9, 48e9, 10e9), strict=True)),
    **{
        probes.cold_key(size, overhead): seconds
        for overhead, times in zip(
            probes.COLD, [(3e-6, 5e-5, 9e-5), (1e-5, 3e-5, 8e-5)], strict=True
        )
        for size, seconds in zip(SETS[1:], times, strict=True)
    },
    "node.flop_rate": 20e9,
    "node.single_flop_rate": 35e9,
    "buffers": 3,
    "node.operations.division": 1e-9,
    "node.operations.function": 2e-9,
    "node.operations.library": 3e-8,
    "node.operations.integer": 1e-10,
    "node.operations.draw": 3e-9,
    "node.operations.neighbor": 2e-10,
    "node.operations.wide_neighbor": 6e-10,
    "node.operations.gather": 4e-9,
    "exchange": 4e-6,
    "transfers.overhead": 3e-6,
    "transfers.block_overhead": 2e-9,
    "node.address_overhead": 7e-9,
    "node.pack_rate": 2e9,
    "transfers.sum_overhead": 2e-5,
}


@pytest.fixture(scope="module")
def samples():
    """The probes on two emulated nodes, with the times that they have on a known machine."""
    job, uncoalesced = probes.jobs(nodes=2, predict=True)
    chosen = [*probes.on_the_node(job, 1, SETS), *probes.on_the_network(job, uncoalesced)]
    truth, found = description.trial(TRUTH, SETS, ROOM, SURVEY), map(timing.sampled, chosen)
    return {
        probe.name: x._replace(seconds=x.emulated(truth))
        for probe, x in zip(chosen, found, strict=True)
    }


def final(values, samples):
    notes = {key: sample.note for key, sample in samples.items()}
    return description.final("host", "", values, notes, SETS, ROOM, SURVEY)


def test_the_fit_recovers_a_known_machine(samples):
    assert fitting.fit(samples, SETS, ROOM, SURVEY) == pytest.approx(TRUTH, rel=0.01, abs=0)


def test_times_below_their_baselines_still_give_a_machine(samples):
    noisy = {
        key: x._replace(seconds=1e-5 if x.note and x.baseline else 1e-4)
        for key, x in samples.items()
    }
    spec = final(fitting.fit(noisy, SETS, ROOM, SURVEY), samples).spec
    assert spec.node.sweep_overhead == pytest.approx(1e-4, rel=0.01)
    assert spec.transfers.overhead == spec.node.operations.draw == 0


def test_sets_of_one_speed_make_one_tier(samples):
    spec = final(TRUTH, samples).spec
    node = spec.node
    assert [spec.tier_for(x, 2)[0] for x in SETS] == ["cache1", "cache2", "cache2", "main"]
    assert dict(node.memory)["cache2"].bandwidth == pytest.approx(48.98e9)
    assert [x.exchange_overhead for _, x in node.memory] == pytest.approx([4e-6, 24e-6, 84e-6])
    assert dict(node.memory)["main"].capacity == ROOM


def test_a_global_sum_pays_nothing_of_what_a_sweep_adds_to_an_exchange(samples):
    quick, slow = (final(TRUTH | {"exchange": x}, samples) for x in (0.0, 1e-3))
    assert allreduce_seconds(slow, (64,), 8) == allreduce_seconds(quick, (64,), 8) < 1e-4
    exchange = samples[probes.EXCHANGE]
    assert exchange.emulated(slow) - exchange.emulated(quick) == pytest.approx(1e-3)


def test_all_probes_get_the_mean_share_of_delays_and_one_stall_counts_little():
    steady, delayed = [[1.0, 10.0]] * 4, [1.0, 20.0]
    assert timing.means(steady).tolist() == [1, 10]
    assert timing.means([*steady, delayed]) == pytest.approx([1.1, 11])
    assert timing.means([*steady, [1.0, 1e6]]) == pytest.approx([1.2, 12])


def test_a_disturbed_set_makes_no_tier():
    assert description.tiers({1: 8.0, 2: 1.0, 4: 8.0, 8: 2.0}) == [([1], 8), ([2, 4], 8), ([8], 2)]


def test_without_ranks_the_network_is_assumed_and_it_says_so(samples, monkeypatch, capsys):
    alone = {key: x for key, x in TRUTH.items() if key.startswith(("node", "buffers"))}
    monkeypatch.setattr(host, "_measured", lambda *_: final(alone, samples))
    monkeypatch.setenv(launcher.SWITCH, "0")
    origins = {x.key: x.origin for x in study.calibrate().parameters()}
    assert (origins["node.flop_rate"], origins["host.interface.latency"]) == ("measured", "assumed")
    assert "CANOPY_MPI is 0. The network's figures are assumed" in capsys.readouterr().err


def test_a_launcher_that_fails_is_quoted(tmp_path, monkeypatch):
    broken = tmp_path / "mpiexec"
    broken.write_text("#!/bin/sh\necho ---- >&2; echo Not enough slots. >&2; exit 1\n")
    broken.chmod(0o755)
    monkeypatch.setattr(launching.shutil, "which", lambda *_, **__: str(broken))
    monkeypatch.setattr(launching, "host_cores", lambda: 2)
    assert launching.on_two_ranks(None, 1.0) == "mpiexec failed (Not enough slots)"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--out missing/host.toml", "Cannot write missing/host.toml"),
        ("--workers 0", "workers"),
        ("--seconds 0", "seconds must be a positive number"),
        ("heatbath --lattice 3x4x4x4", "even"),
        ("--seconds 1 heatbath --lattice 3x4x4x4", "even"),
        ("heatbath --save host.toml", "--save and --out name one file"),
        ("heatbath --from some.out", "no option --from"),
    ],
)
def test_bad_options_are_refused_before_the_work(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(launching, "on_two_ranks")
    assert main(["calibrate", *words.split()]) == 2
    assert message in capsys.readouterr().err


def test_two_ranks_write_one_file_that_serves_any_number_of_nodes(tmp_path):
    words = "jacobi", "--size", 16, "--iterations", 2, "--seconds", 0.01, "--json"
    done = launch(2, "-m", "canopy", "calibrate", *words, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "canopy: Wrote host.toml.\n")
    assert [x.name for x in tmp_path.iterdir()] == ["host.toml"]
    machine = Machine.load(tmp_path / "host.toml")
    assert json.loads(done.stdout) == study.machines(machine).to_dict()
    assert "2 ranks" in machine.description
    assert all(x.note for x in machine.parameters())
    measured = {x.key for x in machine.parameters() if x.origin == "measured"}
    measured |= {x.key for x in machine.parameters() if x.note.startswith("no limit showed")}
    assert measured > {key for key in TRUTH if "memory" not in key} - {"buffers", "exchange"}
    assert "No network was measured" in machine.description
    origins = {x.key: x.origin for x in machine.parameters()}
    assert origins["host.inner.bandwidth"] == "fitted"
    assert origins["host.interface.bandwidth"] == "assumed"

    jacobi.main(job := canopy.Job(machine=machine, nodes=4), size=(40,), iterations=1)
    assert any("rests on node.timed." in x for x in job.report().notes)

    job = canopy.Job(machine=machine, nodes=1000, predict=True)
    probe = next(probes.on_the_node(job, 1, SETS))
    job.sweep(probe.task, *probe.args)  # from main memory
    job.reset_report()
    job.sweep(probe.task, *probe.args)
    assert job.report().time.communication == pytest.approx(machine.spec.node.sweep_overhead)


@pytest.mark.parametrize(
    ("hosts", "within", "between", "places"),
    [
        ([0, 0], (0, 1), None, [0, 1]),
        ([0, 1, 2], None, (0, 1), [0, 1, 2]),
        ([0, 1, 2, 0, 1, 2], (0, 3), (0, 1), [0, 2, 4, 1, 3, 5]),
        ([0, 1, 1], (1, 2), (0, 1), None),
    ],
)
def test_the_pairs_and_places_follow_the_launch(hosts, within, between, places):
    assert list(map(survey.pairs(hosts).get, (WITHIN, BETWEEN))) == [within, between]
    placement = survey.Survey(hosts, {}).placement
    assert (placement and placement.positions.tolist()) == places


def test_a_message_takes_its_time_in_the_ping_pong_and_its_overheads(samples):
    machine, added = final(TRUTH, samples), 3e-6 + 2 * 2e-9
    expected = [added + 1e-6 + 512 / 2e9, added + 3e-6 + 2**20 / 8e9]
    assert routes.emulated(machine, WITHIN, [512, 2**20]) == pytest.approx(expected, rel=1e-3)


def test_ranks_on_two_hosts_measure_both_routes():
    script = (
        "from canopy.ranks.joining import world; from canopy.study.calibration import survey\n"
        "found = survey.surveyed(world(), 0)\n"
        "if world().rank == 2: print(found.hosts, *sorted(x.name for x in found.pieces))"
    )
    done = launch(3, "-c", script, MPIR_CVAR_NUM_CLIQUES="2")  # MPICH then acts as on two hosts
    assert (done.returncode, done.stdout) == (0, "[0, 1, 0] between within\n"), done.stderr
