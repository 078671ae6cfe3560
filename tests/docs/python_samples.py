"""Makes a module of a Python sample, by importing the names that it takes for granted."""

import ast
import inspect
import re
import symtable
import sys
import textwrap

import upwell
import upwell.local
import upwell.testing
from tests.docs import prelude
from tests.docs.samples import earlier
from upwell import Operator

_HOMES = {
    name: module.__name__ for module in (upwell.local, upwell.testing, upwell, prelude) for name in module.__all__
}
# A test in the docs is written as most are, without annotations. Its fixtures get them here, or mypy would pass all.
_FIXTURES = {"cluster": "testing.Cluster", "sweep": "testing.Sweep", "control_plane": "local.ControlPlane"}
_SETTINGS = "# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls"
# What a few lines out of the middle of a handler or a test have around them.
_SURROUNDINGS = "cluster, sweep, ctx: upwell.Context, site: tests.docs.prelude.Website"


def module_name(sample):
    return re.sub(r"\W", "_", str(sample))


def for_mypy(sample):
    """Return the sample as a module in which each line has the number that it has in the page."""
    homes = dict(_HOMES)
    for each in earlier(sample):
        if not _is_fragment(each):
            homes |= dict.fromkeys(_defined(each), module_name(each))
    imports = ["import upwell.local, upwell.testing, tests.docs.prelude"]
    imports += _imports(_free_names(sample), homes)
    header, body = ["; ".join(imports)], sample.text
    if _is_fragment(sample):
        header, body = [*header, f"async def fragment({_SURROUNDINGS}):"], textwrap.indent(body, "    ")
    header.insert(0, _SETTINGS + "\n" * (sample.line - len(header) - 2))
    return re.sub(r"def \w+\([^)]*\)", _annotate_fixtures, "\n".join([*header, body]))


def only_declares(sample):
    """Whether running the sample makes no request."""
    calls = {ast.unparse(node.func) for node in ast.walk(ast.parse(sample.text)) if isinstance(node, ast.Call)}
    return not _is_fragment(sample) and "asyncio.run" not in calls


def execute(sample):
    """Run a sample that only declares, after those before it on its page, and return its globals."""
    names = {}
    for each in [*earlier(sample), sample]:
        if only_declares(each):
            exec("\n".join(_imports(_free_names(each) - names.keys(), _HOMES)), names)
            names |= {"__name__": module_name(each), "operator": _operator_for(each)}
            exec(compile("\n" * (each.line - 1) + each.text, each.page, "exec"), names)
    return names


def session_names(source):
    """Return the globals for the `>>>` examples in `source`: the names that they take for granted."""
    names = {}
    exec("\n".join(_imports({*re.findall(r"(?<![\w.])\w+", source)}, _HOMES)), names)
    return names


def _imports(names, homes):
    """Return a statement for each name that has a home or is a module of the standard library."""
    known = sorted(names & {*homes, *sys.stdlib_module_names})
    return [f"from {homes[name]} import {name}" if name in homes else f"import {name}" for name in known]


def _operator_for(sample):
    """Return a new operator, with the reconcile handler that a lone finalize handler or projection needs."""
    operator = Operator("website")

    async def reconcile(site, ctx): ...

    if "@operator.reconcile(Website" not in sample.text:
        operator.reconcile(prelude.Website)(reconcile)
    return operator


def _annotate_fixtures(heading):
    names = "|".join(_FIXTURES)
    return re.sub(rf"\b({names})(?=[,)])", lambda name: f"{name[0]}: upwell.{_FIXTURES[name[0]]}", heading[0])


def _is_fragment(sample):
    """Whether the sample is a few lines out of a handler or a test."""
    code = compile(sample.text, str(sample), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    uses_surroundings = sample.page.endswith(".py") and {"cluster", "ctx", "site"} & set(code.co_names)
    return bool(code.co_flags & inspect.CO_COROUTINE or uses_surroundings)


def _defined(sample):
    return {symbol.get_name() for symbol in _symbols(sample) if symbol.is_assigned()}


def _free_names(sample):
    used = {node.id for node in ast.walk(ast.parse(sample.text)) if isinstance(node, ast.Name)}
    return used - {symbol.get_name() for symbol in _symbols(sample) if symbol.is_assigned() or symbol.is_imported()}


def _symbols(sample):
    source = f"async def sample():\n{textwrap.indent(sample.text, '    ')}"
    return symtable.symtable(source, str(sample), "exec").get_children()[-1].get_symbols()
