"""What upwell makes public, found in the code. The manual's reference and the record in tests/public list it."""

import ast
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

import click

from upwell import Operator
from upwell.cli.arguments.flags import Flags
from upwell.cli.arguments.targets import built_in_names
from upwell.cli.main import upwell as root_command
from upwell.testing import plugin

HANDED_OUT = {
    *(f"upwell.{name}" for name in ("Api", "Context", "Diagnosis", "Host", "Progress", "WaitResult")),
    *(f"upwell.testing.{name}" for name in ("Account", "Contract", "Proxy", "Relay", "Request", "Running", "Spawned")),
}
"""Classes that users are given and never make, so their constructors are not public."""


@dataclass(frozen=True)
class Fixture:
    """One of the pytest plugin's."""

    name: str
    scope: str
    summary: str


def packages() -> list[ModuleType]:
    """Return the packages whose `__all__` is public."""
    names = [
        "",
        ".certificates",
        ".content",
        ".local",
        ".testing",
        *(f".operators.{name}" for name in built_in_names()),
    ]
    return [import_module(f"upwell{name}") for name in names]


def operators() -> dict[str, Operator]:
    """Return the operators that ship, by the name that `upwell run` takes."""
    return {name: import_module(f"upwell.operators.{name}").operator for name in built_in_names()}


def commands() -> Iterator[click.Context]:
    """Yield a context for `upwell`, and one for each command below it."""
    settings = {"help_option_names": ["-h", "--help"], "terminal_width": 100}
    return _with_subcommands(click.Context(root_command, info_name="upwell", **settings))


def own_flags(operator: Operator) -> list[click.Option]:
    """Return the flags that `operator` adds to the commands that run it."""
    return Flags(filter(None, [operator.options_type]), taken=()).options


def fixtures() -> list[Fixture]:
    """Return the pytest plugin's fixtures. They are read from its source, as pytest keeps their settings private."""
    found: dict[str, Fixture] = {}
    for node in ast.walk(ast.parse(inspect.getsource(plugin))):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and not node.name.startswith("_"):
            for decorator in (each for each in node.decorator_list if ".fixture" in ast.unparse(each)):
                settings = {keyword.arg: keyword.value for keyword in getattr(decorator, "keywords", ())}
                scope = ast.literal_eval(settings["scope"]) if "scope" in settings else "function"
                found.setdefault(node.name, Fixture(node.name, scope, ast.get_docstring(node) or ""))
    return [found[name] for name in sorted(found)]


def _with_subcommands(ctx: click.Context) -> Iterator[click.Context]:
    yield ctx
    if isinstance(ctx.command, click.Group):
        for name in ctx.command.list_commands(ctx):
            if command := ctx.command.get_command(ctx, name):
                yield from _with_subcommands(click.Context(command, parent=ctx, info_name=name))
