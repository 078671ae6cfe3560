"""The names that packages export, written as stubs, and what a change between two stubs breaks.

Parameters and defaults come from the running code, so a default that is a constant counts by its value. Annotations
come from the source, because each version of Python prints their values differently.
"""

import ast
import dataclasses
import enum
import functools
import inspect
import sys
from collections.abc import Collection
from pathlib import PurePath

import msgspec

from scripts.inventory import HANDED_OUT
from upwell._exports import defining_module

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_PROTOCOLS = {"__aenter__", "__aexit__", "__aiter__", "__await__", "__call__", "__enter__", "__exit__", "__iter__"}
_ABSENT = inspect.Parameter.empty


class _Text(str):
    """Source code, which a signature prints without quotes."""

    __repr__ = str.__str__


def stubs(packages):
    """Return the stub of each package, by its name. What an earlier package exports too is written as an alias."""
    exports = [(package.__name__, name, getattr(package, name)) for package in packages for name in package.__all__]
    public = {value for *_, value in exports if isinstance(value, type)}
    homes, lines = {}, {package.__name__: {} for package in packages}
    for package, name, value in exports:
        home = homes.setdefault(id(value), f"{package}.{name}") if callable(value) else None
        if home not in (None, f"{package}.{name}"):
            lines[package][name] = f"{name} = {home}"
        elif isinstance(value, type):
            lines[package][name] = "\n    ".join(_class(name, value, public, made=home not in HANDED_OUT))
        elif callable(value):
            lines[package][name] = _function(name, value)
        else:
            lines[package][name] = f"{name} = {_value(value)}"
    return {package: "\n".join(found[name] for name in sorted(found)) + "\n" for package, found in lines.items()}


def _class(name, cls, public, *, made):
    """Yield a class's heading and members. Those of a private base count as its own."""
    bases = [base for base in cls.__mro__[1:] if base in public or base.__module__ == "builtins"]
    bases = [base for base in bases if base not in (object, BaseException)]
    # So do those of a base from a sibling package: stubs are compared one at a time.
    bases = [base for base in bases if "." not in base.__module__ or base.__module__ == cls.__module__]
    yield f"class {name}({', '.join(base.__name__ for base in bases)}):".replace("()", "")
    inherited = {ancestor for base in bases for ancestor in base.__mro__}
    package = cls.__module__.partition(".")[0]
    own = [each for each in cls.__mro__ if each not in inherited and each.__module__.partition(".")[0] == package]
    members = {}
    for owner in reversed(own):
        members |= _members(owner)
    if made and (constructor := _constructor(cls, own)):
        members["__init__"] = constructor
    yield from [members[member] for member in sorted(members)] or ["pass"]


def _members(cls):
    members = {name: f"{name}: {annotation}" for name, annotation in _attributes(cls).items()}
    for name, value in vars(cls).items():
        if isinstance(value, enum.Enum):
            members[name] = f"{name} = {_value(value.value)}"
        elif isinstance(value, property | functools.cached_property):
            members[name] = f"{name}: {_annotations(getattr(value, 'fget', None) or value.func).get('return', '...')}"
        elif isinstance(value, classmethod | staticmethod):
            members[name] = f"@{type(value).__name__}\n    {_function(name, value.__func__)}"
        elif inspect.isfunction(value) and (name in _PROTOCOLS or not name.startswith("_")):
            members[name] = _function(name, value)
    return {name: text for name, text in members.items() if name in _PROTOCOLS or not name.startswith("_")}


def _attributes(cls):
    """Return what a class's body annotates or assigns, and what its methods set on `self`, with the annotations."""
    definition = _definition(defining_module(cls), cls.__qualname__)
    found = {}
    for node in ast.walk(definition):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self":
            found.setdefault(node.attr, "...")
        elif isinstance(node, ast.Assign) and node in definition.body:
            found.setdefault(ast.unparse(node.targets[0]), "...")
        elif isinstance(node, ast.AnnAssign):
            target = ast.unparse(node.target)
            if node in definition.body or target.startswith("self."):
                found[target.removeprefix("self.")] = ast.unparse(node.annotation)
    return found


def _constructor(cls, own):
    written = "__init__" in (
        getattr(node, "name", "") for node in _definition(defining_module(cls), cls.__qualname__).body
    )
    if not written and (issubclass(cls, msgspec.Struct) or dataclasses.is_dataclass(cls)):
        return f"def __init__{_generated_signature(cls)}: ..."
    if any("__init__" in vars(owner) for owner in own):
        return _function("__init__", cls.__init__)
    return None


def _generated_signature(cls):
    """Return the signature that fields give a class. Their annotations are recorded with the attributes."""
    fields = msgspec.structs.fields(cls) if issubclass(cls, msgspec.Struct) else dataclasses.fields(cls)
    factories = {field.name: field.default_factory for field in fields if callable(field.default_factory)}
    parameters = [inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)]
    for name, parameter in _signature(cls).parameters.items():
        if not name.startswith("_"):
            default = _product(factories[name]) if name in factories else parameter.default
            parameters.append(parameter.replace(default=_default(default), annotation=_ABSENT))
    return inspect.Signature(parameters)


def _product(factory):
    """Return the default that a factory makes. One that makes a time or an id is known by its name."""
    try:
        made = factory()
    except msgspec.ValidationError:  # A spec that may not be left out.
        return _ABSENT
    return made if isinstance(made, Collection | msgspec.Struct) and not isinstance(made, str) else factory


