"""Find a function's source, and compile it again as `rewriting` has changed it."""

import __future__

import ast
import functools
import inspect
import linecache
from collections.abc import Iterator
from types import CodeType

from canopy.tracing.control import exits
from canopy.tracing.control.rewriting import ADDED, Rewriter


def with_merging_branches(code: CodeType) -> CodeType:
    """The rewritten code, or `code` itself if its source is not at hand."""
    return _rewritten(code, code.co_filename, "".join(linecache.getlines(code.co_filename)))


def should_have_source(code: CodeType) -> bool:
    """Whether only a missing or an edited file can keep it from being rewritten, as a rule."""
    return not code.co_filename.startswith("<") and code.co_name != "<lambda>"


@functools.lru_cache(maxsize=512)
def _rewritten(code: CodeType, filename: str, source: str) -> CodeType:
    try:
        for unit in _units(ast.parse(source), code.co_firstlineno):
            if _find(code, unit) == code:  # or else the file has changed since it was imported
                rewriter = Rewriter(f"{filename}:{code.co_firstlineno}:{code.co_name}")
                new = _find(code, ast.fix_missing_locations(rewriter.visit(unit)))
                return new if new and set(new.co_freevars) == set(code.co_freevars) else code
    except (SyntaxError, IndexError, ValueError, RecursionError):
        pass
    return code


def _units(module: ast.Module, line: int) -> Iterator[ast.Module]:
    """The statement that holds `line`, as it may have been compiled.

    Calls on imported names compile differently, and a notebook compiles statements apart.
    """
    statement = module.body[sum((part.end_lineno or 0) < line for part in module.body)]
    nodes = exits.own_nodes(module.body)
    imports = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    yield ast.Module([*imports, statement], [])
    yield ast.Module([statement], [])


def _find(like: CodeType, unit: ast.Module) -> CodeType | None:
    def walk(code: CodeType) -> Iterator[CodeType]:
        yield code
        for inner in filter(inspect.iscode, code.co_consts):
            yield from walk(inner)

    flags = like.co_flags & __future__.annotations.compiler_flag
    compiled = compile(unit, like.co_filename, "exec", flags, dont_inherit=True)
    identity = like.co_qualname, like.co_firstlineno
    own = (code for code in walk(compiled) if ADDED not in code.co_varnames)
    found = [code for code in own if (code.co_qualname, code.co_firstlineno) == identity]
    return found[0] if len(found) == 1 else None
