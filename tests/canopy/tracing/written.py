"""Tasks that a test writes as text, and that have a file as a user's do."""

import textwrap

HEADER = """\
import cmath, contextvars, copy, functools, itertools, math, operator, os, random, types
import numpy as np
"""


def source(body, before="", parameters="site, x, n, row, out"):
    parts = textwrap.dedent(before), f"async def task({parameters}):", _indented(body)
    return HEADER + "\n".join(parts) + "\n"


def module(text, file):
    """Its globals. With no file, it is as if typed at a prompt."""
    scope = {"__name__": "written"}
    if file is not None:
        file.write_text(text)
    exec(compile(text, "<prompt>" if file is None else str(file), "exec"), scope)
    return scope


def marked_lines(text):
    """The numbers of those that end in `#!`."""
    return [n for n, line in enumerate(text.splitlines(), 1) if line.endswith("#!")]


def _indented(body):
    return textwrap.indent(textwrap.dedent(body), "    ")
