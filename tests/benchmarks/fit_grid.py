"""Fit `daint`, `lumi` and `tesseract` to their micro-benchmarks and their runs on one host.

    python -m tests.benchmarks.fit_grid

It prints each value that a preset takes from ../shared/data/measured. It reads no time of the
hopping term on more than one host.
"""

import json
import sys
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.optimize import least_squares, nnls

import canopy
from canopy.job.job import runner_of
from machine.simulator import simulation
from machine.simulator.mix import ways_to_run
from programs.papers import grid

MEASURED = Path(__file__).parents[3] / "shared" / "data" / "measured"
GRIDS_FLOPS = 1344
SMOOTHING = 0.1  # the weight of a speed's distance from 1, beside the errors of the times


def runs_of(name):
    return json.loads((MEASURED / name).read_text())["runs"]


def memory(tier, bytes_a_second):
    return {
        f"node.memory.{tier}.bandwidth": 4 / 3 * bytes_a_second,
        "node.pack_rate": bytes_a_second / 3,
    }


def line(sizes, times):
    """The time at no size, which is not negative, and the bandwidth."""
    (start, byte_time), _ = nnls(np.column_stack([1 / times, sizes / times]), np.ones(len(times)))
    return start, 1 / byte_time


def sendrecv(runs, wanted):
    """The `line` of the exchanges that are all within hosts, or all between them."""
    rows = [
        (x["bytes"], 1e-6 * x["time_usec"])
        for run in runs
        for x in run["sendrecv"]
        if (x["shared_mem"], x["partial_shared_mem"]) == (wanted == "within", False)
    ]
    sizes = sorted({size for size, _ in rows})
    times = np.array([np.median([t for x, t in rows if x == size]) for size in sizes])
    return line(np.array(sizes), times)


def on_gpus(name, file):
    runs = runs_of(file)
    first, ranks = runs[0], runs[0]["ranks"]
    (overhead, inner), (start, outer) = sendrecv(runs, "within"), sendrecv(runs, "between")
    values = memory("hbm", first["axpy_GiBps_per_node"][-1]["rate"] * 2**30 / ranks) | {
        "transfers.overhead": overhead,
        "host.inner.bandwidth": inner,
        "host.interface.bandwidth": outer * ranks / 4,
        "host.interface.latency": max(0, start - overhead) / 2,
    }
    rates = {
        (x["L"], slices, "best"): x[key] / ranks
        for x in first["Gflops_per_node_best"]
        for key, slices in (("wilson", 1), ("dwf", 12))
    }
    for side, slices, _ in list(rates) if "Gflops_per_node_by_mode" in first else ():
        modes = first["Gflops_per_node_by_mode"][f"Ls={slices},L={side}"]
        if max(modes["overlapped"]) < max(modes["sequential"]):  # else it is the best
            rates[side, slices, "overlapped"] = max(modes["overlapped"]) / ranks
    return values | node(name, values, tuple(first["mpi"]), rates, "hbm")


def message_times(runs, sizes):
    """By run and size. The benchmark times a barrier with each exchange, which is taken off.

    The barrier is what the exchange of the smallest size gains with each doubling of the ranks.
    """
    messages = np.array([2 * np.count_nonzero(np.array(run["mpi"]) > 1) for run in runs])
    levels = np.log2([np.prod(run["mpi"]) for run in runs])
    rates = 1e6 * np.array([[x["rate"] for x in run["halo_MBps_one_way"]] for run in runs])
    exchanges = messages[:, None] * sizes / rates
    (_, level), _ = nnls(np.column_stack([messages, levels])[1:], exchanges[1:, 0])
    return (exchanges - level * levels[:, None]) / messages[:, None]


