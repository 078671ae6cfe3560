"""From a CRD to a module with its `Resource` classes."""

import ast
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from upwell.errors import SetupError
from upwell.model.constraints import PRESERVE_UNKNOWN, RULES, Schema
from upwell.model.crd import crd_for
from upwell.model.importing.classes import ALIASES, IMPORTS, Classes, Place, required_of
from upwell.model.importing.converters import converters
from upwell.model.importing.equivalence import lost, root_of
from upwell.model.importing.source import WIDTH, bracketed, class_name, docstring, indented, literal
from upwell.model.kind import english_plural
from upwell.model.resource import Resource
from upwell.model.status import Status
from upwell.objects.fields import map_at
from upwell.status.conditions import Condition

Object = Mapping[str, Any]

_EXTERNAL = "import it with --external, to reconcile it with failures in Events and its status left to you"
_EVERY_KINDS = ("apiVersion", "kind", "metadata", "status")
_CONTRACT_TYPES = {
    "observedGeneration": "integer",
    "conditions": "array",
    "contract": "string",
    "waitingSince": "string",
}


class Imported(NamedTuple):
    """The classes of one CRD."""

    source: str
    notes: list[str]
    """How the CRD that they generate differs from the imported one."""


def import_crd(crd: Object, *, external: bool = False) -> Imported:
    """Return the classes of `crd`, which have been checked to generate it again.

    With `external` they are someone else's kind, whose status may have any shape. Raises SetupError, which names the
    feature, for a CRD that would not come back.
    """
    name = map_at(crd, "metadata").get("name", "the CRD")
    if crd.get("apiVersion") != "apiextensions.k8s.io/v1":
        raise SetupError(f"{name} is of {crd.get('apiVersion')}; import it from a cluster, which serves it as v1")
    try:
        module = _Module(crd["spec"], external)
        kinds = module.load()
        if not external and (path := next(lost(crd["spec"], crd_for(*kinds)["spec"]), None)):
            raise SetupError(f"classes cannot express its {path}; {_EXTERNAL}")
    except SetupError as error:
        raise SetupError(f"cannot import {name}: {error}") from None
    except (KeyError, TypeError, AttributeError, ValueError, IndexError) as error:
        problem = f"it has no {error}" if isinstance(error, KeyError) else error
        raise SetupError(
            f"{name} is no valid CRD ({problem}); check it with `kubectl apply --dry-run=server`"
        ) from None
    except (RecursionError, SyntaxError):
        raise SetupError(f"cannot import {name}: its schema is nested too deeply") from None
    return Imported(module.source, module.notes)


