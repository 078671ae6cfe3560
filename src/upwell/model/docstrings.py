"""The docstrings under a class's fields, which Python keeps nowhere but in the source."""

import ast
import functools
import inspect
import itertools
import re
import sys
from collections.abc import Iterator

from upwell._exports import defining_module


def class_doc(cls: type) -> str:
    """Return the class's own docstring, with the lines of each paragraph joined."""
    return _unwrapped(vars(cls).get("__doc__") or "")


def field_docs(cls: type) -> dict[str, str]:
    """Return the docstring of each field that has one, inherited fields included."""
    docs: dict[str, str] = {}
    for base in reversed(cls.__mro__):
        docs.update(_docs_by_class(defining_module(base)).get(base.__qualname__, {}))
    return docs


@functools.cache
def _docs_by_class(module: str) -> dict[str, dict[str, str]]:
    try:
        tree = ast.parse(inspect.getsource(sys.modules[module]))
    except (KeyError, OSError, TypeError, SyntaxError):  # No source: a REPL, a C extension, a file edited since.
        return {}
    return {name: dict(_field_docs(node)) for name, node in _classes(tree, "")}


def _classes(parent: ast.AST, prefix: str) -> Iterator[tuple[str, ast.ClassDef]]:
    """Yield each class below `parent` with its qualified name."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.ClassDef):
            yield prefix + node.name, node
            yield from _classes(node, f"{prefix}{node.name}.")
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from _classes(node, f"{prefix}{node.name}.<locals>.")
        elif not isinstance(node, ast.expr):
            yield from _classes(node, prefix)


def _field_docs(node: ast.ClassDef) -> Iterator[tuple[str, str]]:
    for pair in itertools.pairwise(node.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                yield name, _unwrapped(text)


def _unwrapped(text: str) -> str:
    # A line that starts a list item, or is indented, keeps its break.
    return re.sub(r"(?<=\S)\n(?![-*] )(?=\S)", " ", inspect.cleandoc(text))
