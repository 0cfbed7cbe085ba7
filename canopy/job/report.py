"""What the sweeps of a job have cost on its machine."""

from collections.abc import Iterator
from typing import Any

import attrs

from canopy.base.text import Table, as_html, as_text, counted, duration, energy, printable
from canopy.job.limits import Limit
from canopy.job.spread import ByNode, Histogram, node_rows, transfers_in_words

_WAITING = {
    "network": "    for the network",
    "slower_node": "    for slower nodes",
    "memory": "    for memory",
}


@attrs.frozen
class Time:
    """Emulated seconds, averaged over the nodes. They add up to `emulated_seconds`."""

    compute: float
    switching: float
    communication: float
    waiting: float
    collectives: float

    def __getitem__(self, part: str) -> float:
        return float(attrs.asdict(self)[part])


@attrs.frozen
class Waiting:
    """What the nodes waited for, in emulated seconds that add up to `time.waiting`."""

    network: float  # their messages stood in queues
    slower_node: float  # at a sweep's end, or for what it had yet to send them to forward
    memory: float  # a shared one


@attrs.frozen(repr=False)
class Figures:
    """The counts and times of some sweeps: a task's, a phase's or a whole job's."""

    sweeps: int
    remote_reads: int
    remote_writes: int
    transfers: int
    bytes: int
    blocks: int  # the values that moved
    rounds: int  # of all nodes
    suspensions: int  # times that a site had to wait for a reply
    coalescing_degree: float
    collectives: int
    flops: float
    flops_estimated: bool
    emulated_seconds: float
    energy_joules: float | None  # modelled; None unless the machine gives its power
    efficiency: float
    wall_seconds: float
    measured_seconds: float | None  # on MPI ranks: `wall_seconds`, less compiling and planning
    time: Time
    bottleneck: str
    bottleneck_load: float  # the share of the emulated time for which it was busy
    waiting: Waiting
    imbalance: float  # the busiest node's own time, which is all but its waiting, over the mean
    limit: Limit
    transfer_sizes: Histogram
    transfer_hops: Histogram

    def to_dict(self) -> dict[str, Any]:
        """The same figures as plain data, ready for JSON."""
        return attrs.asdict(self)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.to_dict().items())})"
        )


@attrs.frozen(repr=False)
class TaskReport(Figures):
    """One task's figures, with the engine that ran it and why."""

    engine: str
    reason: str


@attrs.frozen(repr=False)
class Report(Figures):
    """Totals since the job began or its report was reset.

    Only `wall_seconds` and `measured_seconds` come from a clock; on MPI ranks, from each one's own.
    """

    machine: str
    nodes: int
    ranks: int  # the processes that ran it
    multithreading: bool
    threads: int
    merge_rounds: bool
    coalescing: str
    placement: str
    held_bytes: int  # the most that the coalescing has held on a node in one sweep
    by_node: ByNode = attrs.field(eq=False)
    tasks: dict[str, TaskReport]
    phases: dict[str, Figures]
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        return attrs.asdict(self) | {"by_node": self.by_node.to_dict()}

    def __repr__(self) -> str:
        return as_text(parts_of(self))

    def _repr_html_(self) -> str:
        return as_html(parts_of(self))


def parts_of(report: Report) -> list[str | Table]:
    """Its paragraphs and tables."""
    tasks = [Table(_task_rows(report), left=(0, 1))] if report.tasks else []
    phases = [Table(_phase_rows(report))] if report.phases else []
    spread: list[str | Table] = []
    if report.nodes > 1 and report.sweeps:
        spread.append(Table(node_rows(report.by_node, cell("", report))))
    if report.transfer_hops:
        spread.append(transfers_in_words(report.transfer_sizes, report.transfer_hops))
    if report.held_bytes:
        spread.append(f"The coalescing held up to {counted(report.held_bytes, 'byte')} on a node.")
    return [
        title_of(report),
        *tasks,
        *phases,
        Table(summary_rows(report), header=False),
        *spread,
        *[str(report.limit)] * bool(report.emulated_seconds),
        *report.notes,
    ]


def title_of(report: Report) -> str:
    threads = f"on, up to {report.threads} threads" if report.multithreading else "off"
    threads = "on, rounds merged" if report.merge_rounds else threads
    nodes = counted(report.nodes, "node") + " on MPI ranks" * (report.ranks > 1)
    settings = {"coalescing": report.coalescing, "placement": report.placement}
    chosen = "".join(f", {name} {x}" for name, x in settings.items() if x != "default")
    return f"{report.machine}, {nodes}, multithreading {threads}{chosen}"