class _Module:
    def __init__(self, spec: Object, external: bool) -> None:
        self._spec = spec
        self._external = external
        self.notes: list[str] = []
        versions = sorted(spec["versions"], key=lambda version: not version["storage"])
        kind = class_name(spec["names"]["kind"])
        kind += "Kind" if kind in IMPORTS["upwell"] + IMPORTS["typing"] + IMPORTS["msgspec"] else ""
        self._names = [kind + class_name(each["name"]) * (each is not versions[0]) for each in versions]
        self._classes = Classes(self._names)
        for name, version in zip(self._names, versions, strict=True):
            self._classes.sources.append(self._resource(name, version))
        has_webhook = map_at(spec, "conversion").get("strategy") == "Webhook"
        if len(versions) > 1 and not external:
            source, notes = converters(dict(zip(self._names, versions, strict=True)), has_webhook=has_webhook)
            self._classes.sources.append(source)
            self.notes += notes
        elif has_webhook and not external:
            self._note("The conversion webhook is left out: with one version it is never called.")
        self.source = self._assemble()

    def load(self) -> list[type[Resource]]:
        """Return the classes. Nothing of the CRD is in their source but as a name or a literal of our making."""
        namespace: dict[str, Any] = {"__name__": "imported"}
        exec(self.source, namespace)
        return [namespace[name] for name in self._names]

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def _assemble(self) -> str:
        body = "\n\n\n".join(self._classes.sources)
        aliases = "\n".join(f"{name} = {source}" for name, source in ALIASES.items() if name in _names_in(body))
        used = _names_in(f"{aliases}\n{body}")
        lines = {module: ", ".join(filter(used.__contains__, names)) for module, names in IMPORTS.items()}
        groups = (("datetime", "typing"), ("msgspec",), ("upwell",))
        imports = ("\n".join(f"from {each} import {lines[each]}" for each in group if lines[each]) for group in groups)
        title = docstring(f"The classes of {self._spec['names']['plural']}.{self._spec['group']}.")
        notes = "\n".join(f"# {line}" for note in self.notes for line in textwrap.wrap(note, WIDTH - 2))
        return "\n\n".join(filter(None, [title, notes, *imports, aliases])) + f"\n\n\n{body}\n"

    def _resource(self, name: str, version: Object) -> str:
        root, place = root_of(version), Place((name,))
        properties = root.get("properties", {})
        own = {wire: below for wire, below in properties.items() if wire not in _EVERY_KINDS}
        lines = self._classes.fields(root | {"properties": own}, place, reserved=dir(Resource))
        patch = {key: root[key] for key in root if key not in ("type", "description", "properties", "required")}
        below: Schema = {}
        if set(root.get("required", ())) != required_of(root | {"properties": own}):
            patch["required"] = root["required"]
        if "spec" in required_of(root) and not required_of(own["spec"]) and "default" not in own["spec"]:
            # upwell would let an object leave it out.
            patch["required"], below["spec"] = root["required"], {"default": None}
        if limits := {key: value for key, value in map_at(properties, "metadata").items() if key == "properties"}:
            below["metadata"] = limits
        if root.get(PRESERVE_UNKNOWN) and "spec" not in own:
            self._note("The CRD keeps any field, and names no spec. Declare the fields that your handlers read.")
        status = properties.get("status", {PRESERVE_UNKNOWN: True} if root.get(PRESERVE_UNKNOWN) else None)
        if self._external:
            lines += self._foreign_status(status, place.below("status"))
        else:
            lines += self._status(version, status, place.below("status")._replace(in_status=True), below)
        keywords = self._keywords(name, version)
        if not self._external:
            keywords |= _listing(version, patch | ({"properties": below} if below else {}))
        heading = bracketed(f"class {name}(", ["Resource", *map("=".join, keywords.items())], "):", room=WIDTH)
        doc = root.get("description", "").strip()
        body = "\n\n".join(filter(None, [doc and docstring(doc), "\n".join(lines)])) or "pass"
        return f"{heading}\n{indented(body)}"

    def _keywords(self, name: str, version: Object) -> dict[str, str]:
        names = self._spec["names"]
        values = {
            "group": self._spec["group"],
            "version": version["name"],
            "kind": names["kind"] != name and names["kind"],
            "plural": names["plural"] != english_plural(names["kind"]) and names["plural"],
            "scope": self._spec["scope"] != "Namespaced" and self._spec["scope"],
            "short_names": names.get("shortNames"),
            "categories": names.get("categories"),
            "deprecated": version.get("deprecated") and (version.get("deprecationWarning") or True),
            "external": self._external,
        }
        keywords = {keyword: literal(value) for keyword, value in values.items() if value}
        return keywords | ({} if version["served"] else {"served": "False"})

    def _foreign_status(self, schema: Schema | None, place: Place) -> list[str]:
        if not schema:
            return []
        declaration, *doc = self._classes.field("status", "status", schema, place, required=False)
        return [f"{declaration}  # type: ignore[assignment]", *doc]

    def _status(self, version: Object, schema: Schema | None, place: Place, patches: Schema) -> list[str]:
        """Return the declaration of a status that has the contract's fields beside its own."""
        self._note("Its status gains the contract's fields: observedGeneration, conditions, failure and two more.")
        if "status" not in map_at(version, "subresources"):
            self._note(
                "It gains a status subresource. Stored statuses stay, but whatever else writes one must then do so "
                "through /status."
            )
        if schema is None:
            return []
        if clash := _clash(schema):
            raise SetupError(f"its {clash}, so the status contract has no room; {_EXTERNAL}")
        if schema.get("required"):
            self._note("No field of its status is required any more, since a new object's status is empty.")
        properties = schema.get("properties", {})
        own = {wire: below for wire, below in properties.items() if wire not in Status.__struct_encode_fields__}
        lines = self._classes.fields({"properties": own}, place, reserved=dir(Status))
        lines += self._conditions(map_at(properties, "conditions", "items"), place.below("condition"))
        ours = ("type", "description", "properties", "required", "default")
        if rest := {key: value for key, value in schema.items() if key not in ours}:
            patches["status"] = rest
        name = self._classes.define(place, "Status", lines, schema.get("description", ""))
        return [f"status: {name} = {name}()"]

    def _conditions(self, item: Schema, place: Place) -> list[str]:
        if item:
            self._note("Its conditions keep their fields, and get the contract's constraints in place of their own.")
        standard = Condition.__struct_encode_fields__
        own = {wire: below for wire, below in item.get("properties", {}).items() if wire not in standard}
        if not own:
            return []
        lines = self._classes.fields({"properties": own}, place._replace(has_old_self=False), reserved=dir(Condition))
        name = self._classes.define(place, "Condition, frozen=True, kw_only=True", lines)
        return [f'conditions: Annotated[list[{name}], KeyedBy("type")] = []  # type: ignore[assignment]']


