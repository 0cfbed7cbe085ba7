"""The page of one recorded run, or of several runs of one program side by side."""

from collections.abc import Sequence
from typing import Any

from canopy.base.text import Table, clipped, counted
from canopy.schedule.tally import census_of
from canopy.study.page import listing, network, nodes, partition, replay, summary, timeline
from canopy.study.page.document import Page
from canopy.study.page.markup import tag
from canopy.study.page.recorded import Recorded
from canopy.study.tape import Kept, Sample

_MOST_SWEEPS = 8
_REMEDY = "These runs were not recorded site by site. For that, give study.compare explain=True."


class RunsPage:
    """Fills a page, as often as it takes to make one fit. The last run decides what is shown."""

    def __init__(
        self, title: str, subtitle: str, runs: Sequence[Recorded], printed: Sequence[str | Table]
    ) -> None:
        self._title, self._subtitle, self._runs, self._printed = title, subtitle, runs, printed
        self._timelines = [timeline.Timelines(run, len(runs)) for run in runs]

    def fill(self, page: Page) -> None:
        page.title, page.subtitle = self._title, self._subtitle
        summary.add(page, self._runs)
        if all(run.tape.steps for run in self._runs):
            self._add_views(page)
        page.add("Report", "The printed report", page.prose(self._printed))

    def _add_views(self, page: Page) -> None:
        runs, last = self._runs, self._runs[-1]
        samples = sorted(last.tape.samples.values(), key=_weight, reverse=True)
        shown = samples[: page.most(_MOST_SWEEPS)]
        if (more := last.tape.steps - sum(x.repeats for x in shown)) > 0:
            page.leave_out(
                f"From the replay and the timeline, {more:,} of {counted(last.tape.steps, 'step')} "
                "(sweeps, and stages of collectives), which differ from those in their list."
            )
        page.data["runs"] = [run.label for run in runs]
        page.data["sweeps"] = [self._sweep(page, sample) for sample in shown]
        censuses = [x for sample in samples if (x := census_of(sample.kept.schedule)) is not None]
        if censuses:
            replay.add(page, last.report.nodes)
            listing.add(page, last.tape.lines, last.label and f", with {last.label}")
            partition.add(page, (census.partition for census in censuses))
        elif last.report.sweeps:
            page.leave_out("The replay, the costs by line and the partition.")
            page.add("Replay", "No replay", tag("p", _REMEDY))
        network.add(page, runs)
        timeline.add(page, runs)
        nodes.add(page, runs)

    def _sweep(self, page: Page, sample: Sample) -> dict[str, Any]:
        sweeps = [_counterpart(run, sample) for run in self._runs]
        task = sample.kept.task
        has_others = sum(name == task for name, _ in self._runs[-1].tape.samples) > 1
        first = f", first as step {sample.step + 1:,}" * has_others
        return {
            "task": clipped(task),
            "name": f"{clipped(task, 40)} ({counted(sample.repeats, 'time')}{first})",
            "replays": replay.of_sweep(page, sweeps),
            "timelines": [
                x.of(page, kept) for x, kept in zip(self._timelines, sweeps, strict=True)
            ],
        }


def _weight(sample: Sample) -> tuple[bool, int, float]:
    """A sweep that has something to replay comes first."""
    is_replayed = bool(sample.accesses) and census_of(sample.kept.schedule) is not None
    return is_replayed, sample.accesses * sample.repeats, sample.kept.bill.timing.seconds


def _counterpart(run: Recorded, sample: Sample) -> Kept | None:
    """The same step of another run, if that was kept."""
    found = [x.kept for x in run.tape.samples.values() if x.step == sample.step]
    found += run.tape.opening[sample.step : sample.step + 1]
    return next((kept for kept in found if kept.task == sample.kept.task), None)
