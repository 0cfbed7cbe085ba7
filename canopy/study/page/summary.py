"""The headline figures of some runs, and what limits each."""

from collections.abc import Sequence

from canopy.base.text import clipped, counted, duration
from canopy.job.report import Report, cell, marked
from canopy.study.page import bars
from canopy.study.page.document import Page
from canopy.study.page.markup import Content, aside, columns, tag
from canopy.study.page.recorded import Recorded

_MOST_TASKS = 8
_LONGEST_SENTENCE = 1000


def add(page: Page, runs: Sequence[Recorded]) -> None:
    reports = [run.report for run in runs]
    first, last = reports[0], reports[-1]
    if not last.sweeps and not last.collectives:
        page.add("Summary", "Summary", tag("p", "The job has run no sweep."))
        return
    if len(runs) == 1:
        tasks = sorted(last.tasks.items(), key=lambda item: -item[1].emulated_seconds)
        if (more := len(tasks) - _MOST_TASKS) > 0:
            page.leave_out(f"From the summary's bars, {counted(more, 'shorter task')}.")
        is_all = len(tasks) == 1 and tasks[0][1].emulated_seconds == last.emulated_seconds
        heading, chart = (
            "Summary",
            bars.times([("the whole run", last)] * (not is_all) + [*tasks[:_MOST_TASKS]]),
        )
    else:
        heading, chart = _gain(first, last), bars.times([(x.label, x.report) for x in runs])
    is_estimated = any(report.flops_estimated for report in reports)
    page.add(
        "Summary",
        heading,
        columns((tag("h3", x.label) if x.label else None, _headlines(x.report)) for x in runs),
        tag("h3", "Where the emulated time went"),
        chart,
        aside("A figure with ~ rests on estimated flops.") if is_estimated else None,
    )


def _gain(off: Report, on: Report) -> str:
    if not (off.emulated_seconds and on.emulated_seconds):
        return "Summary"
    gain = marked(f"{off.emulated_seconds / on.emulated_seconds:,.2f}", off, on)
    return f"Speed-up from multithreading, in emulated time: {gain}"


def _headlines(report: Report) -> Content:
    figures = {
        "emulated time": cell(duration(report.emulated_seconds), report),
        "efficiency": cell(f"{report.efficiency:.1%}", report),
        "coalescing degree": f"{report.coalescing_degree:,.1f}",
        "remote accesses": _short(report.remote_reads + report.remote_writes),
        "transfers": _short(report.transfers),
        "measured time (host)": duration(report.wall_seconds),
    }
    cards = (tag("div", tag("dt", name), tag("dd", text)) for name, text in figures.items())
    sentence, remedy = (
        clipped(x, _LONGEST_SENTENCE) for x in (report.limit.sentence, report.limit.remedy)
    )
    limit = tag("p", sentence, " ", tag("span", remedy, class_="aside"), class_="limit")
    return tag("dl", cards, class_="figures"), limit


def _short(count: int) -> str:
    for size, word in (10**12, "trillion"), (10**9, "billion"), (10**6, "million"):
        if count >= size:
            return (
                f"{count / size:.3g} {word}"
                if count < 999 * size
                else f"{count / size:,.0f} {word}"
            )
    return f"{count:,}"
