"""Tell from a program's source that a number can never steer it.

`float(x)` and `math.sqrt(x)` must give a plain float, whose later tests nothing can see. So an
unknown turns into a NaN only where the source shows that it is merely computed with, printed,
passed to a predicted sweep or given as the program's result.
"""

import ast
import builtins
import inspect
import sys
from collections import ChainMap
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any, TypeVar

import numpy as np

from canopy.base import trust
from canopy.base.names import UNSURE, Names
from canopy.base.syntax import tree_of

_HOLDING = (ast.Tuple, ast.List, ast.JoinedStr, ast.FormattedValue, ast.Await)
_CONTAINERS = (ast.List, ast.Dict, ast.ListComp, ast.DictComp)
_ABOUT_VALUES = (ValueError, ArithmeticError, ZeroDivisionError, OverflowError, FloatingPointError)
_DEEPEST = 8  # helpers within helpers

F = TypeVar("F", bound=Callable[..., Any])

_result_takers: set[CodeType] = set()
_sweeps: set[Callable[..., Any]] = set()


def takes_result(function: F) -> F:
    """Mark a function that calls a whole program, and decides nothing on what that returns."""
    _result_takers.add(function.__code__)
    return function


def takes_unknowns(method: F) -> F:
    """Mark a method that makes an unknown of each NaN, if its owner's `predict` is true."""
    _sweeps.add(method)
    return method


def is_harmless(frame: FrameType | None, to_files: bool) -> bool:
    """Whether `frame` is calling a conversion that keeps a NaN, whose value decides nothing.

    `to_files` says whether the value may be printed to a file.
    """
    flow, call = _running(frame, to_files)
    return flow is not None and isinstance(call, ast.Call) and flow.converts(call)


def _running(frame: FrameType | None, to_files: bool) -> tuple["_Flow | None", ast.AST | None]:
    tree = frame and tree_of(frame.f_code)
    if frame is None or tree is None or (node := tree.running(frame)) is None:
        return None, None
    while frame.f_code.co_name == "<listcomp>" and frame.f_back is not None:
        frame = frame.f_back
    own, outer = frame, frame.f_globals
    names = Names(tree, node, frame.f_locals, ChainMap(outer, frame.f_builtins))
    # Later cells of a notebook see its globals, and so does whatever imports a module.
    is_script = outer.get("__file__") == frame.f_code.co_filename and (
        outer.get("__name__") == "__main__" or outer.get("__spec__") is None
    )
    return _Flow(names, lambda: _is_harmless_result(own, to_files), to_files, is_script), node


def _is_harmless_result(frame: FrameType, to_files: bool) -> bool:
    if frame.f_back is not None and frame.f_back.f_code in _result_takers:
        return True
    flow, node = _running(frame.f_back, to_files)
    call = node.value if isinstance(node, ast.Await) else node
    if flow is None or not isinstance(call, ast.Call):
        return False
    callee, code = flow.names.value(call.func, True), frame.f_code
    if callee is UNSURE and isinstance(call.func, ast.Attribute) and code.co_argcount:
        owner = frame.f_locals.get(code.co_varnames[0])
        callee = inspect.getattr_static(type(owner), call.func.attr, None)
    callee = callee.__func__ if type(callee) is MethodType else callee
    return type(callee) is FunctionType and callee.__code__ is code and flow.computes(call, True)


