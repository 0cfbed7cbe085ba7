"""The figures that programs draw with `--plot`."""

from pathlib import Path
from typing import TYPE_CHECKING

import canopy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("png", "pdf", "svg")


def format_of(path: Path) -> str:
    suffix = Path(path).suffix.lower().lstrip(".")
    if suffix not in FORMATS:
        raise canopy.CanopyError(f"Cannot draw {path}: its name must end in .png, .pdf or .svg.")
    return suffix


def new(title: str) -> "Figure":
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), layout="constrained")
    figure.suptitle(title)
    return figure


def save(figure: "Figure", path: Path) -> None:
    with canopy.atomic_write(path) as file:
        figure.savefig(file, format=format_of(path), dpi=130)
