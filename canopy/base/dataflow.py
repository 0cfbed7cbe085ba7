"""Tell from a program's source that a number can never steer it.

`float(x)` and `math.sqrt(x)` must give a plain float, whose later tests nothing can see. So an
unknown turns into a NaN only where the source shows that it is merely computed with, printed,
passed to a sweep or given as the program's result.
"""

import ast
import functools
import itertools
import linecache
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, TypeVar

_PASSING = (
    *(ast.BinOp, ast.Tuple, ast.List, ast.Dict),
    *(ast.JoinedStr, ast.FormattedValue, ast.keyword, ast.Await),
)
_KEEP_A_NAN = {
    *("float", "complex", "abs", "pow", "sum", "dict", "list", "tuple"),
    *("sqrt", "cbrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "tanh", "fabs"),
    *("fsum", "mean", "array"),
}
_ENDS = {"print", "sweep", "sweep_async"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.Module)

F = TypeVar("F", bound=Callable[..., Any])

_result_takers: set[CodeType] = set()


def takes_result(function: F) -> F:
    """Mark a function that calls a whole program, and decides nothing on what that returns."""
    _result_takers.add(function.__code__)
    return function


def is_harmless(frame: FrameType | None, callee: str | None = None) -> bool:
    """Whether the value of the call that `frame` is making decides nothing.

    The call must be of the function `callee`, or else of a conversion that keeps a NaN.
    """
    if frame is None:
        return False
    if frame.f_code in _result_takers:
        return True
    tree = _parsed("".join(linecache.getlines(frame.f_code.co_filename)))
    position = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    call = tree.calls.get(position)
    if call is None or _name(call.func) not in (_KEEP_A_NAN if callee is None else [callee]):
        return False
    return _Flow(tree, frame, tree.scope(call)).is_harmless(call)


class _Tree:
    """A file's syntax, with each node's parent and each call by its position."""

    def __init__(self, module: ast.Module) -> None:
        self.module = module
        self.parent = {child: x for x in ast.walk(module) for child in ast.iter_child_nodes(x)}
        self.calls: dict[Any, ast.Call] = {
            (x.lineno, x.end_lineno, x.col_offset, x.end_col_offset): x
            for x in self.parent
            if isinstance(x, ast.Call)
        }

    def scope(self, node: ast.AST) -> ast.AST:
        parent = self.parent[node]
        return parent if isinstance(parent, _FUNCTIONS) else self.scope(parent)


@functools.lru_cache(maxsize=16)
def _parsed(source: str) -> _Tree:
    try:
        return _Tree(ast.parse(source))
    except SyntaxError:
        return _Tree(ast.parse(""))


class _Flow:
    """Follows a value through the names of one function, and out through its `return`."""

    def __init__(self, tree: _Tree, frame: FrameType, scope: ast.AST) -> None:
        self._tree, self._frame, self._scope = tree, frame, scope
        self._followed: set[str] = set()

    def is_harmless(self, node: ast.AST) -> bool:
        use = self._tree.parent[node]
        if isinstance(use, ast.Expr):
            return True
        if isinstance(use, ast.UnaryOp):
            return not isinstance(use.op, ast.Not) and self.is_harmless(use)
        if isinstance(use, _PASSING) or (isinstance(use, ast.Subscript) and node is use.value):
            return isinstance(getattr(use, "ctx", None), ast.Store) or self.is_harmless(use)
        if isinstance(use, ast.ListComp):
            return node is use.elt and self.is_harmless(use)
        if isinstance(use, ast.Attribute):
            return use.attr == "append"
        if isinstance(use, ast.Call):
            return self._as_argument(use)
        if isinstance(use, ast.Assign):
            return all(map(self._kept_in, use.targets))
        if isinstance(use, ast.AugAssign | ast.AnnAssign):
            return self._kept_in(use.target)
        is_result = isinstance(use, ast.Return) and self._tree.scope(use) is self._scope
        return is_result and is_harmless(self._frame.f_back, self._frame.f_code.co_name)

    def _as_argument(self, call: ast.Call) -> bool:
        name = _name(call.func)
        if name == "append" and isinstance(call.func, ast.Attribute):
            return self._is_new(call.func.value) and self._kept_in(call.func.value)
        keeps = name in _KEEP_A_NAN or (name == "round" and len(call.args) == 2)
        return name in _ENDS or (keeps and self.is_harmless(call))

    def _kept_in(self, target: ast.AST) -> bool:
        if isinstance(target, ast.Subscript):
            return self._is_new(target.value) and self._kept_in(target.value)
        if isinstance(target, ast.Tuple):
            return all(map(self._kept_in, target.elts))
        if not isinstance(target, ast.Name) or not self._is_own(target.id):
            return False
        if target.id in self._followed:
            return True
        self._followed.add(target.id)
        names = (x for x in ast.walk(self._scope) if isinstance(x, ast.Name) and x.id == target.id)
        return all(isinstance(x.ctx, ast.Store) or self.is_harmless(x) for x in names)

    def _is_new(self, container: ast.AST) -> bool:
        """Whether the name is only ever given a new list or dict, which nothing else can reach."""
        for node in ast.walk(self._scope):
            if (
                isinstance(node, ast.Name)
                and isinstance(node.ctx, ast.Store)
                and node.id == _name(container)
            ):
                place: Any = self._tree.parent[node]
                value = getattr(place, "value", None)
                if isinstance(place, ast.Tuple):
                    values = getattr(getattr(self._tree.parent[place], "value", None), "elts", [])
                    value = dict(zip(place.elts, values, strict=False)).get(node)
                if not isinstance(value, ast.List | ast.Dict):
                    return False
        return True

    def _is_own(self, name: str) -> bool:
        """Whether all uses of the name are in sight: it is neither a parameter nor from outside."""
        nodes = list(ast.walk(self._scope))
        if any(
            isinstance(x, ast.arg) and x.arg == name and self._tree.scope(x) is self._scope
            for x in nodes
        ):
            return False
        if any(isinstance(x, ast.Global | ast.Nonlocal) and name in x.names for x in nodes):
            return False
        return any(
            isinstance(x, ast.Name) and x.id == name and isinstance(x.ctx, ast.Store) for x in nodes
        )


def _name(function: ast.AST) -> str:
    return str(getattr(function, "id", getattr(function, "attr", "")))