class _Flow:
    """Follows a value through the names of one function, into its helpers and out of its `return`.

    `is_next` is as in `Names.value`, for the node that has the value.
    """

    def __init__(
        self,
        names: Names,
        may_return: Callable[[], bool],
        to_files: bool,
        is_script: bool = False,
        depth: int = 0,
    ) -> None:
        self.names, self._tree, self._scope = names, names.tree, names.scope
        self._may_return, self._to_files = may_return, to_files
        self._is_script, self._depth = is_script, depth
        self._followed: set[tuple[ast.AST, str, ast.AST | None]] = set()

    def converts(self, call: ast.Call) -> bool:
        """Whether the call itself asks for the number, and all that follows is harmless."""
        callee = self.names.value(call.func, True)
        if callee in trust.OF_ITEMS or callee in trust.FSUM:
            is_direct = len(call.args) == 1 and self._gives_items(call.args[0], callee)
        else:
            is_direct = callee in trust.CASTS or callee in trust.MATH or callee in trust.NUMPY
        return is_direct and self._keeps_a_nan(call, callee, True) and self.computes(call, True)

    def computes(self, node: ast.AST, is_next: bool) -> bool:
        """As `is_harmless`, for a step that may raise on some values. To catch that is a test."""
        for outer in self._tree.ancestors(node):
            caught = [x.type for x in getattr(outer, "handlers", ()) if x.type]
            caught += [x.context_expr for x in getattr(outer, "items", ())]
            for name in (x for root in caught for x in ast.walk(root) if isinstance(x, ast.Name)):
                if any(self.names.present(name.id) is kind for kind in _ABOUT_VALUES):
                    return False
        return self.is_harmless(node, is_next)

    def is_harmless(self, node: ast.AST, is_next: bool) -> bool:
        match use := self._tree.parent[node]:
            case ast.Expr():
                return True
            case ast.UnaryOp(op):
                return not isinstance(op, ast.Not) and self.is_harmless(use, is_next)
            case ast.BinOp(left, _, right):
                other = right if node is left else left
                return self._is_plain(other, is_next) and self.computes(use, is_next)
            case ast.Subscript(whole, _, context) if node is whole:
                return not isinstance(context, ast.Load) or self.is_harmless(use, is_next)
            case ast.Dict(keys):
                return node not in keys and self.is_harmless(use, is_next)
            case ast.ListComp(item):
                return node is item and self.is_harmless(use, is_next)
            case ast.Attribute(_, name):
                return name == "append" and self._is_new(node, _CONTAINERS)
            case ast.Call(function) if node is not function:
                return self._as_argument(use, node, is_next)
            case ast.keyword() if isinstance(call := self._tree.parent[use], ast.Call):
                return self._as_argument(call, use, is_next)
            case ast.Assign(targets):
                return all(self._kept_in(x, use if is_next else None) for x in targets)
            case ast.AnnAssign(target):
                return self._kept_in(target, use if is_next else None)
            case ast.AugAssign(target):
                return self._is_private(target, is_next) and self._kept_in(target, None)
            case ast.Return():
                return self._tree.scope(node) is self._scope and self._may_return()
        return isinstance(use, _HOLDING) and self.is_harmless(use, is_next)

    def follow(self, scope: ast.AST, name: str, assignment: ast.AST | None) -> bool:
        """Whether all uses of a variable are harmless. Its `assignment` is one that `is_next`."""
        tree = self._tree
        if (scope, name, assignment) in self._followed:
            return True
        self._followed.add((scope, name, assignment))
        nodes = list(ast.walk(scope))
        named = {x.id for x in nodes if isinstance(x, ast.Name)}
        if any(self.names.present(x) in trust.REFLECTION for x in named):
            return False
        if any(getattr(x, "attr", "") in ("f_locals", "f_globals", "modules") for x in nodes):
            return False
        updates = (tree.parent[x] for x in tree.bindings(scope, name))
        if not all(self._is_plain(x.value, False) for x in updates if isinstance(x, ast.AugAssign)):
            return False
        return all(
            self.is_harmless(use, assignment is not None and tree.follows(assignment, use))
            for use in tree.uses(scope, name)
        )

    def _as_argument(self, call: ast.Call, argument: ast.AST, is_next: bool) -> bool:
        function, callee = call.func, self.names.value(call.func, is_next)
        is_append = isinstance(function, ast.Attribute) and function.attr == "append"
        if is_append and self._is_new(container := function.value, _CONTAINERS):  # type: ignore[attr-defined]
            return self._kept_in(container, None)
        if callee in trust.PRINT or callee in trust.RICH_PRINT:
            files = (self.names.value(x.value, is_next) for x in call.keywords if x.arg == "file")
            return self._to_files or all(x is sys.stdout or x is sys.stderr for x in files)
        if trust.only_logs(callee):  # whose handlers may write to files
            return self._to_files and isinstance(argument, ast.expr)
        if type(callee) is MethodType and callee.__func__ in _sweeps:
            return bool(callee.__self__.predict)  # type: ignore[attr-defined]
        if self._keeps_a_nan(call, callee, is_next):
            others = (x for x in (*call.args, *call.keywords) if x is not argument)
            is_plain = callee in trust.CONTAINERS or all(self._is_plain(x, is_next) for x in others)
            return is_plain and self.computes(call, is_next)
        return self._into_helper(call, callee, argument, is_next)

    def _keeps_a_nan(self, call: ast.Call, callee: Any, is_next: bool) -> bool:
        if any(isinstance(x, ast.Starred) for x in call.args):
            return False
        if callee in trust.NUMPY or callee in trust.NUMPY_PAIRS:  # it may have `out`, or make ints
            dtypes = (self.names.value(x.value, is_next) for x in call.keywords if x.arg == "dtype")
            return (
                len(call.args) == 1 + (callee in trust.NUMPY_PAIRS)
                and all(x.arg in ("axis", "dtype") for x in call.keywords)
                and all(type(x) is type and np.dtype(x).kind in "fc" for x in dtypes)
            )
        known = trust.CASTS, trust.MATH, trust.OF_ITEMS, trust.FSUM, trust.OTHER_BUILTINS
        is_known = any(callee in x for x in known) or callee in trust.MEANS
        return is_known or (callee in trust.ROUND and len(call.args) == 2)

    def _gives_items(self, node: ast.AST, taker: Any) -> bool:
        """Whether going through it calls nothing but a conversion. A lazy iterator may test."""
        if isinstance(node, ast.Call) and self.names.value(node.func, True) in trust.MAP:
            mapped = self.names.value(node.args[0], True)
            is_trusted = len(node.args) == 2 and (mapped in trust.CASTS or mapped in trust.MATH)
            return is_trusted and self._is_eager(node.args[1])
        return taker in trust.FSUM and self._is_eager(node)

    def _is_eager(self, node: ast.AST) -> bool:
        value = self.names.value(node, True)
        if isinstance(node, ast.Call):
            callee = self.names.value(node.func, True)
            return type(callee) is MethodType and callee.__func__ in _sweeps
        is_written_out = isinstance(node, (ast.Tuple, ast.GeneratorExp, *_CONTAINERS))
        return is_written_out or isinstance(value, tuple | list | np.ndarray)

    def _into_helper(self, call: ast.Call, callee: Any, argument: ast.AST, is_next: bool) -> bool:
        function = callee.__func__ if type(callee) is MethodType else callee
        if type(function) is not FunctionType or self._depth == _DEEPEST:
            return False
        tree = tree_of(function.__code__)
        definition = tree.definition(function.__code__)
        if definition is None or any(isinstance(x, ast.Starred) for x in call.args):
            return False
        given: list[Any] = [None] * (function is not callee) + call.args
        parameters = definition.args
        positional = parameters.posonlyargs + parameters.args
        found = [x for x, value in zip(positional, given, strict=False) if value is argument]
        keyword = argument.arg if isinstance(argument, ast.keyword) else None
        found += [x for x in parameters.args + parameters.kwonlyargs if x.arg == keyword]
        if not found or inspect.isgeneratorfunction(function):
            return False
        known = {
            x.arg: self.names.value(y, is_next) for x, y in zip(positional, given, strict=False)
        }
        if function is not callee and positional:
            known[positional[0].arg] = callee.__self__
        outer = ChainMap(trust.free_variables(function), function.__globals__, vars(builtins))
        inner = _Flow(
            Names(tree, found[0], known, outer),
            lambda: self.computes(call, is_next),
            self._to_files,
            depth=self._depth + 1,
        )
        others = (x for x in (*call.args, *call.keywords) if x is not argument)
        is_plain = all(self._is_plain(x, is_next) for x in others)
        return is_plain and inner.follow(definition, found[0].arg, None)

    def _kept_in(self, target: ast.AST, assignment: ast.AST | None) -> bool:
        if isinstance(target, ast.Subscript):
            return self._is_new(target.value, _CONTAINERS) and self._kept_in(target.value, None)
        if isinstance(target, ast.Tuple):
            return all(self._kept_in(x, assignment) for x in target.elts)
        if not isinstance(target, ast.Name) or (scope := self._home(target)) is None:
            return False
        return self.follow(scope, target.id, assignment)

    def _home(self, variable: ast.Name) -> ast.AST | None:
        """The variable's scope, if all of its uses are in sight."""
        if variable.id in self._tree.declared:
            return None
        for scope in self._tree.ancestors(variable):
            if self._tree.bindings(scope, variable.id):
                is_open = isinstance(scope, ast.Module) and not self._is_script
                return None if is_open or isinstance(scope, ast.ClassDef) else scope
            if scope is self._scope:
                break
        return None

    def _is_new(self, node: ast.AST, kinds: tuple[type, ...], *makers: trust.Functions) -> bool:
        """Whether it is a variable that is only ever given a new object, which no other reaches."""
        if not isinstance(node, ast.Name) or (scope := self._home(node)) is None:
            return False
        bindings = self._tree.bindings(scope, node.id)
        for binding in (x for x in bindings if type(self._tree.parent[x]) is not ast.AugAssign):
            value = self._tree.assigned(binding)
            maker = self.names.value(value.func, False) if isinstance(value, ast.Call) else None
            if not (
                isinstance(value, kinds) or any(maker in x for x in (trust.CONTAINERS, *makers))
            ):
                return False
        return True

    def _is_private(self, target: ast.AST, is_next: bool) -> bool:
        """Whether `+=` on it changes nothing that another name reaches, and runs no user's code."""
        if not self._is_plain(target, is_next):
            return False
        if isinstance(target, ast.Subscript):  # it might hold another's list or array
            whole = self.names.value(target.value, is_next)
            items = (
                whole.values() if type(whole) is dict else whole if type(whole) is list else [[]]
            )
            return all(isinstance(x, int | float | complex) for x in items)
        kinds = (*_CONTAINERS, ast.Constant, ast.BinOp)
        is_number = isinstance(self.names.present(getattr(target, "id", "")), int | float | complex)
        return is_number or self._is_new(target, kinds, trust.CASTS, trust.MATH, trust.NEW_ARRAYS)

    def _is_plain(self, operand: ast.AST, is_next: bool) -> bool:
        """Whether no operator of a user's class can get the value through this operand."""
        if (value := self.names.value(operand, is_next)) is not UNSURE:
            return not trust.reaches_operators([value])
        sources = list(self.names.sources(operand))
        return ast.ClassDef not in map(type, sources) and not trust.reaches_operators(sources)
