"""Fit the unpublished constants of the `acpmaps` preset to the paper's CG curve alone.

    python -m tests.benchmarks.fit_acpmaps

The curve says three things about CG with multithreading: its efficiency is about 50% beyond 500
nodes, it is level above 16 nodes, and the buses between crates are the key resource. Among the
candidates that meet the first and the last, the fit takes the most level one. Efficiency depends
on ratios of times only, so the bus rate stays as assumed and sets the scale.

It prints the best candidate of each wiring, the best of all first, and fails if that one lies at
an edge of the ranges. It takes about five minutes.
"""

import itertools
import sys
from unittest import mock

import numpy as np

import canopy
import machine
from canopy.solvers import tasks
from programs.papers.acpmaps import lattice_for, layout_for
from programs.papers.per_access import PerAccessJob
from programs.qcd import even_odd, links, wilson

NODES = (16, 32, 64, 128, 256, 512, 612)
MEGAFLOPS = range(4, 31)
MICROSECONDS = range(5, 155, 5)
# Fewer than 8 cannot join any two crates through one other, and 35 join every pair.
BUSES_PER_CRATE = (*range(8, 21), 24, 28, 35)


def one_iteration(nodes):
    """The schedules of one CG iteration's sweeps. It also has three global sums."""
    job = PerAccessJob(nodes=layout_for(nodes), predict=True)
    u = links.blank(job, lattice_for(layout_for(nodes)), "single")
    operator = wilson.Wilson(job, u, 0.12)
    schur, adjoint = even_odd.Schur(operator), even_odd.Schur(operator, dagger=True)
    x, y, z = (operator.spinor() for _ in range(3))
    with mock.patch("canopy.base.hardware.simulate", wraps=machine.simulate) as simulate:
        schur.apply(y, x)
        adjoint.apply(y, x)
        schur.sweep(tasks.descend, x, y, 1.0)
        schur.sweep(tasks.turn, x, y, z, None, 1.0, 1.0)
    return [call.args[2] for call in simulate.call_args_list]


def efficiency(hardware, nodes, schedules):
    layout = layout_for(nodes)
    timings = [machine.simulate(hardware, layout, schedule) for schedule in schedules]
    seconds = sum(x.seconds for x in timings) + 3 * machine.allreduce_seconds(hardware, layout, 8)
    busiest = timings[0].resource_kinds[sum(x.busy for x in timings).argmax()]
    return sum(x.compute for x in timings) / seconds, busiest


def matches(efficiency, busiest):
    return abs(efficiency - 0.5) <= 0.025 and busiest == "bus between crates"


def candidates(buses, schedules):
    """Spread, curve and constants of those that meet the first and the last condition."""
    for rate in MEGAFLOPS:
        for overhead in MICROSECONDS:
            settings = {"node.flop_rate": rate * 1e6, "crossbar.buses_per_crate": buses}
            settings |= dict.fromkeys(("node.thread_switch", "transfers.overhead"), overhead / 1e6)
            hardware = canopy.Machine.load("acpmaps").with_settings(settings)
            at_512 = efficiency(hardware, 512, schedules[512])
            if at_512[0] < 0.45:  # more overhead only lowers it
                break
            if matches(*at_512) and matches(*efficiency(hardware, 612, schedules[612])):
                curve = [efficiency(hardware, nodes, schedules[nodes])[0] for nodes in NODES]
                yield float(np.std(curve)), curve, (rate, overhead, buses)


def main():
    schedules = {nodes: one_iteration(nodes) for nodes in NODES}
    best = (sorted(candidates(buses, schedules))[:1] for buses in BUSES_PER_CRATE)
    rows = sorted(itertools.chain(*best))
    print("spread; emulated efficiency at", *NODES, "nodes; Mflop/s, µs, buses")
    for spread, curve, constants in rows:
        print(f"{spread:.4f};", " ".join(f"{value:.3f}" for value in curve) + ";", *constants)
    ranges = zip(rows[0][2], (MEGAFLOPS, MICROSECONDS, BUSES_PER_CRATE), strict=True)
    if any(value in (tried[0], tried[-1]) for value, tried in ranges):
        sys.exit("The best candidate lies at an edge. Widen the ranges.")


if __name__ == "__main__":
    main()
