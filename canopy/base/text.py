"""Quantities, paragraphs and tables, set for a terminal or a notebook."""

import html
import textwrap
from collections.abc import Collection, Iterable
from itertools import zip_longest

import attrs


def energy(joules: float) -> str:
    sizes = {"GJ": 1e9, "MJ": 1e6, "kJ": 1e3, "J": 1.0, "mJ": 1e-3, "µJ": 1e-6, "nJ": 1e-9}
    return _in_units(joules, sizes) or "0 J"


def duration(seconds: float) -> str:
    return _in_units(seconds, {"s": 1.0, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}) or "0 s"


def _in_units(amount: float, sizes: dict[str, float]) -> str | None:
    for unit, size in sizes.items():
        if amount >= size:
            return f"{amount / size:,.{2 if amount < 100 * size else 1}f} {unit}"
    return None


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def clipped(text: str, longest: int = 80) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot drive a terminal."""
    return "".join(x if x.isprintable() else repr(x)[1:-1] for x in text)


@attrs.frozen
class Table:
    """The columns in `left` are set to the left. The widest ones wrap to fit in `width`."""

    rows: list[list[str]]
    header: bool = True
    left: Collection[int] = (0,)
    width: int = 100
    spaced: bool = False  # a blank line between rows, for tables in which most rows wrap

    def text(self) -> str:
        rows = [list(map(printable, row)) for row in self.rows]
        widths = self._widths(rows)
        blocks = [self._lines(row, widths) for row in rows]
        if self.spaced:
            for block in blocks[self.header : -1]:
                block.append("")
        if self.header:
            blocks.insert(1, ["-" * (sum(widths) + 2 * len(widths) - 2)])
        return "\n".join(line for block in blocks for line in block)

    def html(self) -> str:
        def cell(text: str, tag: str, column: int) -> str:
            side = "left" if column in self.left else "right"
            text = html.escape(printable(text)).replace("  ", "&emsp;")
            return f'<{tag} style="text-align: {side}">{text}</{tag}>'

        rows = (
            "".join(cell(x, "th" if self.header and not n else "td", i) for i, x in enumerate(row))
            for n, row in enumerate(self.rows)
        )
        return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"

    def _widths(self, rows: list[list[str]]) -> list[int]:
        columns = list(zip(*rows, strict=True))
        widths = [max(map(len, column)) for column in columns]
        longest_word = [max(map(len, " ".join(column).split()), default=0) for column in columns]
        while sum(widths) + 2 * len(widths) - 2 > self.width:
            roomy = [i for i, width in enumerate(widths) if width > max(1, longest_word[i])]
            if not roomy:
                break
            widths[max(roomy, key=widths.__getitem__)] -= 1
        return widths

    def _lines(self, row: list[str], widths: list[int]) -> list[str]:
        cells = (
            [cell] if len(cell) <= width else textwrap.wrap(cell, width, break_on_hyphens=False)
            for cell, width in zip(row, widths, strict=True)
        )
        return [
            "  ".join(
                piece.ljust(widths[i]) if i in self.left else piece.rjust(widths[i])
                for i, piece in enumerate(line)
            ).rstrip()
            for line in zip_longest(*cells, fillvalue="")
        ]


def as_text(parts: Iterable[str | Table], width: int = 100) -> str:
    """Paragraphs and tables, with blank lines between them."""
    return "\n\n".join(
        part.text() if isinstance(part, Table) else _paragraph(part, width) for part in parts
    )


def as_html(parts: Iterable[str | Table]) -> str:
    body = "".join(
        part.html() if isinstance(part, Table) else f"<p>{html.escape(part)}</p>" for part in parts
    )
    # Without these classes a notebook typesets whatever lies between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _paragraph(text: str, width: int) -> str:
    return "\n".join(
        textwrap.fill(printable(line), width, break_long_words=False, break_on_hyphens=False)
        for line in text.split("\n")
    )
