"""Put a page together from its sections, with as much detail as its size allows."""

import base64
import html
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import attrs

from canopy.base.text import Table, clipped, counted
from canopy.study.page.markup import Content, Markup, joined, table, tag

MAX_BYTES = 4_900_000
MAX_INLINE_BYTES = 1_500_000  # a notebook stores each page that it shows

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:"
_MOST_ROWS, _MOST_PARAGRAPHS, _MOST_COLUMNS = 400, 100, 40
_LONGEST_CELL, _LONGEST_PARAGRAPH = 200, 2000


@attrs.define
class Page:
    """A page in the making. Whatever is put on it asks `most` how much of it there may be."""

    detail: float = 1.0
    title: str = ""
    subtitle: str = ""
    data: dict[str, Any] = attrs.Factory(dict)  # for the scripts
    _sections: dict[str, Markup] = attrs.Factory(dict)
    _scripts: dict[str, None] = attrs.Factory(dict)
    _left_out: dict[str, None] = attrs.Factory(dict)

    def most(self, limit: int, least: int = 1) -> int:
        return max(least, int(limit * self.detail))

    def add(self, name: str, heading: str, *contents: Content, script: str | None = None) -> None:
        """A section. `name` is its word in the menu."""
        key = _key(name)
        self._sections[name] = tag(
            "section",
            tag("h2", heading, id=f"{key}-h"),
            contents,
            id=key,
            aria_labelledby=f"{key}-h",
        )
        if script is not None:
            self._scripts |= dict.fromkeys(["common", script])

    def leave_out(self, what: str) -> None:
        self._left_out[what] = None

    def prose(self, parts: Iterable[str | Table]) -> Markup:
        """Paragraphs and tables, as a result prints them."""
        parts, most = list(parts), self.most(_MOST_PARAGRAPHS, 8)
        if len(parts) > most:
            self.leave_out(f"The last {counted(len(parts) - most, 'note')} of the printed text.")
        return joined(
            self._table(x) if isinstance(x, Table) else tag("p", _paragraph(x))
            for x in parts[:most]
        )

    def picture(self, png: bytes, description: str) -> Markup | None:
        if len(png) > self.most(MAX_BYTES // 2):
            self.leave_out("The plot, which is too large. --plot writes it to a file.")
            return None
        source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
        return tag("img", src=source, alt=clipped(description, _LONGEST_CELL))

    def text(self) -> str:
        omitted = tag("ul", (tag("li", x) for x in self._left_out)) if self._left_out else None
        self.add("Left out", "What this page leaves out", omitted or tag("p", "Nothing."))
        title = clipped(self.title, _LONGEST_CELL)
        head = (
            tag("meta", charset="utf-8"),
            tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
            tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
            tag("title", title),
            tag("style", _asset("page.css")),
        )
        links = (tag("a", name, href=f"#{_key(name)}") for name in self._sections)
        # With no "<" in it, no text can end the element.
        data = json.dumps(self.data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
        body = (
            tag("nav", links, aria_label="Sections"),
            tag("header", tag("h1", title), tag("p", clipped(self.subtitle, _LONGEST_PARAGRAPH))),
            tag("main", self._sections.values()),
            tag("script", Markup(data), type="application/json", id="data"),
            (tag("script", _asset(f"{name}.js")) for name in ("menu", *self._scripts)),
        )
        return f"<!DOCTYPE html>\n{tag('html', tag('head', head), tag('body', body), lang='en')}\n"

    def _table(self, whole: Table) -> Markup:
        most = self.most(_MOST_ROWS, 32)
        if (more := len(whole.rows) - most) > 0:
            self.leave_out(f"The last {counted(more, 'row')} of a table of the printed text.")
        if (more := len(whole.rows[0]) - _MOST_COLUMNS) > 0:
            self.leave_out(f"The last {counted(more, 'column')} of a table of the printed text.")
        rows = [
            [_indented(clipped(x, _LONGEST_CELL)) for x in row[:_MOST_COLUMNS]]
            for row in whole.rows[:most]
        ]
        return table(rows, whole.left, whole.header)


def page_of(fill: Callable[[Page], None], max_bytes: int = MAX_BYTES) -> bytes:
    """The page that `fill` makes. It is called again, for less detail, until that fits."""
    detail = 1.0
    while True:
        fill(page := Page(detail))
        text = page.text().encode()
        if len(text) <= max_bytes or detail < 1e-3:  # by then every count is at its least
            return text
        detail *= min(0.7, max_bytes / len(text))


def inline(fill: Callable[[Page], None]) -> str:
    """The page for a notebook. The frame keeps its scripts and style from all else."""
    page = page_of(fill, MAX_INLINE_BYTES)
    return (
        f'<iframe srcdoc="{html.escape(page.decode())}" sandbox="allow-scripts" '
        'title="The page of this result" '
        'style="width: 100%; height: 760px; border: 1px solid #bbb; resize: vertical"></iframe>'
    )


def _key(name: str) -> str:
    return name.lower().replace(" ", "-")


def _asset(name: str) -> Markup:
    return Markup((Path(__file__).with_name("assets") / name).read_text(encoding="utf-8"))


def _paragraph(text: str) -> str:
    return clipped(text, _LONGEST_PARAGRAPH).replace("\n", " ")


def _indented(cell: str) -> Content:
    return tag("span", _indented(cell[2:]), class_="indented") if cell.startswith("  ") else cell
