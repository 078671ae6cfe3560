"""If an operator of ours needs something private, so will other authors."""

import ast
from pathlib import Path

import pytest

from upwell import operators
from upwell.operators import _leniency, _shared

PACKAGES = sorted(path.parent for path in Path(operators.__file__).parent.glob("*/__init__.py"))
PUBLIC = {"upwell", "upwell.certificates", "upwell.content", "upwell.local"}


def imported_modules(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            yield node.module or ""
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)
def test_an_operator_imports_only_the_public_api_and_itself(package):
    modules = {module for file in package.rglob("*.py") for module in imported_modules(file)}
    ours = {module for module in modules if module.partition(".")[0] == "upwell"}
    assert "upwell" in ours
    others = {module for module in ours if not module.startswith(f"upwell.operators.{package.name}")}
    shared = {_shared.__name__, _leniency.__name__}
    assert others <= {*PUBLIC, *shared, "upwell._exports"}  # The last only names what the package exports.


@pytest.mark.parametrize("shared", [_shared, _leniency], ids=lambda shared: shared.__name__)
def test_what_the_operators_share_imports_only_the_public_api(shared):
    ours = {module for module in imported_modules(Path(shared.__file__)) if module.startswith("upwell")}
    assert ours <= {*PUBLIC, _shared.__name__}