def marked(text: str, *sources: Figures) -> str:
    """A figure in a line of its own, which says so if it rests on estimated flops."""
    return text + " (estimated)" * any(x.flops_estimated for x in sources)


def cell(text: str, *sources: Figures) -> str:
    """The same in a row of many. A report's notes explain the sign."""
    return "~" * any(x.flops_estimated for x in sources) + text


def plot_title(title: str, *sources: Figures) -> str:
    is_estimated = any(x.flops_estimated for x in sources)
    return printable(title) + " (flops, times and efficiency estimated)" * is_estimated


def _energy_heading(report: Report) -> list[str]:
    return [] if report.energy_joules is None else ["energy"]


def _phase_rows(report: Report) -> list[list[str]]:
    parts = [part.name for part in attrs.fields(Time)]
    return [["phase", "transfers", "emulated", *parts, *_energy_heading(report)]] + [
        [
            name,
            f"{x.transfers:,}",
            *(cell(duration(time), x) for time in (x.emulated_seconds, *attrs.astuple(x.time))),
            *(cell(text, x) for text in _energy_cells(x)),
        ]
        for name, x in report.phases.items()
    ]


def _task_rows(report: Report) -> list[list[str]]:
    columns = [
        "task",
        "engine",
        "sweeps",
        "remote values",
        "transfers",
        "degree",
        "emulated",
        *["measured"] * (report.ranks > 1),
        "efficiency",
        *_energy_heading(report),
    ]
    return [columns] + [
        [
            name,
            task.engine,
            f"{task.sweeps:,}",
            f"{task.remote_reads + task.remote_writes:,}",
            f"{task.transfers:,}",
            f"{task.coalescing_degree:.1f}",
            cell(duration(task.emulated_seconds), task),
            *_measured_cells(task),
            *(cell(text, task) for text in (f"{task.efficiency:.1%}", *_energy_cells(task))),
        ]
        for name, task in report.tasks.items()
    ]


def summary_rows(*reports: Figures) -> list[list[str]]:
    """One row for each figure, and one column for each report."""
    columns = [_summary(report) for report in reports]
    is_dull = {
        "blocks": all(x.blocks == x.remote_reads + x.remote_writes for x in reports),
        **{
            label: not any(getattr(x.waiting, part) for x in reports)
            for part, label in _WAITING.items()
        },
    }
    labels = [label for label in max(columns, key=len) if not is_dull.get(label)]
    return [[label, *(column.get(label, "-") for column in columns)] for label in labels]


def _summary(report: Figures) -> dict[str, str]:
    total = report.emulated_seconds or 1.0
    joules = [marked(text, report) for text in _energy_cells(report)]
    return {
        "remote reads": f"{report.remote_reads:,}",
        "remote writes": f"{report.remote_writes:,}",
        "transfers": f"{report.transfers:,}",
        "blocks": f"{report.blocks:,}",
        "bytes": f"{report.bytes:,}",
        "coalescing degree": f"{report.coalescing_degree:.1f}",
        "rounds": f"{report.rounds:,}",
        "suspensions": f"{report.suspensions:,}",
        "flops": marked(f"{report.flops:,.0f}", report),
        "efficiency": marked(f"{report.efficiency:.1%}", report),
        "emulated time": marked(duration(report.emulated_seconds), report),
        **{label: cell(f"{seconds / total:.1%}", report) for label, seconds in _parts(report)},
        "imbalance": cell(f"{report.imbalance:,.2f}", report),
        **dict(zip(["modelled energy"], joules, strict=False)),
        "limit": report.limit.name,
        "bottleneck": report.bottleneck,
        "  busy for": cell(f"{report.bottleneck_load:.1%}", report),
        "measured time (host)": duration(report.wall_seconds),
        **dict(zip(["  without set-up"], _measured_cells(report), strict=False)),
    }


def _parts(report: Figures) -> Iterator[tuple[str, float]]:
    for part, seconds in attrs.asdict(report.time).items():
        yield f"  {part}", seconds
        if part == "waiting":
            yield from ((label, getattr(report.waiting, x)) for x, label in _WAITING.items())


def _measured_cells(figures: Figures) -> list[str]:
    return [] if figures.measured_seconds is None else [duration(figures.measured_seconds)]


def _energy_cells(figures: Figures) -> list[str]:
    """None at all on a machine that gives no power."""
    return [] if figures.energy_joules is None else [energy(figures.energy_joules)]
