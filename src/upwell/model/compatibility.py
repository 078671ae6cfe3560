"""Whether one CRD can safely replace another.

The API server does not ask: it accepts a schema that lacks a field, and the field vanishes from every stored object.
"""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from upwell.model.constraints import PRESERVE_UNKNOWN, RULES
from upwell.status.text import clip

_Reason = Literal[
    "ScopeChanged",
    "StoredVersionRemoved",
    "ServedVersionRemoved",
    "SubresourceRemoved",
    "FieldRemoved",
    "TypeChanged",
    "RequiredAdded",
    "DefaultChanged",
    "EnumNarrowed",
    "BoundTightened",
    "UnknownChange",
]
_Schema = Mapping[str, Any]

_INT_OR_STRING = "x-kubernetes-int-or-string"
_LOWER_BOUNDS = {"minimum": -math.inf, "minLength": 0, "minItems": 0, "minProperties": 0}
_UPPER_BOUNDS = dict.fromkeys(("maximum", "maxLength", "maxItems", "maxProperties"), math.inf)
_EXCLUSIVE = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
_PROSE = {"description", "title", "example", "externalDocs"}
_JUDGED = {"type", "properties", "items", "additionalProperties", "required", "default", "enum", RULES}
_KNOWN = {*_PROSE, *_JUDGED, *_LOWER_BOUNDS, *_UPPER_BOUNDS, *_EXCLUSIVE.values()}


@dataclass(frozen=True, slots=True, kw_only=True)
class UnsafeChange:
    """One way in which a new CRD could break the objects or the clients of the old one."""

    reason: _Reason
    crd: str
    version: str = ""
    """Empty for a change to the whole CRD."""
    path: str = ""
    """Such as `.spec.ports[*].name`; empty for a change to a whole version."""
    detail: str
    loses_data: bool = False
    """Whether stored objects would lose values, or could no longer be read."""

    @property
    def message(self) -> str:
        """One line with the CRD, the version, the path and what changed."""
        return f"{' '.join(filter(None, (self.crd, self.version, self.path)))}: {self.detail}"


@dataclass(frozen=True, slots=True)
class _Finding:
    reason: _Reason
    detail: str
    below: str = ""
    loses_data: bool = False


def unsafe_changes(live: Mapping[str, Any], proposed: Mapping[str, Any]) -> list[UnsafeChange]:
    """Return each unsafe change from the `live` CRD to the `proposed` one: none if it is safe.

    Safe are: a new optional field, version or enum value; a required field made optional; a bound widened or removed;
    an enum, pattern or rule removed; prose and printer columns. Any other difference is reported.

    Args:
        live: The CRD in the cluster, with its status.
        proposed: The CRD that would replace it.

    Example:
        >>> proposed = crd_for(Website)
        >>> proposed["spec"]["scope"] = "Cluster"
        >>> [change.reason for change in unsafe_changes(crd_for(Website), proposed)]
        ['ScopeChanged']
    """
    crd = live["metadata"]["name"]
    old_scope, new_scope = live["spec"].get("scope"), proposed["spec"].get("scope")
    old, new = _schemas(live), _schemas(proposed)
    changes = []
    if old_scope != new_scope:
        detail = f"the scope changed from {old_scope} to {new_scope}"
        changes.append(UnsafeChange(reason="ScopeChanged", crd=crd, detail=detail, loses_data=True))
    changes += [
        UnsafeChange(
            reason="StoredVersionRemoved", crd=crd, version=name, detail="a stored version was removed", loses_data=True
        )
        for name in (live.get("status") or {}).get("storedVersions") or ()
        if name not in new
    ]
    changes += _lost_endpoints(live, proposed, reported={change.version for change in changes})
    changes += [
        UnsafeChange(
            reason=found.reason,
            crd=crd,
            version=name,
            path=path + found.below or ".",
            detail=found.detail,
            loses_data=found.loses_data,
        )
        for name in old
        if name in new
        for path, found in _compare(old[name], new[name])
    ]
    return changes


def _lost_endpoints(live: _Schema, proposed: _Schema, *, reported: set[str]) -> Iterator[UnsafeChange]:
    """Yield what clients could call, and no longer can."""
    crd = live["metadata"]["name"]
    old, new = (
        {v["name"]: v for v in each["spec"].get("versions") or () if v.get("served")} for each in (live, proposed)
    )
    for name, version in old.items():
        if name in new:
            before, after = (each.get("subresources") or {} for each in (version, new[name]))
            for lost in (each for each in before if before[each] is not None and after.get(each) is None):
                yield UnsafeChange(reason="SubresourceRemoved", crd=crd, version=name, detail=f"/{lost} was removed")
        elif name not in reported:
            yield UnsafeChange(reason="ServedVersionRemoved", crd=crd, version=name, detail="it is no longer served")


def _schemas(crd: Mapping[str, Any]) -> dict[str, _Schema]:
    return {
        version["name"]: (version.get("schema") or {}).get("openAPIV3Schema") or {}
        for version in crd["spec"].get("versions") or ()
    }