def _clash(status: Schema) -> str | None:
    """Return what keeps `status` from having the contract's fields too."""
    if status.get("type", "object") != "object" or status.get("additionalProperties"):
        return "status is no object with fields"
    properties = status.get("properties", {})
    for name in Status.__struct_encode_fields__:
        is_ours = name == "failure" and "terminal" in map_at(properties, name, "properties")
        if name in properties and not is_ours and properties[name].get("type") != _CONTRACT_TYPES.get(name, "ours"):
            return f"status.{name} is of another type"
    item = map_at(properties, "conditions", "items")
    if item and not item.get(PRESERVE_UNKNOWN):
        types = [map_at(item, "properties", name).get("type") for name in ("type", "status")]
        if types != ["string", "string"]:
            return "status.conditions have no `type` and `status`"
    return None


def _listing(version: Object, patch: Schema) -> dict[str, str]:
    """Return the keywords that only a kind with a CRD of its own has."""
    keywords = {"columns": bracketed("[", list(map(_column, version.get("additionalPrinterColumns") or ())), "]")}
    if scale := map_at(version, "subresources", "scale"):
        paths = [
            scale["specReplicasPath"],
            scale["statusReplicasPath"],
            *filter(None, [scale.get("labelSelectorPath")]),
        ]
        keywords["scale"] = bracketed("Scale(", list(map(literal, paths)), ")")
    rules: Sequence[Schema] = patch.get(RULES, ())
    if rules and all(rule.keys() == {"rule", "message"} for rule in rules):
        calls = [
            bracketed("Rule(", [literal(rule["rule"]), literal(rule["message"])], ")") for rule in patch.pop(RULES)
        ]
        keywords["rules"] = bracketed("[", calls, "]")
    return keywords | ({"schema_patch": literal(patch)} if patch else {})


def _column(column: Object) -> str:
    wide = column.get("priority") == 1 or column.get("priority")
    named = {"type": column["type"], "wide": wide, "description": column.get("description")}
    arguments = [literal(column["name"]), literal(column["jsonPath"])]
    return bracketed(
        "Column(", arguments + [f"{k}={literal(value)}" for k, value in named.items() if value], ")", room=110
    )


def _names_in(source: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
