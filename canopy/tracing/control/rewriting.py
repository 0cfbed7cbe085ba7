"""Rewrite a function so that both arms of an `if` can run in one trace, and a loop can stay one.

Without this each `if` on a site's value doubles the number of paths. The rewritten code calls
`branching.Branches`, and does just what the original did wherever a condition is a plain one.
"""

import ast
import copy
import itertools
from collections.abc import Iterator
from typing import Any

from canopy.base.syntax import bound_by
from canopy.tracing.control import exits
from canopy.tracing.control.templates import RUNTIME, UNMERGED, expression, statements

ADDED = "__added__"  # a parameter that tells the lambdas made here from the user's
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_NOT_IN_A_LAMBDA = (ast.Await, ast.NamedExpr, ast.Yield, ast.YieldFrom)
_TESTS: dict[type, tuple[str, bool]] = {
    ast.In: ("contains", False),
    ast.NotIn: ("contains", True),
    ast.Is: ("same", False),
    ast.IsNot: ("same", True),
}
_SPANNING = "range", "enumerate", "zip", "reversed"
_MERGEABLE = (
    *(ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Pass, ast.FunctionDef),
    *(ast.If, ast.For, ast.While, ast.With, ast.Break, ast.Continue),
)


class Rewriter(ast.NodeTransformer):
    """Turns each `if`, `and`, `or`, loop and lookup of a function into a call on `Branches`."""

    def __init__(self, prefix: str) -> None:
        self._keys = (f"{prefix}:{number}" for number in itertools.count())
        self._forks = (f"{UNMERGED}fork{number}__" for number in itertools.count())

    def visit_FunctionDef(self, node: exits.Function) -> Any:
        node.body = exits.flagged_body(node)
        return self.generic_visit(node)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_If(self, node: ast.If) -> Any:
        is_mergeable = _is_mergeable(node.body + node.orelse)
        test, node.test = self._truth(node.test), ast.Constant(True)
        self.generic_visit(node)
        node.test = test
        if not is_mergeable:
            return node
        fork, names = next(self._forks), sorted(set(_assigned(node.body + node.orelse)))
        rebind = _rebinding(names, fork)
        start, first, switch, second, join = statements(
            f"{fork} = {RUNTIME}.fork({next(self._keys)!r}, None, {RUNTIME}.locals(), {names!r})\n"
            f"if {fork}.runs_first: pass\n"
            f"if {fork}.merging: {fork}.switch({RUNTIME}.locals()){rebind}\n"
            f"if {fork}.runs_second: pass\n"
            f"if {fork}.merging: {fork}.join({RUNTIME}.locals()){rebind}\n",
            node,
        )
        start.value.args[1] = test
        first.body, second.body = node.body, node.orelse or second.body
        return [start, first, switch, second, join]

    def visit_For(self, node: ast.For) -> Any:
        flag, loop = getattr(node, "flag", None), next(self._forks)
        if not _may_be_led(node):
            return self.generic_visit(node)
        (bind,) = statements(f"target = {loop}.item", node)
        bind.targets, trip = [node.target], [bind, *node.body]
        if flag is not None:
            text = f"if {RUNTIME}.is_looping({loop}, {flag}): pass\nelse: {flag} = False"
            (guard,) = statements(text, node)
            guard.body, trip = trip, [guard]
        return self._led(node, loop, self._items(node.iter), flag or "True", trip)

    def visit_While(self, node: ast.While) -> Any:
        """The test comes before the loop and again at the end of its body."""
        flag, loop = getattr(node, "flag", None), next(self._forks)
        if not _may_be_led(node):
            return self.generic_visit(node)
        more = f"__more_{node.lineno}_{node.col_offset}__"
        first, last = statements(
            f"{more} = 0\nif {flag or True}: {more} = 0\nelse: {more} = False", node
        )
        for assignment in first, last.body[0]:
            assignment.value = _Truth(copy.deepcopy(node.test))
        items = expression(f"{RUNTIME}.WHILE", node)
        trip = [*node.body, *([last] if flag else last.body)]
        return [self.visit(first), *self._led(node, loop, items, more, trip)]

    def visit__Truth(self, node: "_Truth") -> Any:
        return self._truth(node.value)

    def _led(
        self, node: ast.For | ast.While, loop: str, items: ast.expr, looping: str, trip: list[Any]
    ) -> list[ast.stmt]:
        trip = self._block(trip)
        names = sorted(set(_assigned(trip)))
        bound = names if _is_whole(trip) else None
        rebind = f"if {loop}.rebinds: pass{_rebinding(names, loop)}\n"
        start, repeat, end = statements(
            f"{loop} = {RUNTIME}.trips({next(self._keys)!r}, {bound!r})\n"
            f"while {loop}.goes_on({looping}, {RUNTIME}.locals()):\n"
            f"    {rebind}"
            f"    with {loop}: pass\n"
            f"{rebind}",
            node,
        )
        start.value.args.append(items)
        repeat.body[1].body = trip
        return [start, repeat, end, *self._block(node.orelse)]

    def _block(self, block: list[ast.stmt]) -> list[ast.stmt]:
        holder = ast.Module(block, [])
        self.generic_visit(holder)
        return holder.body

    def _items(self, node: ast.expr, in_a_for: bool = True) -> Any:
        """Ranges and slices may have ends that are a site's values."""
        told = expression(repr(in_a_for), node)
        match node:
            case ast.Call(ast.Name(name) as function) if name in _SPANNING:
                call = _call(
                    "called",
                    node,
                    told,
                    function,
                    *(map(self._items if in_a_for else self.visit, node.args)),
                )
                call.keywords = list(map(self.visit, node.keywords))
                return call
            case ast.Subscript(value, ast.Slice(start, stop, step), ast.Load()):
                ends = (self.visit(x or expression("None", node)) for x in (start, stop, step))
                return _call("sliced", node, told, self.visit(value), *ends)
        return self.visit(node)

    def visit_Call(self, node: ast.Call) -> Any:
        is_range = isinstance(node.func, ast.Name) and node.func.id == "range"
        return self._items(node, in_a_for=False) if is_range else self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        if _must_stay(node.body) or _must_stay(node.orelse):
            return self.generic_visit(node)
        arms = (_thunk(self.visit(arm)) for arm in (node.body, node.orelse))
        return self._branching_call("choose", node, self._truth(node.test), *arms)

    def visit_BoolOp(self, node: ast.BoolOp, as_truth: bool = False) -> Any:
        if any(map(_must_stay, node.values[1:])):
            return self.generic_visit(node)
        *firsts, rest = map(self._truth if as_truth else self.visit, node.values)
        method = "both" if isinstance(node.op, ast.And) else "either"
        for first in reversed(firsts):
            rest = self._branching_call(method, first, first, _thunk(rest))
        return rest

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return _call("negate", node, self._truth(node.operand))
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> Any:
        operands = [node.left, *node.comparators]
        if len(operands) == 2 and type(node.ops[0]) in _TESTS:
            method, is_negated = _TESTS[type(node.ops[0])]
            found = _call(method, node, *map(self.visit, operands))
            return _call("negate", node, found) if is_negated else found
        if len(operands) == 2 or any(map(_must_stay, operands[2:])):
            return self.generic_visit(node)
        # `a < b < c` is `(lambda x, y: x < y and y < c)(a, b)`, which evaluates `b` once.
        chain = expression(f"(lambda {ADDED}, __y__: {ADDED} < __y__ and __y__ < 0)()", node)
        first, rest = chain.func.body.values
        first.ops, rest.ops, rest.comparators = node.ops[:1], node.ops[1:], operands[2:]
        chain.args = operands[:2]
        return self.visit(chain)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        if isinstance(node.slice, ast.Slice) and isinstance(node.ctx, ast.Load):
            return self._items(node, in_a_for=False)
        self.generic_visit(node)
        has_slice = any(isinstance(part, ast.Slice) for part in ast.walk(node.slice))
        if has_slice or not isinstance(node.ctx, ast.Load):
            return node
        return _call("item", node, node.value, node.slice)

    def _truth(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.BoolOp):
            return _call("truth", node, self.visit_BoolOp(node, as_truth=True))
        return _call("truth", node, self.visit(node))

    def _branching_call(self, method: str, where: ast.expr, *args: ast.expr) -> ast.expr:
        return _call(method, where, expression(repr(next(self._keys)), where), *args)


