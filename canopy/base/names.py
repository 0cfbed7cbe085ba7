"""What an expression in a running function stands for, found without running any code."""

import ast
import inspect
from collections import ChainMap
from collections.abc import Iterator, Mapping
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from canopy.base.syntax import SCOPES, Tree

UNSURE = object()


class Names:
    """The variables of one function, as they are at its `origin`: the node that is running."""

    def __init__(
        self, tree: Tree, origin: ast.AST, local: Mapping[str, Any], outer: Mapping[str, Any]
    ) -> None:
        self.tree, self.origin, self.scope = tree, origin, tree.scope(origin)
        self._local = local
        self._all: Mapping[str, Any] = ChainMap(local, outer)  # type: ignore[arg-type]

    def value(self, node: ast.AST, is_next: bool) -> Any:
        """What a name or an attribute will be when the node runs, or `UNSURE`.

        `is_next` says that the node runs after the origin, with no jump back to before that.
        """
        if isinstance(node, ast.Attribute):
            if self._may_change(f".{node.attr}", node, is_next):
                return UNSURE
            return _attribute(self.value(node.value, is_next), node.attr)
        if not isinstance(node, ast.Name) or self._may_change(node.id, node, is_next):
            return UNSURE
        return self.present(node.id)

    def present(self, name: str) -> Any:
        is_local = self.tree.bindings(self.scope, name) and name not in self.tree.declared
        variables = self._local if is_local and type(self.scope) is not ast.Module else self._all
        return variables.get(name, UNSURE)

    def sources(self, node: ast.AST) -> Iterator[Any]:
        """All that the value of an expression may come from: objects, and classes to be defined."""
        nodes, seen = [node], set()
        for part in (x for root in nodes for x in ast.walk(root)):
            if isinstance(part, ast.Attribute):
                yield self.value(part, False)
            elif isinstance(part, ast.Name) and part.id not in seen:
                seen.add(part.id)
                yield self.present(part.id)
                for binding in self.tree.bindings(self.scope, part.id):
                    if isinstance(binding, ast.ClassDef):
                        yield binding
                    elif not isinstance(binding, ast.arg):
                        place = self.tree.statement(binding)
                        nodes.append(getattr(place, "iter", place))

    def _may_change(self, name: str, use: ast.AST, is_next: bool) -> bool:
        tree, origin = self.tree, self.origin
        for scope in filter(lambda x: isinstance(x, SCOPES), tree.ancestors(use)):
            if scope is self.scope:
                break
            if tree.bindings(scope, name):
                return True
        bindings = [x for x in tree.bindings(self.scope, name) if not isinstance(x, ast.arg)]
        if any(isinstance(x, ast.comprehension) for one in bindings for x in tree.ancestors(one)):
            return True
        if is_next and tree.statement(use) is tree.statement(origin):
            return False
        repeated = tree.loops(use) - tree.loops(origin) if is_next else tree.loops(origin)
        for binding in bindings:
            place = tree.statement(binding)
            bound = _end(binding if hasattr(place, "body") else place)
            is_between = _end(origin) <= bound and (not is_next or bound <= _end(use))
            if is_between or repeated & tree.loops(binding):
                return True
        return name in tree.declared


def _end(node: Any) -> tuple[int, int]:
    return node.end_lineno, node.end_col_offset


def _attribute(owner: Any, name: str) -> Any:
    kind = type(owner)
    if owner is UNSURE or inspect.isfunction(kind.__getattribute__):
        return UNSURE
    found = inspect.getattr_static(owner, name, UNSURE)
    is_own = issubclass(kind, type | ModuleType) or name in getattr(owner, "__dict__", ())
    if type(found) is staticmethod:
        return found.__func__
    if is_own or not hasattr(type(found), "__get__"):
        return found
    if type(found) is FunctionType:
        return MethodType(found, owner)
    return getattr(owner, name, UNSURE) if type(found) is MemberDescriptorType else UNSURE