def _function(name, function):
    annotations = _annotations(function)
    parameters = [
        parameter.replace(default=_default(parameter.default), annotation=annotations.get(parameter.name, _ABSENT))
        for parameter in _signature(function).parameters.values()
    ]
    signature = inspect.Signature(parameters, return_annotation=annotations.get("return", _ABSENT))
    return f"{'async ' if inspect.iscoroutinefunction(function) else ''}def {name}{signature}: ..."


def _signature(function):
    if sys.version_info < (3, 14):
        return inspect.signature(function)
    import annotationlib

    return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)


def _annotations(function):
    definition = _definition(function.__module__, function.__qualname__)
    nodes = {node.arg: node.annotation for node in ast.walk(definition.args) if isinstance(node, ast.arg)}
    return {name: _Text(ast.unparse(node)) for name, node in (nodes | {"return": definition.returns}).items() if node}


@functools.cache
def _definition(module, qualified_name):
    """Return the source of a class or a function: the last of that name, which follows any overloads."""
    if not qualified_name:
        return ast.parse(inspect.getsource(sys.modules[module]))
    outer, _, name = qualified_name.rpartition(".")
    return [node for node in _definition(module, outer).body if getattr(node, "name", None) == name][-1]


def _default(value):
    return value if value is _ABSENT else _Text(_value(value))


def _value(value):
    """Return an expression for `value` that is the same in every process."""
    match value:
        case enum.Enum():
            return f"{type(value).__name__}.{value.name}"
        case None | str() | bytes() | int() | float():
            return repr(value)
        case PurePath():
            return f"Path({str(value)!r})"
        case dict():
            return "{" + ", ".join(f"{_value(key)}: {_value(item)}" for key, item in value.items()) + "}"
        case list() | tuple():
            return repr((list if isinstance(value, list) else tuple)(_Text(_value(item)) for item in value))
        case set() | frozenset():
            return f"{type(value).__name__}([{', '.join(sorted(map(_value, value)))}])"
        case _:
            name = getattr(value, "__name__", "")
            return name if name.isidentifier() else f"{type(value).__name__}(...)"


def breaks(recorded, current):
    """Yield a line for each way in which code written for the `recorded` stub can fail with the `current` one.

    Whether one annotation can stand for another is not judged; the change shows in the record.
    """
    yield from _scope_breaks(ast.parse(recorded), ast.parse(current), "")


def _scope_breaks(recorded, current, prefix):
    now = _by_name(current)
    for name, old in _by_name(recorded).items():
        new, path = now.get(name), prefix + name
        if new is None:
            yield f"{path} was removed"
        elif _sort(old) != _sort(new):
            yield f"{path} was {_sort(old)}, and is {_sort(new)}"
        elif isinstance(old, ast.ClassDef):
            lost = {*map(ast.unparse, old.bases)} - {*map(ast.unparse, new.bases)}
            yield from (f"{path} is no longer a subclass of {base}" for base in sorted(lost))
            yield from _scope_breaks(old, new, f"{path}.")
        elif isinstance(old, _FUNCTIONS):
            yield from (f"{path}: {line}" for line in _call_breaks(old.args, new.args))
    if prefix and "__init__" in now and "__init__" not in _by_name(recorded):
        without = ast.parse("def __init__(self): ...").body[0]
        yield from (f"{prefix}__init__: {line}" for line in _call_breaks(without.args, now["__init__"].args))


def _by_name(scope):
    def name(node):
        return getattr(node, "name", None) or (node.targets[0] if isinstance(node, ast.Assign) else node.target).id

    return {name(node): node for node in scope.body if not isinstance(node, ast.Pass)}


def _sort(node):
    match node:
        case ast.ClassDef():
            return "a class"
        case ast.Assign():
            return ast.unparse(node.value)
        case ast.AnnAssign():
            return "an attribute"
        case _:
            words = ["an async" if isinstance(node, ast.AsyncFunctionDef) else "a plain"]
            return " ".join([*words, *([*map(ast.unparse, node.decorator_list)] or ["function"])])


def _call_breaks(old, new):
    for stars, part in (("*", "vararg"), ("**", "kwarg")):
        if getattr(old, part) and not getattr(new, part):
            yield f"{stars}{getattr(old, part).arg} was removed"
    before, after = _parameters(old), _parameters(new)
    for name, (position, by_name, default) in before.items():
        if name not in after:
            yield f"the argument {name} was removed"
            continue
        new_position, still_by_name, new_default = after[name]
        if position not in (None, new_position):
            yield f"the argument {name} lost its position"
        if by_name and not still_by_name:
            yield f"the argument {name} can no longer be given by name"
        if default not in (None, new_default):
            change = (
                "is now required" if new_default is None else f"changed its default from {default} to {new_default}"
            )
            yield f"the argument {name} {change}"
    for name, (position, _, default) in after.items():
        if name not in before and default is None:
            yield f"the new argument {name} is required"
        elif name not in before and position is not None and old.vararg:
            yield f"the new argument {name} takes the first of *{old.vararg.arg}"


def _parameters(arguments):
    """Return each parameter's position, whether it can be given by name, and its default."""
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults + arguments.kw_defaults
    return {
        each.arg: (index if each in positional else None, each not in arguments.posonlyargs, node and ast.unparse(node))
        for index, (each, node) in enumerate(zip([*positional, *arguments.kwonlyargs], defaults, strict=True))
    }
