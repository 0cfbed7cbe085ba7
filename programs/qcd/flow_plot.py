"""A picture of a gradient flow: the curves that define the scales, and the charge."""

from pathlib import Path
from typing import Any

import numpy as np

from programs.common import figures
from programs.qcd import gradient_flow


def draw(path: Path, title: str, result: dict[str, Any]) -> None:
    """Of the result of `flow`."""
    times, t0, w0 = np.array(result["time"]), result["t0"], result["w0"]
    energies = np.add(result["energy_temporal"], result["energy_spatial"])
    figure = figures.new(title)
    scales, charge = figure.subplots(1, 2)

    scales.plot(times, times**2 * energies, ".-", markersize=4, label="t²E")
    if len(times) > 1:
        slope = gradient_flow.spline(times, energies)(times, 1)
        scales.plot(times, times * slope, ".-", markersize=4, label="t d(t²E)/dt")
    scales.axhline(gradient_flow.REFERENCE, color="0.6", linewidth=0.8)
    if t0 is not None:
        scales.axvline(t0, color="C0", linestyle=":", label=f"t₀ = {t0:.4f}")
    if w0 is not None:
        scales.axvline(w0**2, color="C1", linestyle=":", label=f"w₀², with w₀ = {w0:.4f}")
    scales.set(xlabel="flow time t / a²")
    scales.legend()

    charge.plot(times, result["charge"], ".-", markersize=4, color="C2")
    charge.set(xlabel="flow time t / a²", ylabel="topological charge")
    charge.grid(alpha=0.3)
    figures.save(figure, path)
