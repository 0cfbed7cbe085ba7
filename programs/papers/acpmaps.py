"""Fischler, Gao, Hockney, Isely and Uchima: Reducing Communication Inefficiencies for a Flexible
Programming Paradigm (1992). Every run here is in single precision with 8⁴ points a node, and
is a prediction: timed without values."""

import math
from collections.abc import Callable
from typing import Any

import canopy
from canopy.study import Claim, Curve, Figure, Reproduction
from programs import cg, fft, heatbath

MACHINE = "acpmaps"

EXTENT = 8  # of one node's share
THREADS = 512
CRATE = 16
NODES = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 612)
CHEAP_SWITCH = 0.1  # of the machine's own

NOTES = [
    "All efficiencies are emulated. The flop rate, the software overhead and the buses to a crate "
    "were fitted to the rows marked so; such a row is no prediction.",
    "A figure holds if it is within 5 points of the paper's, and a coalescing degree if it is "
    "within half of the paper's. The paper gives no lattice size, and only words for some claims.",
]


def layout_for(nodes: int, ndim: int = 4) -> tuple[int, ...]:
    """The most nearly cubic layout, largest factor first."""
    layout, prime = [1] * ndim, nodes
    while nodes > 1:
        if nodes % prime == 0 and all(prime % n for n in range(2, prime)):
            layout[layout.index(min(layout))] *= prime
            nodes //= prime
        else:
            prime -= 1
    return tuple(sorted(layout, reverse=True))


