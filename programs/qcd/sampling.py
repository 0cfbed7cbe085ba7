"""What the programs that generate gauge fields share: options, files, measurements and results."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import canopy
from programs.common import checks, figures, ranks
from programs.gauge_files import GaugeFile, open_gauge
from programs.qcd import autocorrelation, history_plot, links
from programs.qcd.chain import Algorithm, Chain


class Run:
    """Takes a new or a resumed `chain` to its goal.

    Making one checks the options and makes no sweep, so the program can then make its own checks
    and fields. A setting that is None in `given` keeps its default, or its saved value.
    """

    def __init__(
        self,
        job: canopy.Job,
        algorithm: Algorithm,
        given: dict[str, Any],
        save: Path | None,
        plot: Path | None,
        checkpoint: Path | None,
        resume: bool,
    ) -> None:
        at_least(0, beta=given["beta"], warmup=given["warmup"])
        at_least(1, **{algorithm.updates: given[algorithm.updates]})
        _check_files(job, save, plot, checkpoint, resume)
        given = {name: value for name, value in given.items() if value is not None}
        if "start" in given:
            given["start"] = str(given["start"])
        self._job, self._save, self._plot, self._file = job, save, plot, None
        if checkpoint is not None and resume:
            self.chain = Chain.resume(job, algorithm, checkpoint, given)
            return
        settings: dict[str, Any] = {"start": "cold"} | algorithm.defaults | given
        self._file = _start_file(job, settings["start"], given.get("lattice"))
        lattice = self._file.lattice if self._file else given.get("lattice")
        u = links.blank(job, lattice or links.DEFAULT_LATTICE, settings["precision"])
        self.chain = Chain(job, algorithm, u, settings | {"lattice": u.grid.shape}, checkpoint)

    def start(self) -> None:
        """Give a new chain its first field."""
        if len(self.chain):
            return
        if self.chain.settings["start"] == "cold":
            for link in self.chain.links:
                self._job.sweep(links.set_to_one, link)
        else:
            links.fill(self._job, self.chain.links, self._file)

    def finish(self, update: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """Update and measure up to the goal, write the files, and give the averages.

        `update` returns its own measurements, for the chain's history.
        """
        job, chain, u = self._job, self.chain, self.chain.links
        first_slice = u.grid.subset(lambda x, y, z, t: t == 0)
        job.reset_report()
        with canopy.progress(chain.algorithm.name) as advance:
            while len(chain) < chain.goal:
                own = update()
                loop = job.sweep(links.polyakov_line, u[3], over=first_slice) / len(first_slice)
                chain.record(plaquettes=links.plaquette(job, u), loops=loop, **own)
                advance(len(chain) / chain.goal)
        return {} if job.predict else self._results()

    def _results(self) -> dict[str, Any]:
        job, chain, plot = self._job, self.chain, self._plot
        plaquette = _estimate(chain.kept("plaquettes"))
        loop = _estimate(np.abs(chain.kept("loops")))
        if self._save is not None:
            links.save(job, chain.links, self._save, None, chain.settings["precision"])
        if plot is not None:
            ranks.once(job, lambda: history_plot.draw(plot, chain, plaquette))
        return {
            "plaquette": plaquette.mean,
            "plaquette_error": plaquette.error,
            "autocorrelation_time": plaquette.autocorrelation_time,
            "polyakov_loop": loop.mean,
            "polyakov_loop_error": loop.error,
        }


def _estimate(samples: Any) -> autocorrelation.Estimate:
    """A chain that has never moved says nothing about its error."""
    found = autocorrelation.estimate(samples)
    return found if np.ptp(samples) else autocorrelation.Estimate(found.mean, None, None)


def at_least(least: int, **settings: float | None) -> None:
    for name, value in settings.items():
        if value is not None and not least <= value < math.inf:
            raise canopy.CanopyError(f"{name} must be at least {least}, not {value}.")


def _start_file(job: canopy.Job, start: str, lattice: tuple[int, ...] | None) -> GaugeFile | None:
    if start in ("cold", "hot"):
        return None
    if not Path(start).exists():
        raise canopy.CanopyError(f"start is cold, hot or a gauge file; {start!r} is none of them.")
    file = open_gauge(Path(start), job)
    if lattice is not None and tuple(lattice) != file.lattice:
        raise canopy.CanopyError(f"{start} has the lattice {file.lattice}, not {lattice}.")
    return file


def _check_files(
    job: canopy.Job, save: Path | None, plot: Path | None, checkpoint: Path | None, resume: bool
) -> None:
    checks.outputs(job, save=save, plot=plot, checkpoint=checkpoint)
    checks.different(save=save, plot=plot, checkpoint=checkpoint)
    if plot is not None:
        figures.format_of(plot)
    if resume and checkpoint is None:
        raise canopy.CanopyError("--resume needs --checkpoint FILE.")
    if checkpoint is not None and not resume and Path(checkpoint).exists():
        raise canopy.CanopyError(
            f"The checkpoint {checkpoint} exists already.\n"
            "Add --resume to continue its chain, or remove it to start a new one."
        )
