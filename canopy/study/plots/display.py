"""How a study's result prints, plots, makes its page and shows in a notebook."""

import abc
import base64
import io
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from canopy.base.errors import CanopyError
from canopy.base.files import check_writable
from canopy.base.text import Table, as_html, as_text
from canopy.job.files import atomic_write
from canopy.study.page import document

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
_STYLE: Any = {
    "text.parse_math": False,  # a user's dollar signs stay text
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "legend.frameon": False,
}


class Shown(abc.ABC):
    """A study's result, which prints and shows in a notebook as the text of its `_parts`."""

    _WIDTH: ClassVar = 100

    @abc.abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The same figures as plain data, ready for JSON."""

    @abc.abstractmethod
    def _parts(self) -> list[str | Table]: ...

    def html(self, path: str | os.PathLike[str]) -> None:
        """Write one web page, of less than 5 MB, that needs no network or server."""
        write_page(path, self._filler())

    def _filler(self) -> Callable[[document.Page], None]:
        """What fills the page. It may be called again, to fill a smaller one."""
        return self._fill

    def _fill(self, page: document.Page) -> None:
        title, *parts = self._parts()
        if isinstance(title, str):
            page.title = title
        else:
            page.title, parts = type(self).__name__, [title, *parts]
        self._add_picture(page)
        page.add("Figures", "The figures", page.prose(parts))

    def _add_picture(self, page: document.Page) -> None:  # noqa: B027
        """Only a `Drawn` has one."""

    def __repr__(self) -> str:
        return as_text(self._parts(), self._WIDTH)

    def _repr_html_(self) -> str:
        return as_html(self._parts())


class Drawn(Shown):
    """A result that also has a picture, which its `_draw` makes."""

    @abc.abstractmethod
    def _draw(self, figure: "Figure") -> None: ...

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw the picture to a .png, .svg, .pdf or .jpg file."""
        image = self._image(_format_of(path), dpi=130)
        with atomic_write(path) as file:
            file.write(image)

    def _add_picture(self, page: document.Page) -> None:
        if picture := page.picture(self._image("png", dpi=150), f"Plots: {page.title}"):
            page.add("Plots", "Plots", picture)

    def _repr_html_(self) -> str:
        image = base64.b64encode(self._image("png", dpi=90)).decode()
        return f'{super()._repr_html_()}<img src="data:image/png;base64,{image}">'

    def _image(self, form: str, dpi: int) -> bytes:
        import matplotlib
        from matplotlib.figure import Figure

        image = io.BytesIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = Figure(layout="constrained")
            self._draw(figure)
            figure.savefig(image, format=form, dpi=dpi)
        return image.getvalue()


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def write_page(path: str | os.PathLike[str], fill: Callable[[document.Page], None]) -> None:
    check_writable(path)
    text = document.page_of(fill)
    with atomic_write(path) as file:
        file.write(text)


def check_plot(path: str | os.PathLike[str]) -> None:
    """Raise now if `plot(path)` would fail after the work is done."""
    _format_of(path)
    check_writable(path)


def _format_of(path: str | os.PathLike[str]) -> str:
    form = Path(path).suffix[1:].lower()
    if form not in FORMATS:
        raise CanopyError(f"Cannot draw {path}: its name must end in .png, .svg, .pdf or .jpg.")
    return form
