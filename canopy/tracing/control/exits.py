"""Turn `return`, `break` and `continue` into flags, so that the `if`s around them can merge.

    if small:                       if small:
        return 0                        value = 0; going = False
    return log(x)                   if going:
                                        value = log(x); going = False
                                    return value

An exit from a `try`, `with` or `match` stays as it is, and the `if`s around it fork.
A loop that has lost its exits has a `flag`, which is false at the sites that have left it.
"""

import ast
from collections.abc import Iterator
from typing import Any

from canopy.tracing.control.templates import RUNTIME, statements

Function = ast.FunctionDef | ast.AsyncFunctionDef

_GOING = "__going__"  # no exit has skipped the current line
_RUNNING = "__running__"  # the function has not returned
_VALUE = "__value__"
_LOOPS = (ast.For, ast.AsyncFor, ast.While)
_OWN_SCOPE = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


def flagged_body(function: Function) -> list[ast.stmt]:
    if not _is_suitable(function):
        return function.body
    first, last = function.body[0], function.body[-1]
    return [
        *statements(f"{_GOING} = True; {_VALUE} = {RUNTIME}.ABSENT", first),
        *_block([*function.body, *statements("return", last)], []),
        *statements(f"return {_VALUE}", last),
    ]


def exits(nodes: list[Any]) -> Iterator[ast.stmt]:
    """The statements that jump out of `nodes`."""
    for node in nodes:
        if isinstance(node, ast.Return | ast.Break | ast.Continue):
            yield node
        elif isinstance(node, _LOOPS):
            yield from (x for x in exits(node.body) if isinstance(x, ast.Return))
            yield from exits(node.orelse)
        elif not isinstance(node, (*_OWN_SCOPE, ast.expr)):
            yield from exits(list(ast.iter_child_nodes(node)))


def own_nodes(nodes: list[Any]) -> Iterator[ast.AST]:
    """`nodes` and all below them, short of the insides of inner functions."""
    for node in nodes:
        yield node
        if not isinstance(node, _OWN_SCOPE):
            yield from own_nodes(list(ast.iter_child_nodes(node)))


def _is_suitable(function: Function) -> bool:
    nodes = list(own_nodes(function.body))
    if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes):
        return False
    compound = [x for x in nodes if isinstance(x, ast.stmt) and hasattr(x, "body")]
    compound += [x for x in nodes if isinstance(x, ast.Match)]
    kept = exits([x for x in compound if not isinstance(x, ast.If | ast.For | ast.While)])
    conditional = exits([x for x in compound if isinstance(x, ast.If)])
    # A `break` that stayed would leave its loop's flag standing.
    return any(conditional) and all(isinstance(x, ast.Return) for x in kept)


def _block(block: list[ast.stmt], loops: list[str]) -> list[ast.stmt]:
    """`loops` has the flags of the loops around `block`, the innermost last."""
    for position, node in enumerate(block):
        before, rest = block[:position], block[position + 1 :]
        if isinstance(node, ast.Return | ast.Break | ast.Continue):
            return before + _exit(node, loops)
        if isinstance(node, ast.If | ast.For | ast.While):
            may_exit = any(exits([node]))
            lowered = _branch(node, loops) if isinstance(node, ast.If) else _loop(node, loops)
            after = _block(rest, loops)
            return (
                before + lowered + (_when(_GOING, after, rest[0]) if may_exit and rest else after)
            )
        if isinstance(node, ast.With | ast.Try) and not any(exits([node])):
            node.body = _block(node.body, loops)  # for the loops in there
    return block


def _exit(node: ast.stmt, loops: list[str]) -> list[ast.stmt]:
    if not isinstance(node, ast.Return):
        flags = [_GOING, loops[-1]] if isinstance(node, ast.Break) else [_GOING]
        return statements(f"{' = '.join(flags)} = False", node)
    lowered = statements(f"{_VALUE} = None; {' = '.join([_GOING, _RUNNING, *loops])} = False", node)
    lowered[0].value = node.value or lowered[0].value
    return lowered


def _branch(node: ast.If, loops: list[str]) -> list[ast.stmt]:
    node.body, node.orelse = _block(node.body, loops), _block(node.orelse, loops)
    return [node]


def _loop(node: ast.For | ast.While, loops: list[str]) -> list[ast.stmt]:
    if not any(exits(node.body)):
        node.body, node.orelse = _block(node.body, loops), _block(node.orelse, loops)
        return [node]
    looping = node.flag = f"__looping_{node.lineno}_{node.col_offset}__"  # type: ignore[union-attr]
    start, resume, end = statements(
        f"{looping} = {_RUNNING} = True; {looping} = {_RUNNING} = {_GOING} = True\n"
        f"{_GOING} = {_RUNNING}{' = False' * _only_returns(node)}",
        node,
    )
    orelse = _when(looping, _block(node.orelse, loops), node.orelse[0]) if node.orelse else []
    node.body, node.orelse = [resume, *_block(node.body, [*loops, looping])], []
    return [start, node, end, *orelse]


def _only_returns(loop: ast.For | ast.While) -> bool:
    """Whether it is a `while True` with no `break`, so that no site comes to what follows it."""
    test = loop.test if isinstance(loop, ast.While) else None
    is_endless = isinstance(test, ast.Constant) and bool(test.value)
    return is_endless and ast.Break not in map(type, exits(loop.body))


def _when(flag: str, body: list[ast.stmt], where: ast.stmt) -> list[ast.stmt]:
    # Setting the flag to what it is makes it a constant in each arm.
    guard = statements(f"if {flag}: {flag} = True\nelse: {flag} = False", where)
    guard[0].body += body
    return guard