def on_cpus(name, file):
    first, *others = runs_of(file)
    others = [run for run in others if run["nodes"] > 1]
    values = memory("dram", 1e9 * float(first["raw_memory_table"][-1].split()[-1]))
    sizes = np.array([x["bytes"] for x in first["halo_MBps_one_way"]])
    each = message_times([first, *others], sizes)
    between, within = each[1:].mean(axis=0), each[0]
    # Between hosts the smallest size alone is sent eagerly, so no line joins it to the next.
    eager = dict(canopy.Machine.load(name).spec.transfers.protocol)["eager"]
    values["transfers.protocol.eager.bandwidth"] = sizes[0] / (between[0] - eager.latency)
    for table, times, smallest in ("transfers", between, 1), ("host", within, 0):
        pieces = [slice(n, n + 2) for n in range(smallest, 4)] + [slice(4, None)]
        for number, piece in enumerate(pieces, 1):
            latency, bandwidth = line(sizes[piece], times[piece])
            values[f"{table}.protocol.large{number}.latency"] = latency
            values[f"{table}.protocol.large{number}.bandwidth"] = bandwidth
    rates = {
        (x["L"], slices, "best"): x[key] / 1e3
        for x in first["Mflops_per_grid_node"]
        for key, slices in (("wilson", 1), ("dwf4", 16))
    }
    return values | node(name, values, tuple(first["mpi"]), rates, "dram")


def recorded(machine, run):
    with grid.job_for(machine, run) as job:
        witness = runner_of(job).ledger.observer = mock.Mock()
        grid.hop_once(job, run)
    return witness.note.call_args.args[1:3]


def node(name, known, layout, rates, tier):
    """The node's own values, from the Gflop/s of a rank at each side, fifth extent and mode."""
    preset = canopy.Machine.load(name).with_settings(known)
    sweeps = {x[:2]: recorded(preset, grid.Run(name, layout, *x[:2], 0, 1)) for x in rates}
    measured = [GRIDS_FLOPS * slices * side**4 / 2e9 / x for (side, slices, _), x in rates.items()]
    free_speeds = len(preset.spec.node.by_volume.bytes) - 1
    tells_overlap = any(mode == "overlapped" for *_, mode in rates)

    def values(logs, buffers):
        rate, overhead, slowdown, *speeds = np.exp(logs).tolist()
        return {
            "node.flop_rate": rate / 2,
            "node.single_flop_rate": rate,
            "node.operations.integer": 2 / rate,
            "node.sweep_overhead": overhead,
            "node.by_volume.speed": [*speeds, 1.0],
            f"node.memory.{tier}.buffers": buffers,
        } | ({"node.overlap_slowdown": 1 + slowdown} if tells_overlap else {})

    def seconds(machine, side, slices, mode):
        schedule, bill = sweeps[side, slices]
        ways = ways_to_run if mode == "best" else lambda schedule, _: [schedule]
        with mock.patch.object(simulation, "ways_to_run", ways):
            return simulation.simulate(
                machine, layout, schedule, resident_bytes=bill.resident_bytes, mix=bill.mix
            ).seconds

    def errors(logs, buffers):
        machine = preset.with_settings(values(logs, buffers))
        emulated = [seconds(machine, *key) for key in rates]
        return [*np.log(np.divide(emulated, measured)), *(SMOOTHING * logs[3:])]

    start = np.log([1.5e9 * max(rates.values()), min(measured) / 2, 0.3, *[1] * free_speeds])
    fits = {
        n: least_squares(errors, start, bounds=(start - 5, start + 5), args=(n,))
        for n in (1, 2, 4, 8)
    }
    buffers = min(fits, key=lambda n: fits[n].cost)
    on_one_host = np.expm1(fits[buffers].fun[: len(rates)]).round(2)
    print(f"# {name}: errors on one host", on_one_host, file=sys.stderr)
    return values(fits[buffers].x, buffers)


def fitted():
    yield "lumi", on_gpus("lumi", "blind-grid-lumi.json")
    yield "daint", on_gpus("daint", "grid-daint.json")
    yield "tesseract", on_cpus("tesseract", "grid-itt-tesseract.json")


if __name__ == "__main__":
    for name, found in fitted():
        for key, value in found.items():
            print(name, key, *(f"{x:.3g}" for x in np.atleast_1d(value)))
