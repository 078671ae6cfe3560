"""The manual's reference pages, as Markdown made from the code."""

import html
import json
import re
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import click
import inventory

from upwell import Operator, Resource
from upwell.model.crd import crd_for

Schema = Mapping[str, Any]

_CONSTRAINTS = (
    *("default", "enum", "pattern", "minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
)


def pages() -> Iterator[tuple[str, str]]:
    """Yield each page's path and text, in the order of the navigation."""
    yield "reference/cli.md", "\n\n".join(_cli())
    for name, operator in inventory.operators().items():
        yield f"reference/crds/{name}.md", "\n\n".join(_crds(name, operator))
    homes: dict[int, str] = {}
    for package in inventory.packages():
        yield f"reference/api/{package.__name__}.md", "\n\n".join(_api(package, homes))


def _api(package: ModuleType, homes: dict[int, str]) -> Iterator[str]:
    """mkdocstrings reads the source. It is told the names, as it cannot see an `__all__` that is computed."""
    yield f"# {package.__name__}"
    yield (package.__doc__ or "").partition("\n\n")[0]
    for name in sorted(package.__all__, key=str.lower):
        path = f"{package.__name__}.{name}"
        home = homes.setdefault(id(getattr(package, name)), path)
        if home != path:
            yield f"## `{name}`\n\nThe same as [`{home}`][{home}]."
        else:
            options = {
                "merge_init_into_class": path not in inventory.HANDED_OUT,
                "inherited_members": package.__name__ == "upwell.testing",  # Only there are some bases private.
            }
            yield f"::: {path}\n    options: {json.dumps(options)}"
    if package.__name__ == "upwell.testing":
        yield "## Fixtures"
        for fixture in inventory.fixtures():
            yield f"### `{fixture.name}`\n\n{fixture.summary} Its scope is the {fixture.scope}."


def _cli() -> Iterator[str]:
    """Each command's own `--help`: a plugin would miss the list of demos, and the operators' flags."""
    yield "# Commands"
    for ctx in inventory.commands():
        yield f"## {ctx.command_path}\n\n```text\n{ctx.get_help()}\n```"
    yield "## The operators' flags\n\nThese follow the operator's name in `upwell run`, `dev` and `manifests`."
    for name, operator in inventory.operators().items():
        if flags := inventory.own_flags(operator):
            command = click.Command(name, params=[*flags], add_help_option=False)
            ctx = click.Context(command, info_name=f"upwell run {name}", terminal_width=100)
            yield f"### {name}\n\n```text\n{ctx.get_help()}\n```"


def _crds(name: str, operator: Operator) -> Iterator[str]:
    yield f"# CRDs of {name}"
    yield (
        f"`upwell manifests {name} --only crds` prints these. Below `status.conditions` and `status.failure`, every "
        "kind has the fields of [the contract](../../contract.md)."
    )
    for kind in operator.kinds:
        yield from _kind(kind)


def _kind(kind: type[Resource]) -> Iterator[str]:
    spec = crd_for(kind)["spec"]
    names, (version,) = spec["names"], spec["versions"]
    schema = version["schema"]["openAPIV3Schema"]
    spellings = ", ".join(f"`{each}`" for each in (names["plural"], *names.get("shortNames", ())))
    yield f"## {names['kind']}"
    yield f"`{spec['group']}/{version['name']}`, of scope {spec['scope']}. To kubectl: {spellings}."
    yield _meaning(schema)
    for part in ("spec", "status"):
        if rows := list(_rows(schema["properties"].get(part, {}), "")):
            yield f"### {names['kind']}.{part}"
            yield _meaning(schema["properties"][part], with_default=False)
            yield "\n".join(["| Field | Type | Meaning |", "|---|---|---|", *rows])


def _rows(schema: Schema, path: str) -> Iterator[str]:
    for keyword, step in (("items", "[]"), ("additionalProperties", ".*")):
        if isinstance(schema.get(keyword), Mapping):
            yield from _rows(schema[keyword], path + step)
    for name, field in schema.get("properties", {}).items():
        below = f"{path}.{name}".lstrip(".")
        required = ", required" if name in schema.get("required", ()) else ""
        meaning = _meaning(field, with_default="properties" not in field)
        yield f"| {_code(below).replace('.', '.<wbr>')} | {_type(field)}{required} | {meaning} |"
        is_tree = "causes" in field.get("properties", field.get("items", {}).get("properties", {}))
        if not is_tree and below != "conditions":
            yield from _rows(field, below)


def _type(schema: Schema) -> str:
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    if isinstance(schema.get("additionalProperties"), Mapping):
        return f"map of {_type(schema['additionalProperties'])}"
    if schema.get("x-kubernetes-int-or-string"):
        return "integer or string"
    if schema.get("x-kubernetes-preserve-unknown-fields"):
        return f"free-form {schema.get('type', 'value')}"
    return str(schema["format"] if schema["type"] == "string" and "format" in schema else schema["type"])


def _meaning(schema: Schema, *, with_default: bool = True) -> str:
    """Return the description, the constraints and the rules, on one line that is safe in a table."""
    keywords = (keyword for keyword in _CONSTRAINTS if keyword in schema and (with_default or keyword != "default"))
    constraints = "; ".join(f"{keyword} {_code(json.dumps(schema[keyword]))}" for keyword in keywords)
    rules = map(_rule, schema.get("x-kubernetes-validations", ()))
    return "<br>".join(filter(None, [_prose(schema.get("description", "")), constraints, *rules]))


def _rule(rule: Schema) -> str:
    subject = f"{_code(rule['fieldPath'].lstrip('.'))} " if "fieldPath" in rule else ""
    return f"Rule: {subject}{_prose(rule.get('message', rule['rule']))}"


def _prose(text: str) -> str:
    pieces = " ".join(text.split()).split("`")
    return "".join(_code(piece) if index % 2 else _literal(piece) for index, piece in enumerate(pieces))


def _code(text: str) -> str:
    return f"<code>{_literal(text)}</code>"


def _literal(text: str) -> str:
    return re.sub(r"[\\`*_|\[\]]", lambda match: f"&#{ord(match[0])};", html.escape(text, quote=False))
