"""A property test of an operator's converters, with objects that are generated from its classes."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC
from random import Random
from typing import Any

import msgspec
from hypothesis import Phase, find, settings
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample

from upwell.model import Resource, Status, kind_info, to_wire
from upwell.model.constraints import PRESERVE_UNKNOWN, Schema
from upwell.model.conversion import body_of, call, convert
from upwell.model.crd import patched_schema_of
from upwell.model.versions import Versions
from upwell.objects.edits import Path, differences, dotted
from upwell.runtime.operator import Operator, hooks_of

_TEXT = st.characters(codec="utf-8")
_FEW = 3
_METADATA = {"name": "example", "uid": "1", "labels": {"app": "example"}, "annotations": {"note": "example"}}
_FREE_FORM = st.dictionaries(st.text(_TEXT, max_size=5), st.booleans() | st.integers(-9, 9), max_size=_FEW)
_FORMATS: dict[str, st.SearchStrategy[Any]] = {
    "byte": st.binary(max_size=8),
    "date": st.dates(),
    "date-time": st.datetimes(timezones=st.just(UTC)).map(lambda time: time.replace(microsecond=0)),
    "uuid": st.uuids(),
}


def assert_round_trips(
    operator: Operator,
    *,
    may_lose: Iterable[str] = (),
    values: Mapping[str, Sequence[Any]] | None = None,
    examples: int = 100,
) -> None:
    """Convert generated objects of each version there and back, and fail with the path of a field that is lost.

    The converters alone must return all that the other version is taken to express: everything of a version that is
    not stored, since the handler sees only the stored one, and each field of the stored one that the other has too.
    The rest must return with the runtime's help. It needs no cluster, and every run tries the same objects.

    Args:
        operator: One with `@operator.convert`.
        may_lose: Fields that the other version cannot express, such as `spec.legacy` or `spec.ports[*].note`.
        values: What to choose from for some fields, where a `Rule` or a validator allows less than the type does.
        examples: How many objects of each version to try.

    Raises:
        AssertionError: A field is lost, or a converter raises. The message has the smallest such object.
        ValueError: The operator has no converter, or a field needs `values`.

    Example:
        ```python
        def test_no_field_is_lost() -> None:
            assert_round_trips(operator, values={"spec.memory": ["64Mi", "1Gi"]})
        ```
    """
    __tracebackhide__ = True
    kinds = hooks_of([operator]).versions
    if not kinds:
        raise ValueError(f"{operator!r} has no @operator.convert, so there is nothing to test")
    allowed = [may_lose] if isinstance(may_lose, str) else list(may_lose)
    problems = [
        problem
        for versions in kinds
        for other in versions.others
        for pair in ((other, versions.stored), (versions.stored, other))
        if (problem := _Trip(versions, *pair, allowed).smallest_problem(values or {}, examples))
    ]
    if problems:
        raise AssertionError("\n".join(problems))


class _Trip:
    """From `source` to `target` and back."""

    def __init__(self, versions: Versions, source: type[Resource], target: type[Resource], may_lose: list[str]) -> None:
        self._versions = versions
        self._source, self._target = source, target
        self._may_lose = may_lose
        self._target_schema = patched_schema_of(target)

    def smallest_problem(self, values: Mapping[str, Sequence[Any]], examples: int) -> str | None:
        info, schema = kind_info(self._source), patched_schema_of(self._source)
        schema["properties"] = body_of(schema["properties"])
        for field in msgspec.structs.fields(Status):  # The runtime carries these over.
            del schema["properties"]["status"]["properties"][field.encode_name]
        identity = {"apiVersion": info.api_version, "kind": info.kind, "metadata": _METADATA}
        objects = _values(schema, "", values).map(lambda body: self._whole(identity | body)).filter(bool)
        search = settings(max_examples=examples, database=None, deadline=None, phases=(Phase.generate, Phase.shrink))
        try:
            smallest = find(objects, lambda obj: bool(self._problem(obj)), settings=search, random=Random(0))
        except NoSuchExample:
            return None
        way = f"{info.version} -> {kind_info(self._target).version} -> {info.version}"
        return f"{info.kind} {way}: {self._problem(smallest)}\n  with {msgspec.json.encode(body_of(smallest)).decode()}"

    def _whole(self, obj: dict[str, Any]) -> dict[str, Any]:
        """Return `obj` with its defaults, as the API server would send it. Empty if its own class refuses it."""
        try:
            return self._source.from_dict(obj).to_dict()
        except msgspec.ValidationError:
            return {}

    def _problem(self, obj: dict[str, Any]) -> str | None:
        source, target, versions = self._source, self._target, self._versions
        try:
            there = call(versions.converters[source, target], source.from_dict(obj), target)
            bare = call(versions.converters[target, source], target.from_dict(there.to_dict()), source)
            helped = convert(versions, convert(versions, obj, kind_info(target).api_version), obj["apiVersion"])
        except Exception as error:
            return f"the conversion raised {type(error).__name__}: {error}"
        lost = [each for each in differences(body_of(obj), body_of(bare)) if self._must_return(each.path)]
        lost += [] if lost else differences(obj, helped)
        return "; ".join(f"{dotted(path)} was {was!r}, and came back {now!r}" for path, was, now in lost) or None

    def _must_return(self, path: Path) -> bool:
        general = re.sub(r"\[\d+]", "[*]", dotted(path))
        if any(re.match(rf"{re.escape(allowed)}($|[.\[])", general) for allowed in self._may_lose):
            return False
        return self._source is not self._versions.stored or _has_place(self._target_schema, path)


def _has_place(schema: Schema, path: Path) -> bool:
    for step in path:
        if schema.get(PRESERVE_UNKNOWN):
            break
        below = schema.get("properties", {}).get(step, schema.get("additionalProperties"))
        if not (schema := (schema.get("items") if isinstance(step, int) else below) or {}):
            return False
    return True


def _values(schema: Schema, path: str, chosen: Mapping[str, Sequence[Any]]) -> st.SearchStrategy[Any]:
    """Return the values that a schema allows, its rules aside."""
    if choices := chosen.get(path) or schema.get("enum"):
        return st.sampled_from(choices)
    match schema.get("type"):
        case "object" if "properties" in schema:
            fields = {
                name: _values(below, f"{path}.{name}".removeprefix("."), chosen)
                for name, below in schema["properties"].items()
            }
            always = [*schema.get("required", ()), *(() if path else fields)]
            required = {name: fields.pop(name) for name in dict.fromkeys(always) if name in fields}
            return st.fixed_dictionaries(required, optional=fields)
        case "object" if "additionalProperties" in schema:
            entries = _values(schema["additionalProperties"], f"{path}.*", chosen)
            return st.dictionaries(st.text(_TEXT, max_size=5), entries, **_sizes(schema, "Properties", _FEW))
        case "array":
            keys = schema.get("x-kubernetes-list-map-keys")
            unique = (lambda item: tuple(map(item.get, keys))) if keys else None
            items = _values(schema["items"], f"{path}[*]", chosen)
            return st.lists(items, unique_by=unique, **_sizes(schema, "Items", _FEW))
        case "object":
            return _FREE_FORM
    return _scalars(schema, path)


def _scalars(schema: Schema, path: str) -> st.SearchStrategy[Any]:
    # A value that breaks an exclusive bound or a pattern's length is left out when its class decodes it.
    low, high = schema.get("minimum"), schema.get("maximum")
    match schema.get("type"):
        case "boolean":
            return st.booleans()
        case "integer":
            step = int(schema.get("multipleOf", 1))
            low, high = -(2**31) if low is None else low, 2**31 if high is None else high
            return st.integers(math.ceil(low / step), math.floor(high / step)).map(lambda times: times * step)
        case "number":
            return st.floats(low, high, allow_nan=False, allow_infinity=False)
        case "string" if schema.get("format") in _FORMATS:
            return _FORMATS[schema["format"]].map(to_wire)
        case "string" if "pattern" in schema:
            return st.from_regex(_compiled(schema["pattern"], path), fullmatch=True, alphabet=_TEXT)
        case "string":
            return st.text(_TEXT, **_sizes(schema, "Length", 12)) | st.integers(0, 99).map(str)
    return st.integers(0, 99) | st.text(_TEXT, max_size=5)


def _compiled(pattern: str, path: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.ASCII)
    except re.error as error:
        raise ValueError(f"Python cannot read the pattern of {path} ({error}); name its choices in values=") from None


def _sizes(schema: Schema, keyword: str, extra: int) -> dict[str, Any]:
    least = schema.get(f"min{keyword}", 0)
    return {"min_size": least, "max_size": min(schema.get(f"max{keyword}", least + extra), least + extra)}
