"""Pieces of syntax for a rewritten function. Each takes the place of a line of the user's."""

import ast
from typing import Any

RUNTIME = "__canopy__"  # the global through which rewritten code reaches `branching.Branches`
UNMERGED = "__unmerged_"  # starts the names of the variables that a merge leaves alone


def statements(text: str, where: ast.AST) -> list[Any]:
    return [_placed(statement, where) for statement in ast.parse(text).body]


def expression(text: str, where: ast.AST) -> Any:
    return _placed(ast.parse(text, mode="eval").body, where)


def _placed(tree: ast.AST, where: ast.AST) -> Any:
    for node in ast.walk(tree):
        for name in node._attributes:  # noqa: SLF001  (public, as a named tuple's `_fields` is)
            setattr(node, name, getattr(where, name.replace("end_", "")))
    return tree
