"""A picture of a chain: its plaquettes, and its Polyakov loops in the complex plane."""

from pathlib import Path

import numpy as np

import canopy
from programs.qcd.autocorrelation import Estimate
from programs.qcd.chain import Chain

FORMATS = ("png", "pdf", "svg")


def format_of(path: Path) -> str:
    suffix = Path(path).suffix.lower().lstrip(".")
    if suffix not in FORMATS:
        raise canopy.CanopyError(f"Cannot draw {path}: its name must end in .png, .pdf or .svg.")
    return suffix


def draw(path: Path, chain: Chain, plaquette: Estimate) -> None:
    from matplotlib.figure import Figure

    warmup, lattice = chain.settings["warmup"], "×".join(map(str, chain.links.grid.shape))
    figure = Figure(figsize=(10, 4), layout="constrained")
    figure.suptitle(f"SU(3) heat bath on {lattice}, β = {chain.settings['beta']:g}")
    history, plane = figure.subplots(1, 2, width_ratios=(2, 1))

    history.plot(np.arange(1, len(chain) + 1), chain.plaquettes, ".-", linewidth=0.8, markersize=3)
    error = "" if plaquette.error is None else f" ± {plaquette.error:.6f}"
    history.axhline(plaquette.mean, color="C1", label=f"mean {plaquette.mean:.6f}{error}")
    if warmup:
        history.axvspan(0.5, warmup + 0.5, color="0.9", label="warm-up")
    history.set(xlabel="sweep", ylabel="plaquette")
    history.legend()

    loops = np.array(chain.loops[warmup:])
    reach = 1.15 * np.abs(loops).max()
    plane.scatter(loops.real, loops.imag, s=8)
    plane.set(xlabel="Re P", ylabel="Im P", title="Polyakov loop after the warm-up")
    plane.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    plane.locator_params(nbins=5)
    plane.grid(alpha=0.3)
    with canopy.atomic_write(path) as file:
        figure.savefig(file, format=format_of(path), dpi=130)
