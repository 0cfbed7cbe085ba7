"""Pieces of HTML. Text becomes markup only through `tag`, which escapes it."""

import html
from collections.abc import Collection, Iterable, Sequence

from canopy.base.text import printable


class Markup(str):
    """Text that is HTML already."""

    __slots__ = ()


Content = str | None | Iterable["Content"]

_VOID = {"img", "input", "meta"}


def joined(*contents: Content) -> Markup:
    return Markup("".join(map(_markup_of, contents)))


def tag(name: str, /, *contents: Content, **attributes: object) -> Markup:
    """`class_` and `aria_label` stand for `class` and `aria-label`. None leaves one out."""
    settings = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(printable(str(value)))}"'
        for key, value in attributes.items()
        if value is not None
    )
    rest = "" if name in _VOID else f"{joined(*contents)}</{name}>"
    return Markup(f"<{name}{settings}>{rest}")


def table(
    rows: Sequence[Sequence[Content]], left: Collection[int] = (0,), header: bool = True
) -> Markup:
    def row(cells: Sequence[Content], name: str) -> Markup:
        sides = ("left" if n in left else None for n in range(len(cells)))
        return tag("tr", (tag(name, x, class_=side) for x, side in zip(cells, sides, strict=True)))

    head = tag("thead", row(rows[0], "th")) if header else None
    return scrolling(tag("table", head, tag("tbody", (row(x, "td") for x in rows[header:]))))


def scrolling(content: Content) -> Markup:
    """For what may be wider than the window."""
    return tag("div", content, class_="scrolling")


def columns(contents: Iterable[Content]) -> Markup:
    """Side by side, where the window has room."""
    return tag("div", (tag("div", x) for x in contents), class_="columns")


def legend(entries: Iterable[tuple[str, str]]) -> Markup:
    """Each entry is the class that colours a swatch, and what it means."""
    items = (tag("li", tag("i", class_=f"swatch {style}"), words) for style, words in entries)
    return tag("ul", items, class_="legend")


def aside(*contents: Content) -> Markup:
    return tag("p", contents, class_="aside")


def _markup_of(content: Content) -> str:
    if isinstance(content, Markup):
        return content
    if isinstance(content, str):
        return html.escape(printable(content), quote=False)
    return "" if content is None else joined(*content)
