"""Fit the unpublished constants of the `acpmaps` preset to the paper's CG curve alone.

    python -m tests.benchmarks.fit_acpmaps

The curve says three things about CG with multithreading: its efficiency is about 50% beyond 500
nodes, it is level above 16 nodes, and the buses between crates are the key resource. Among the
candidates that meet the first and the last, the fit takes the most level one. Efficiency depends
on ratios of times only, so the bus rate stays as assumed and sets the scale.
"""

import itertools
from unittest import mock

import numpy as np

import canopy
import machine
from programs.papers.acpmaps import lattice_for, layout_for
from programs.qcd import even_odd, least_squares, links, wilson

NODES = (16, 32, 64, 128, 256, 512, 612)
FLOP_RATES = np.arange(8, 15) * 1e6
OVERHEADS = np.arange(20, 90, 10) * 1e-6
BUSES_PER_CRATE = (8, 9, 10)


def one_iteration(nodes):
    """The schedules of one CG iteration's sweeps. It also has three global sums."""
    job = canopy.Job(nodes=layout_for(nodes))
    u = links.blank(job, lattice_for(layout_for(nodes)), "single")
    schur = even_odd.Schur(wilson.Wilson(job, u, 0.12))
    x, y, z = (schur.vector() for _ in range(3))
    with mock.patch("canopy.base.hardware.simulate", wraps=machine.simulate) as simulate:
        schur.apply(y, x)
        schur.apply(y, x, dagger=True)
        schur.sweep(least_squares.descend, x, y, 1.0)
        schur.sweep(least_squares.turn, x, y, z, 1.0, 1.0)
    return [call.args[2] for call in simulate.call_args_list]


def efficiency(hardware, nodes, schedules):
    layout = layout_for(nodes)
    timings = [machine.simulate(hardware, layout, schedule) for schedule in schedules]
    seconds = sum(x.seconds for x in timings) + 3 * machine.allreduce_seconds(hardware, layout, 8)
    busiest = timings[0].resource_kinds[sum(x.busy for x in timings).argmax()]
    return sum(x.compute for x in timings) / seconds, busiest


def main():
    schedules = {nodes: one_iteration(nodes) for nodes in NODES}
    candidates = []
    for rate, overhead, buses in itertools.product(FLOP_RATES, OVERHEADS, BUSES_PER_CRATE):
        settings = {
            "node.flop_rate": float(rate),
            "node.thread_switch": round(float(overhead), 9),
            "transfers.overhead": round(float(overhead), 9),
            "crossbar.buses_per_crate": buses,
        }
        hardware = canopy.Machine.load("acpmaps").with_settings(settings)
        beyond_500 = (efficiency(hardware, nodes, schedules[nodes]) for nodes in (512, 612))
        if all(
            abs(x - 0.5) <= 0.025 and busiest == "bus between crates" for x, busiest in beyond_500
        ):
            curve = [efficiency(hardware, nodes, schedules[nodes])[0] for nodes in NODES]
            candidates.append((float(np.std(curve)), curve, settings))
    print("spread; emulated efficiency at", *NODES, "nodes; constants")
    for spread, curve, settings in sorted(candidates, key=lambda row: row[0])[:5]:
        print(f"{spread:.3f};", *(f"{value:.3f}" for value in curve), settings)


if __name__ == "__main__":
    main()