class _Truth(ast.expr):
    """The truth of an expression that is yet to be rewritten."""

    _fields = ("value",)
    value: ast.expr

    def __init__(self, value: ast.expr) -> None:
        self.value = value


def _rebinding(names: list[str], holder: str) -> str:
    return "".join(f"; {name} = {holder}.values[{name!r}]" for name in names)


def _may_be_led(loop: ast.For | ast.While) -> bool:
    """A real `break` would skip the `else`, and a `continue` the test."""
    return all(isinstance(x, ast.Return) for x in exits.exits(loop.body))


def _is_whole(block: list[ast.stmt]) -> bool:
    """Whether it can only be left at its end, or by an error."""
    yields = (isinstance(x, ast.Yield | ast.YieldFrom) for x in exits.own_nodes(block))
    return not (any(exits.exits(block)) or any(yields))


def _call(method: str, where: ast.expr, *args: ast.expr) -> ast.Call:
    call: ast.Call = expression(f"{RUNTIME}.{method}()", where)
    call.args += args
    return call


def _thunk(body: ast.expr) -> ast.expr:
    thunk: ast.Lambda = expression(f"lambda {ADDED}=None: 0", body)
    thunk.body = body
    return thunk


def _must_stay(node: ast.AST) -> bool:
    """Whether `node` would mean something else inside a lambda."""
    return any(
        isinstance(part, _NOT_IN_A_LAMBDA) or (isinstance(part, ast.Name) and part.id == "super")
        for part in ast.walk(node)
    )


def _is_mergeable(arms: list[ast.stmt]) -> bool:
    inner = (x for x in exits.own_nodes(arms) if isinstance(x, ast.stmt))
    return _is_whole(arms) and all(isinstance(x, _MERGEABLE) for x in inner)


def _assigned(nodes: list[Any]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.alias | ast.MatchAs | ast.MatchStar | ast.MatchMapping):
            yield from filter(None, [bound_by(node), *_assigned(list(ast.iter_child_nodes(node)))])
        elif isinstance(node, ast.Name):
            if isinstance(node.ctx, ast.Store) and not node.id.startswith(UNMERGED):
                yield node.id
        elif isinstance(node, _COMPREHENSIONS):
            yield from (x.target.id for x in ast.walk(node) if isinstance(x, ast.NamedExpr))
        elif not isinstance(node, ast.Lambda):
            yield from _assigned(list(ast.iter_child_nodes(node)))
