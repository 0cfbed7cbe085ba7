"""Each task's source, with what each line costs beside it."""

import textwrap
from collections.abc import Iterator

from canopy.base.text import clipped, counted
from canopy.schedule.census import Line, LineCounts
from canopy.study.lines import REPEATS, Excerpt, Lines, place_of
from canopy.study.page.document import Page
from canopy.study.page.markup import Content, Markup, aside, scrolling, tag

_MOST_TASKS, _MOST_EXCERPTS, _MOST_LINES, _LONGEST_LINE = 40, 20, 120, 160
_OPEN_TASKS = 3
_CONTEXT = 2  # lines around one that costs, in a function that is too long to show


def add(page: Page, lines: Lines, whose: str) -> None:
    def accesses(task: str) -> int:
        return sum(x.reads + x.writes for x in lines.costs[task].values())

    tasks = sorted(lines.costs, key=accesses, reverse=True)
    shown = tasks[: page.most(_MOST_TASKS)]
    if more := len(tasks) - len(shown):
        page.leave_out(f"The source of {counted(more, 'task')} with fewer remote accesses.")
    listings = (
        tag(
            "details",
            tag(
                "summary",
                tag("code", clipped(task)),
                f" {accesses(task):,} remote access{'es' * (accesses(task) != 1)}",
            ),
            _listing(page, lines, task),
            open="" if not number or (number < _OPEN_TASKS and accesses(task)) else None,
        )
        for number, task in enumerate(shown)
    )
    about = aside(f"Remote accesses over all nodes and sweeps{whose}. {REPEATS}")
    page.add("Source", "What each line costs", about, listings)


def _listing(page: Page, lines: Lines, task: str) -> Content:
    costs = {line: counts for line, counts in lines.costs[task].items() if any(counts)}
    excerpts = lines.excerpts(task)
    excerpts.sort(key=lambda x: -sum(y.reads + y.writes for at, y in costs.items() if x.holds(at)))
    if (more := len(excerpts) - page.most(_MOST_EXCERPTS)) > 0:
        page.leave_out(f"{counted(more, 'function')} that {clipped(task)} calls.")
    scale = max((x.reads + x.writes for x in costs.values()), default=1)
    rows: list[Markup] = []
    for excerpt in excerpts[: page.most(_MOST_EXCERPTS)]:
        rows.append(_note(clipped(place_of((excerpt.file, excerpt.first))), "file"))
        rows += _rows(page, lines, excerpt, costs, scale)
    lost = [line for line in costs if lines.source(line) is None]
    if lost or not excerpts:
        rows.append(_note("The source was not found.", "file"))
    for line in lost[: page.most(_MOST_LINES)]:
        rows.append(_row("", clipped(place_of(line)), costs[line], scale))
    if (more := len(lost) - page.most(_MOST_LINES)) > 0:
        page.leave_out(f"{counted(more, 'line')} of {clipped(task)} whose source was not found.")
    heading = (tag("th", x) for x in ("reads", "repeats", "writes", "bytes", "line"))
    head = tag("thead", tag("tr", heading, tag("th", "source", class_="left")))
    return scrolling(tag("table", head, tag("tbody", rows), class_="listing"))


def _rows(
    page: Page, lines: Lines, excerpt: Excerpt, costs: dict[Line, LineCounts], scale: int
) -> Iterator[Markup]:
    file, first, last = excerpt
    numbers, most = list(range(first, last + 1)), page.most(_MOST_LINES, 2 + 2 * _CONTEXT)
    if len(numbers) > most:
        dear = sorted((n for n in numbers if (file, n) in costs), key=lambda n: costs[file, n])
        near = (n + step for n in dear[::-1] for step in range(-_CONTEXT, _CONTEXT + 1))
        wanted = dict.fromkeys([first, *dear[::-1], *(n for n in near if first <= n <= last)])
        numbers = sorted(list(wanted)[:most])
        page.leave_out(
            f"{counted(last - first + 1 - len(numbers), 'line')} of the function at "
            f"{clipped(place_of((file, first)))}, with fewer remote accesses or none."
        )
    whole = [(lines.source((file, n)) or "").expandtabs(4) for n in numbers]
    if any(len(text) > _LONGEST_LINE for text in whole):
        page.leave_out(f"The ends of lines of more than {_LONGEST_LINE} characters.")
    texts = textwrap.dedent("\n".join(clipped(x, _LONGEST_LINE) for x in whole)).split("\n")
    for before, number, text in zip([first - 1, *numbers], numbers, texts, strict=False):
        if number > before + 1:
            yield _note("⋮", "gap")
        yield _row(str(number), text, costs.get((file, number)), scale)
    if numbers[-1] < last:
        yield _note("⋮", "gap")


def _row(number: str, text: str, counts: LineCounts | None, scale: int) -> Markup:
    figures = (counts.reads, counts.repeats, counts.writes, counts.bytes) if counts else [None] * 4
    cells = (tag("td", None if x is None else f"{x:,}") for x in figures)
    share = None if counts is None else f"--share: {(counts.reads + counts.writes) / scale:.1%}"
    code = tag("td", tag("code", text), class_="left code", style=share)
    return tag("tr", cells, tag("td", number, class_="number"), code, class_=share and "costly")


def _note(text: str, style: str) -> Markup:
    return tag("tr", tag("td", colspan=5), tag("td", text, class_="left"), class_=style)
