"""Right-hand sides. On a periodic grid Δu sums to zero, so f must too."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import canopy
from programs.formats import npy_files


async def noise(site: canopy.Site, f: canopy.Field) -> Any:
    value = site.normal()
    site.write(f, value)
    return value


async def subtract(site: canopy.Site, f: canopy.Field, mean: float) -> None:
    site.write(f, await site.read(f) - mean)


def fill_with_noise(job: canopy.Job, f: canopy.Field) -> None:
    job.sweep(subtract, f, job.sweep(noise, f) / math.prod(f.grid.shape))


def open_cube(path: Path) -> NDArray[Any]:
    stored = npy_files.read(path)
    if stored.ndim != 3 or len(set(stored.shape)) != 1:
        raise canopy.CanopyError(f"{path} has shape {stored.shape}, but a source is a cube, n×n×n.")
    if stored.dtype.kind == "c":
        raise canopy.CanopyError(f"{path} is complex. Solve for its two parts one at a time.")
    return stored


def normalised(stored: NDArray[Any], path: Path) -> tuple[NDArray[np.float64], int]:
    """The source over 2^exponent, so that its squares stay in range, and that exponent.

    A mean that rounding to the file's precision can explain is taken out. Any other is refused.
    """
    with np.errstate(over="ignore"):
        f = np.array(stored, float)
    largest = float(np.abs(f).max())
    if not math.isfinite(largest):
        raise canopy.CanopyError(f"{path} holds a NaN or an infinity.")
    exponent = math.frexp(largest)[1]
    f = np.ldexp(f, -exponent)
    precision = max(np.finfo(x).eps for x in (stored.dtype, f.dtype) if x.kind == "f")
    mean = float(f.mean())
    if abs(mean) > float(precision) ** (2 / 3) * np.sqrt(np.mean(f**2)):
        raise canopy.CanopyError(
            f"The source in {path} has the mean {math.ldexp(mean, exponent):.3g}, but on a "
            "periodic grid Δu = f has a solution only if the mean of f is zero.\n"
            "Subtract it first: f - f.mean()."
        )
    return f - mean, exponent
