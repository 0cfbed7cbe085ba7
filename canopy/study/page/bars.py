"""Bar charts that are plain HTML, and so follow the size of the type."""

from collections.abc import Iterable, Sequence

import attrs

from canopy.base.text import clipped, duration
from canopy.job.report import Figures, Time, cell
from canopy.study.page.markup import Content, Markup, legend, tag

_PARTS = [part.name for part in attrs.fields(Time)]


def times(rows: Sequence[tuple[str, Figures]]) -> Content:
    """A bar of emulated time for each, split by where it went."""
    longest = max((x.emulated_seconds for _, x in rows), default=0) or 1
    bars = (
        _bar(
            name,
            [(part, x.time[part] / longest) for part in _PARTS],
            cell(duration(x.emulated_seconds), x),
        )
        for name, x in rows
    )
    return tag("div", bars, class_="bars"), legend(zip(_PARTS, _PARTS, strict=True))


def histogram(rows: Sequence[tuple[str, int]]) -> Markup:
    most = max((count for _, count in rows), default=0) or 1
    bars = (_bar(name, [("", count / most)], f"{count:,}") for name, count in rows)
    return tag("div", bars, class_="bars histogram")


def _bar(name: str, shares: Iterable[tuple[str, float]], figure: str) -> Content:
    pieces = (tag("i", class_=style, style=f"width: {x:.2%}") for style, x in shares if x)
    return tag("span", clipped(name)), tag("span", pieces, class_="bar"), tag("span", figure)
