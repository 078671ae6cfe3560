"""`Model`, the base of all typed data, and its form on the wire."""

import copy
import dataclasses
import functools
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, cast, dataclass_transform

import msgspec
from msgspec.structs import astuple

from upwell.errors import SetupError
from upwell.model.markers import Rule

_Field: Any = type(msgspec.field())
_SCALARS = frozenset({str, int, float, bool, type(None)})
_CLASS_VAR = re.compile(r"(ForwardRef\(')?(\w+\.)?ClassVar\b")


class ModelMeta(msgspec.StructMeta):
    """Makes fields keyword-only, which msgspec does not inherit, and gives each instance its own mutable defaults."""

    def __new__(
        mcs, name: str, bases: tuple[type, ...], namespace: dict[str, Any], *, rules: Iterable[Rule] = (), **config: Any
    ) -> "ModelMeta":
        for field in declared_fields(namespace):
            if field in namespace:
                namespace[field] = _unshared(namespace[field])
        inherited = (rule for base in bases for rule in getattr(base, "__rules__", ()))
        namespace["__rules__"] = tuple(dict.fromkeys([*inherited, *listed(name, "rules", rules, Rule)]))
        return super().__new__(mcs, name, bases, namespace, **{"kw_only": True, **config})


def declared_fields(namespace: Mapping[str, Any]) -> list[str]:
    """Return the fields that a class body declares, without needing their types to exist yet."""
    annotations = namespace.get("__annotations__", {})
    if sys.version_info >= (3, 14):
        import annotationlib

        if annotate := annotationlib.get_annotate_from_class_namespace(namespace):
            annotations = annotationlib.call_annotate_function(annotate, annotationlib.Format.FORWARDREF)
    return [name for name, annotation in annotations.items() if not _CLASS_VAR.match(str(annotation))]


def listed(owner: str, keyword: str, values: object, item_type: type) -> tuple[Any, ...]:
    """Return the value of a class keyword that takes a list of `item_type`, or raise SetupError."""
    if not isinstance(values, list | tuple) or not all(isinstance(value, item_type) for value in values):
        raise SetupError(f"{owner}: {keyword}= takes a list of {item_type.__name__}, not {values!r}")
    return tuple(values)


def _unshared(default: Any) -> Any:
    """Return a field's default in a form that makes a fresh copy for each instance, if it could be changed."""
    value, name = (default.default, default.name) if isinstance(default, _Field) else (default, None)
    if isinstance(value, msgspec.Struct) or (isinstance(value, list | dict | set | bytearray | tuple) and value):
        return msgspec.field(default_factory=functools.partial(copy.deepcopy, value), name=name)
    return default


@dataclass_transform(kw_only_default=True, field_specifiers=(msgspec.field,))
class Model(msgspec.Struct, metaclass=ModelMeta, rename="camel"):
    """Typed data: snake_case in Python, camelCase on the wire.

    Fields are keyword-only, and a mutable default is copied for each instance. Decoding ignores unknown fields.
    The class keyword `rules=` takes a list of `Rule` for the API server to check on the whole object.

    Example:
        >>> class Limits(Model):
        ...     max_replicas: int = 3
        >>> to_wire(Limits())
        {'maxReplicas': 3}
    """

    __rules__: ClassVar[tuple[Rule, ...]]


def to_wire(value: object) -> Any:
    """Return `value` as fresh JSON builtins. A model's fields that are None are left out; a dict's are kept.

    Args:
        value: A model, or any nesting of models, dicts, lists, sets, times and scalars. The models of `lightkube` and
            of the `kubernetes` client count as models.

    Raises:
        TypeError: If something in it has no form in JSON.

    Example:
        >>> to_wire({"metadata": Metadata(generate_name="web-"), "spec": None})
        {'metadata': {'generateName': 'web-'}, 'spec': None}
    """
    if type(value) in _SCALARS:
        return value
    if isinstance(value, msgspec.Struct):
        return {
            name: field if type(field) in _SCALARS else to_wire(field)
            for (name, omitted), field in zip(_layout(type(value)), astuple(value), strict=True)
            if field is not None and (omitted is None or field != omitted)
        }
    if isinstance(value, dict):
        return {key if type(key) is str else str(to_wire(key)): to_wire(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_wire(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(to_wire(item) for item in value)  # Equal sets must not look like a change.
    if names := getattr(type(value), "attribute_map", None):  # The `kubernetes` client's models.
        return {wire: to_wire(field) for name, wire in names.items() if (field := getattr(value, name)) is not None}
    if dataclasses.is_dataclass(value) and type(value).__module__.startswith("lightkube."):  # Before lightkube 1.0.
        return to_wire(cast(Any, value).to_dict())
    builtin = msgspec.to_builtins(value)
    return to_wire(builtin) if isinstance(builtin, dict | list | tuple) else builtin


@functools.cache
def _layout(cls: type[msgspec.Struct]) -> tuple[tuple[str, object], ...]:
    """Return each field's name on the wire, and the value besides None at which it is left out."""
    if not cls.__struct_config__.omit_defaults:
        return tuple((name, None) for name in cls.__struct_encode_fields__)
    return tuple((field.encode_name, default_of(field)) for field in msgspec.structs.fields(cls))


def default_of(field: msgspec.structs.FieldInfo | msgspec.inspect.Field) -> Any:
    """Return what a field holds when it is not given, or `msgspec.NODEFAULT`."""
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
