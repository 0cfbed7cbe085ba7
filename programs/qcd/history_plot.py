"""A picture of a chain: its plaquettes, and its Polyakov loops in the complex plane."""

from pathlib import Path

import numpy as np

from programs.common import figures
from programs.qcd.autocorrelation import Estimate
from programs.qcd.chain import Chain


def draw(path: Path, chain: Chain, plaquette: Estimate) -> None:
    warmup, lattice = chain.settings["warmup"], "×".join(map(str, chain.links.grid.shape))
    figure = figures.new(
        f"SU(3) {chain.algorithm.name} on {lattice}, β = {chain.settings['beta']:g}"
    )
    history, plane = figure.subplots(1, 2, width_ratios=(2, 1))

    plaquettes = chain.history["plaquettes"]
    history.plot(np.arange(1, len(chain) + 1), plaquettes, ".-", linewidth=0.8, markersize=3)
    error = "" if plaquette.error is None else f" ± {plaquette.error:.6f}"
    history.axhline(plaquette.mean, color="C1", label=f"mean {plaquette.mean:.6f}{error}")
    if warmup:
        history.axvspan(0.5, warmup + 0.5, color="0.9", label="warm-up")
    history.set(xlabel=chain.algorithm.update, ylabel="plaquette")
    history.legend()

    loops = chain.kept("loops")
    reach = 1.15 * np.abs(loops).max()
    plane.scatter(loops.real, loops.imag, s=8)
    plane.set(xlabel="Re P", ylabel="Im P", title="Polyakov loop after the warm-up")
    plane.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    plane.locator_params(nbins=5)
    plane.grid(alpha=0.3)
    figures.save(figure, path)