def _compare(old_root: _Schema, new_root: _Schema) -> Iterator[tuple[str, _Finding]]:
    pending = [("", old_root, new_root)]
    while pending:
        path, old, new = pending.pop()
        if _type(old) != _type(new):  # What differs below follows from this.
            yield path, _Finding("TypeChanged", f"the type changed from {_type(old)} to {_type(new)}", loses_data=True)
            continue
        for check in (_removed, _required, _default, _enum, _bounds, _rules, _others):
            yield from ((path, finding) for finding in check(old, new))
        kept = _children(new)
        pending += [
            (path + step, child, kept[step]) for step, child in reversed(_children(old).items()) if step in kept
        ]


def _type(schema: _Schema) -> str:
    return schema.get("type") or ("int-or-string" if schema.get(_INT_OR_STRING) else "any")


def _children(schema: _Schema) -> dict[str, _Schema]:
    """Return the schemas directly below, by the step that leads to each."""
    children = {f".{name}": child or {} for name, child in (schema.get("properties") or {}).items()}
    for keyword, step in (("items", "[*]"), ("additionalProperties", ".*")):
        child = schema.get(keyword)
        if child is True or isinstance(child, Mapping):
            children[step] = {} if child is True else child
    return children


def _removed(old: _Schema, new: _Schema) -> Iterator[_Finding]:
    kept = _children(new)
    for step in _children(old):
        if step not in kept:
            yield _Finding("FieldRemoved", "the field was removed", step, loses_data=not new.get(PRESERVE_UNKNOWN))
    if ".*" in kept and ".*" not in _children(old):
        yield _Finding("UnknownChange", "additionalProperties was added")


def _required(old: _Schema, new: _Schema) -> Iterator[_Finding]:
    for name in new.get("required") or ():
        if name not in (old.get("required") or ()):
            yield _Finding("RequiredAdded", "the field is now required", f".{name}")


def _default(old: _Schema, new: _Schema) -> Iterator[_Finding]:
    before, after = old.get("default"), new.get("default")
    # A default object that only spells out the defaults of its new fields is the same default.
    if _filled(before, new) != _filled(after, new):
        yield _Finding("DefaultChanged", _difference("the default", before, after))


def _filled(value: Any, schema: _Schema) -> Any:
    """Return `value` as the server would read it, with the defaults of `schema`."""
    if isinstance(value, list):
        return [_filled(item, schema.get("items") or {}) for item in value]
    if not isinstance(value, dict):
        return value
    children = _children(schema)
    defaults = {step[1:]: child["default"] for step, child in children.items() if "default" in child and step != ".*"}
    return {
        name: _filled(item, children.get(f".{name}") or children.get(".*") or {})
        for name, item in (defaults | value).items()
    }


def _enum(old: _Schema, new: _Schema) -> Iterator[_Finding]:
    before, after = old.get("enum"), new.get("enum")
    if after and not before:
        yield _Finding("EnumNarrowed", f"only {_brief(after)} are now allowed")
    elif after and (gone := [value for value in before or () if value not in after]):
        yield _Finding("EnumNarrowed", f"{_brief(gone)} no longer allowed")


def _bounds(old: _Schema, new: _Schema) -> Iterator[_Finding]:
    for bounds, sign in ((_LOWER_BOUNDS, 1), (_UPPER_BOUNDS, -1)):
        for keyword, unbounded in bounds.items():
            before, after = (sign * _number(schema.get(keyword), unbounded) for schema in (old, new))
            exclusive = _EXCLUSIVE.get(keyword, "")
            if after > before:
                yield _Finding("BoundTightened", _difference(keyword, old.get(keyword), new[keyword]))
            elif after == before and keyword in new and new.get(exclusive) and not old.get(exclusive):
                yield _Finding("BoundTightened", f"{keyword} {new[keyword]} is now exclusive")


def _number(value: object, otherwise: float) -> float:
    return value if isinstance(value, int | float) else otherwise


def _rules(old: _Schema, new: _Schema) -> Iterator[_Finding]:
    known = {(rule.get("rule"), bool(rule.get("optionalOldSelf"))) for rule in old.get(RULES) or ()}
    for rule in new.get(RULES) or ():
        if (rule.get("rule"), bool(rule.get("optionalOldSelf"))) not in known:
            yield _Finding("UnknownChange", f"{RULES} has a new rule, {_brief(rule.get('rule'))}")


def _others(old: _Schema, new: _Schema) -> Iterator[_Finding]:
    for keyword in sorted((old.keys() | new.keys()) - _KNOWN):
        before, after = old.get(keyword) or None, new.get(keyword) or None  # The server drops false and empty values.
        if before != after and not (keyword == "pattern" and after is None):
            pruned = keyword == PRESERVE_UNKNOWN and after is None and ".*" not in _children(new)
            yield _Finding("UnknownChange", _difference(keyword, before, after), loses_data=pruned)


def _difference(what: str, before: object, after: object) -> str:
    if before is None:
        return f"{what} {_brief(after)} was added"
    if after is None:
        return f"{what} {_brief(before)} was removed"
    return f"{what} changed from {_brief(before)} to {_brief(after)}"


def _brief(value: object) -> str:
    return clip(json.dumps(value, ensure_ascii=False, default=str), max_bytes=80)