def lattice_for(layout: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(EXTENT * count for count in (*layout, 1)[:4])


def run(
    program: Callable[..., Any],
    machine: canopy.Machine | str,
    layout: tuple[int, ...],
    multithreading: bool = True,
    threads: int = THREADS,
    **options: Any,
) -> canopy.Report:
    with canopy.Job(
        machine=machine, nodes=layout, multithreading=multithreading, threads=threads, predict=True
    ) as job:
        program(job, **options)
        return job.report()


class Experiments:
    """The paper's runs on one machine, and a method for each group of its claims.

    `curves` must come first: it keeps CG's reports in `on` and `off`, by the number of nodes.
    """

    def __init__(self, machine: canopy.Machine, largest: int, iterations: int) -> None:
        self.machine, self.iterations = machine, iterations
        self.counts = [nodes for nodes in NODES if nodes <= largest]
        self.many = max(nodes for nodes in self.counts if nodes <= 512)
        self.on: dict[int, canopy.Report] = {}
        self.off: dict[int, canopy.Report] = {}

    def cg(
        self,
        nodes: int,
        machine: canopy.Machine | str | None = None,
        collapse: bool = False,
        **settings: Any,
    ) -> canopy.Report:
        layout = layout_for(nodes, 3 if collapse else 4)
        options: dict[str, Any] = {"lattice": lattice_for(layout), "iterations": self.iterations}
        options |= {"precision": "single", "collapse": collapse}
        return run(cg.main, machine or self.machine, layout, **settings, **options)

    def curves(self) -> list[Claim]:
        for nodes in self.counts:
            self.on[nodes], self.off[nodes] = self.cg(nodes), self.cg(nodes, multithreading=False)
        many, on, off = self.many, self.on, self.off
        first, rest = 1 - on[CRATE].efficiency, on[CRATE].efficiency - on[many].efficiency
        fall = off[CRATE].efficiency - off[many].efficiency
        reads = {nodes: on[nodes].remote_reads / nodes for nodes in self.counts}
        return [
            _near(f"CG efficiency with multithreading, {many} nodes", 0.5, on[many], "fitted"),
            Claim(
                "With multithreading, CG levels off above 16 nodes",
                "the drop from one crate to the whole machine is not large",
                f"{_points(first)} lost from 1 to 16 nodes, {_points(rest)} from there to {many}",
                "fitted",
                rest < first / 2,
                rest,
            ),
            Claim(
                "The key resource",
                "the buses between crates",
                f"{on[many].bottleneck}, busy for {on[many].bottleneck_load:.0%} of the time "
                f"({off[many].bottleneck_load:.0%} without multithreading)",
                "fitted",
                all("bus" in report[many].bottleneck for report in (on, off)),
            ),
            Claim(
                "Without multithreading, CG keeps falling",
                "disastrous as the nodes grow",
                f"{off[CRATE].efficiency:.0%} on 16 nodes, {off[many].efficiency:.0%} on {many}",
                "predicted",
                fall > 2 * rest,
                off[many].efficiency,
            ),
            Claim(
                "Remote reads of one node",
                "grow up to 16 nodes, and are then constant",
                ", ".join(f"{reads[n]:,.0f} on {n}" for n in (2, 8, CRATE, many)),
                "predicted",
                reads[2] < reads[8] < reads[CRATE] == reads[many],
            ),
            _degree("Coalescing degree of CG", "about 15%", on[many]),
        ]

    def few_threads(self) -> list[Claim]:
        report = self.cg(self.many, threads=100)
        return [_degree("Coalescing degree of CG with 100 threads", "about 15%", report, 100)]

    def heat_bath(self) -> list[Claim]:
        layout = layout_for(self.many)
        options: dict[str, Any] = {
            "lattice": lattice_for(layout),
            "warmup": 0,
            "sweeps": 1,
            "precision": "single",
        }
        updates = run(heatbath.main, self.machine, layout, **options).tasks["heat_bath"]
        return [
            _near(f"Heat bath efficiency with multithreading, {self.many} nodes", 0.63, updates),
            _degree("Coalescing degree of the heat bath", "about 15%", updates),
        ]

    def fourier(self) -> list[Claim]:
        layout = layout_for(self.many, 3)
        size = tuple(round(EXTENT ** (4 / 3)) * count for count in layout)
        report = run(fft.main, self.machine, layout, size=size)
        return [_degree("Coalescing degree of a 3-D FFT", "slightly below 15%", report)]

    def cheap_switch(self) -> list[Claim]:
        cost: Any = next(
            x.value for x in self.machine.parameters() if x.key == "node.thread_switch"
        )
        machine = self.machine.with_settings({"node.thread_switch": CHEAP_SWITCH * cost})
        before, after = self.on[self.many].efficiency, self.cg(self.many, machine).efficiency
        gain = after / before - 1
        ours = f"{before:.0%} becomes {after:.0%}: {gain:.0%} better"
        what = "Gain of CG from a thread switch that is ten times as cheap"
        return [Claim(what, "at least 15 to 25%", ours, "predicted", gain >= 0.15, gain)]

    def collapse(self) -> list[Claim]:
        collapsed = self.cg(self.many, collapse=True, multithreading=False).efficiency
        on, off = self.on[self.many].efficiency, self.off[self.many].efficiency
        return [
            Claim(
                "Collapsing a dimension, with no multithreading",
                "gains about as much as multithreading",
                f"{off:.0%} becomes {collapsed:.0%}, against {on:.0%} with multithreading",
                "predicted",
                (on - off) / 2 <= collapsed - off <= 2 * (on - off),
                collapsed,
            )
        ]

    def other_machines(self) -> list[Claim]:
        nodes = min(self.many, 256)
        old = self.cg(nodes, "acpmaps-5gf", multithreading=False)
        waiting = old.time.waiting / old.emulated_seconds
        off, on = (self.cg(self.many, "delta", multithreading=flag) for flag in (False, True))
        return [
            Claim(
                f"CG before the upgrade, {nodes} nodes, no multithreading",
                "communication a minor cost, contention negligible",
                f"efficiency {old.efficiency:.0%}, waiting {waiting:.0%}",
                "predicted",
                old.efficiency > 0.75 and waiting < 0.1,
                old.efficiency,
            ),
            Claim(
                f"CG on the Intel DELTA, {self.many} nodes",
                "coalescing should keep the efficiency reasonable",
                f"{off.efficiency:.0%} without multithreading, {on.efficiency:.0%} with it",
                "predicted",
                None,
                on.efficiency,
            ),
        ]


def reproduce(machine: canopy.Machine, *, largest: int = 612, iterations: int = 8) -> Reproduction:
    """Redo the paper's experiments, and its Figure 1.

    Args:
        largest: The most nodes to use.
        iterations: Of each CG run.
    """
    if largest < 2 * CRATE or iterations < 1:
        raise canopy.CanopyError("The experiments need at least 32 nodes and 1 iteration.")
    lab = Experiments(machine, largest, iterations)
    machine.check_nodes(max(lab.counts))
    steps = [lab.curves, lab.few_threads, lab.heat_bath, lab.fourier]
    steps += [lab.cheap_switch, lab.collapse, lab.other_machines]
    claims = []
    with canopy.progress("experiments") as advance:
        for done, step in enumerate(steps, 1):
            claims += step()
            advance(done / len(steps))
    curves = [
        Curve(label, lab.counts, [reports[nodes].efficiency for nodes in lab.counts])
        for label, reports in (("multithreading on", lab.on), ("multithreading off", lab.off))
    ]
    title = "Figure 1. Wilson CG on ACPMAPS, 8⁴ sites a node"
    figure = Figure(title, "nodes", "emulated efficiency", curves, log_x=True)
    paper = "Fischler et al., Reducing Communication Inefficiencies (1992)"
    return Reproduction(paper, claims, figure, NOTES)


def _near(what: str, paper: float, report: Any, role: Any = "predicted") -> Claim:
    holds = math.isclose(report.efficiency, paper, abs_tol=0.05)
    return Claim(
        what, f"about {paper:.0%}", f"{report.efficiency:.1%}", role, holds, report.efficiency
    )


def _degree(what: str, paper: str, report: Any, threads: int = THREADS) -> Claim:
    share = report.coalescing_degree / threads
    ours = f"{report.coalescing_degree:.1f}, or {share:.0%} of {threads} threads"
    holds = math.isclose(share, 0.15, abs_tol=0.075)
    return Claim(
        what, f"{paper} of the threads", ours, "predicted", holds, report.coalescing_degree
    )


def _points(fraction: float) -> str:
    return f"{100 * fraction:.0f} points"
