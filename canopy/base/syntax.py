"""A source file's syntax, with what has to be asked of it again and again."""

import ast
import functools
import itertools
import linecache
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType, FrameType

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.Module)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)


class Tree:
    """Each node's parent and scope, and where each name is used and bound."""

    def __init__(self, module: ast.Module) -> None:
        self.parent = {child: x for x in ast.walk(module) for child in ast.iter_child_nodes(x)}
        self.declared: set[str] = set()  # global or nonlocal, anywhere
        self._spans: dict[tuple[int | None, ...], ast.AST] = {}
        self._functions: dict[tuple[int, str], ast.FunctionDef] = {}
        self._uses: dict[str, list[ast.Name]] = defaultdict(list)
        self._bindings: dict[tuple[ast.AST, str], list[ast.AST]] = defaultdict(list)
        for node in self.parent:
            if isinstance(node, ast.Call | ast.Await):
                self._spans[node.lineno, node.end_lineno, node.col_offset, node.end_col_offset] = (
                    node
                )
            elif isinstance(node, ast.Global | ast.Nonlocal):
                self.declared.update(node.names)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                self._uses[node.id].append(node)
            elif isinstance(node, ast.FunctionDef):
                line = min([node.lineno, *(x.lineno for x in node.decorator_list)])
                self._functions[line, node.name] = node
            if name := bound_by(node):
                self._bindings[self.scope(node), name].append(node)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parent:
            node = self.parent[node]
            yield node

    def scope(self, node: ast.AST) -> ast.AST:
        return next(x for x in self.ancestors(node) if isinstance(x, SCOPES))

    def statement(self, node: ast.AST) -> ast.stmt:
        return next(x for x in (node, *self.ancestors(node)) if isinstance(x, ast.stmt))

    def loops(self, node: ast.AST) -> set[ast.AST]:
        return {x for x in self.ancestors(node) if isinstance(x, _LOOPS)}

    def uses(self, scope: ast.AST, name: str) -> list[ast.Name]:
        """In the scope, and in those within it."""
        return [x for x in self._uses.get(name, ()) if scope in self.ancestors(x)]

    def bindings(self, scope: ast.AST, name: str) -> list[ast.AST]:
        """An attribute's name begins with a dot."""
        return self._bindings.get((scope, name), [])

    def assigned(self, binding: ast.AST) -> ast.AST | None:
        """The expression whose value a name is given, if it is the only one to get it."""
        place = self.parent[binding]
        if isinstance(place, ast.Tuple):
            values = getattr(self.assigned(place), "elts", [])
            is_paired = len(values) == len(place.elts) and ast.Starred not in map(type, values)
            return values[place.elts.index(binding)] if is_paired else None  # type: ignore[arg-type]
        is_alone = isinstance(place, ast.Assign) and len(place.targets) == 1
        return getattr(place, "value", None) if is_alone or type(place) is ast.AnnAssign else None

    def follows(self, statement: ast.AST, node: ast.AST) -> bool:
        """Whether the node lies later in the statement's own block, so that it has just run."""
        blocks = (x for _, x in ast.iter_fields(self.parent[statement]) if isinstance(x, list))
        block = next(x for x in blocks if statement in x)
        is_later = not {*block[block.index(statement) + 1 :]}.isdisjoint(self.ancestors(node))
        return is_later and self.scope(node) is self.scope(statement)

    def running(self, frame: FrameType) -> ast.AST | None:
        """The call or the `await` that the frame is in."""
        positions = frame.f_code.co_positions()
        return self._spans.get(next(itertools.islice(positions, frame.f_lasti // 2, None)))

    def definition(self, code: CodeType) -> ast.FunctionDef | None:
        return self._functions.get((code.co_firstlineno, code.co_name))


def tree_of(code: CodeType) -> Tree:
    """An empty one if the code has no source."""
    return _parsed("".join(linecache.getlines(code.co_filename)))


@functools.lru_cache(maxsize=16)
def _parsed(source: str) -> Tree:
    try:
        return Tree(ast.parse(source))
    except SyntaxError:
        return Tree(ast.parse(""))


def bound_by(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name, ast.Store() | ast.Del()) | ast.arg(name):
            return name
        case ast.Attribute(_, name, ast.Store() | ast.Del()):
            return f".{name}"
        case ast.alias(name, alias):
            return alias or name.partition(".")[0]
    return getattr(node, "name", None) or getattr(node, "rest", None)  # def, class, except, case
