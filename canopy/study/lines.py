"""What each line of each task has cost, and the source that those lines lie in."""

import ast
import linecache
import os
from typing import Any, NamedTuple

from canopy.base.text import Table, clipped, counted
from canopy.schedule.census import Census, Line, LineCounts

REPEATS = (
    "A repeat is a read of a value that the node had already asked for in that sweep, or kept."
)

_LISTED = 20
_LONGEST_SOURCE = 100  # characters, in a table
_FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda
_NONE = LineCounts(0, 0, 0, 0)


class Excerpt(NamedTuple):
    """The lines `first` to `last` of a file: a function, or a lone line that lies in none."""

    file: str
    first: int
    last: int

    def holds(self, line: Line) -> bool:
        return self.file == line[0] and self.first <= line[1] <= self.last


class Lines:
    """The remote accesses of each task by line, over all sweeps that had a census.

    A file's text is taken when it is first met, so that a later edit does not shift the lines.
    """

    def __init__(self) -> None:
        self.costs: dict[str, dict[Line, LineCounts]] = {}
        self._heads: dict[str, dict[Line, None]] = {}  # where the functions of each name begin
        self._files: dict[str, list[str]] = {}
        self._functions: dict[str, list[Excerpt]] = {}

    def meet(self, task: str, census: Census) -> None:
        self.costs.setdefault(task, {})
        self._heads.setdefault(task, {})[census.task] = None
        for file, _ in census.task, *census.lines:
            if file not in self._files:
                linecache.checkcache(file)
                self._files[file] = linecache.getlines(file)

    def add(self, task: str, lines: dict[Line, LineCounts], times: int) -> None:
        for line, counts in lines.items():
            before = self.costs[task].get(line, _NONE)
            self.costs[task][line] = LineCounts(
                *(old + times * int(new) for old, new in zip(before, counts, strict=True))
            )

    def source(self, line: Line) -> str | None:
        text = self._files.get(line[0], [])
        return text[line[1] - 1].rstrip() if 0 < line[1] <= len(text) else None

    def excerpts(self, task: str) -> list[Excerpt]:
        """The task's own function, and then the others in which it makes remote accesses."""
        found: list[Excerpt] = []
        for line in *self._heads[task], *sorted(self.costs[task]):
            if self.source(line) is not None and not any(x.holds(line) for x in found):
                around = [x for x in self._functions_in(line[0]) if x.holds(line)]
                found.append(max(around, key=_innermost, default=Excerpt(*line, line[1])))
        return [x for x in found if not any(x != y and _covers(y, x) for y in found)]

    def rows(self) -> list[dict[str, Any]]:
        """Plain data, with the lines that have most remote accesses first."""
        rows: list[dict[str, Any]] = [
            {
                "task": task,
                "file": line[0] or None,
                "line": line[1] or None,
                "source": text.strip() if (text := self.source(line)) is not None else None,
                "remote_reads": counts.reads,
                "remote_writes": counts.writes,
                "repeats": counts.repeats,
                "bytes": counts.bytes,
            }
            for task, costs in self.costs.items()
            for line, counts in sorted(costs.items())
            if any(counts)
        ]
        return sorted(rows, key=lambda row: -row["remote_reads"] - row["remote_writes"])

    def parts(self) -> list[str | Table]:
        """A table for each task, of the dearest lines of all."""
        rows = self.rows()
        keys = ["remote_reads", "repeats", "remote_writes", "bytes"]
        if not any(row["remote_writes"] for row in rows):
            keys.remove("remote_writes")
        heading = ["line", *(key.removeprefix("remote_") for key in keys), "source"]
        parts: list[str | Table] = []
        for task in dict.fromkeys(row["task"] for row in rows[:_LISTED]):
            own = [row for row in rows[:_LISTED] if row["task"] == task]
            cells = [
                [
                    place_of((row["file"] or "", row["line"] or 0)),
                    *(f"{row[key]:,}" for key in keys),
                    clipped(row["source"] or "(no source)", _LONGEST_SOURCE),
                ]
                for row in sorted(own, key=lambda row: (row["file"] or "", row["line"] or 0))
            ]
            table = Table([heading, *cells], left=(0, len(heading) - 1))
            parts += [f"Remote accesses of {task}, by line", table]
        more = len(rows) - _LISTED
        rest = f" Left out: {counted(more, 'line')} with fewer accesses." if more > 0 else ""
        return [*parts, REPEATS + rest] if rows else []

    def _functions_in(self, file: str) -> list[Excerpt]:
        if file not in self._functions:
            try:
                nodes = list(ast.walk(ast.parse("".join(self._files[file]))))
            except (SyntaxError, ValueError, RecursionError):  # it has changed since it was run
                nodes = []
            self._functions[file] = [
                Excerpt(file, _first_line(node), node.end_lineno or node.lineno)
                for node in nodes
                if isinstance(node, _FUNCTIONS)
            ]
        return self._functions[file]


def place_of(line: Line) -> str:
    return f"{os.path.basename(line[0])}:{line[1]}" if line[0] else "unknown"


def _first_line(function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> int:
    return min(x.lineno for x in (function, *getattr(function, "decorator_list", ())))


def _covers(outer: Excerpt, inner: Excerpt) -> bool:
    return outer.holds((inner.file, inner.first)) and inner.last <= outer.last


def _innermost(excerpt: Excerpt) -> tuple[int, int]:
    return excerpt.first, excerpt.last
