"""An operator's own flags, made from the fields of its options model."""

import enum
import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
import msgspec
from click.core import ParameterSource
from msgspec.structs import FieldInfo

from upwell.errors import SetupError
from upwell.model import Model
from upwell.model.annotations import fields_of, parts_of, type_name
from upwell.model.base import default_of
from upwell.model.docstrings import field_docs

RUNS_ELSEWHERE = "upwell.runs_elsewhere"
"""Set in a context's `meta` when the flags are for a pod, whose files cannot be looked at from here."""

_TYPES: dict[object, Any] = {
    str: click.STRING,
    int: click.INT,
    float: click.FLOAT,
    bool: click.BOOL,
    Path: click.Path(),
}


@dataclass(frozen=True, slots=True)
class _Flag:
    model: type[Model]
    field: FieldInfo
    option: click.Option


class Flags:
    """The flags of some options models. `taken` are the flags that the command has already.

    Models that inherit a field from the same base share its flag.
    """

    def __init__(self, models: Iterable[type[Model]], *, taken: Iterable[str]) -> None:
        self._models = list(dict.fromkeys(models))
        self._flags: list[_Flag] = []
        owners = dict.fromkeys(taken, "upwell itself")
        shared: dict[tuple[type, str], click.Option] = {}
        for model in self._models:
            if not (isinstance(model, type) and issubclass(model, Model)):
                raise SetupError(f"options={model!r} is not a Model class; pass the class whose fields are the flags")
            docs = field_docs(model)
            for field in fields_of(model):
                origin = next(base for base in model.__mro__ if field.name in inspect.get_annotations(base))
                if option := shared.get((origin, field.name)):
                    self._flags.append(_Flag(model, field, option))
                    continue
                owner = f"{model.__name__}.{field.name}"
                option = _option(field, key=f"flag_{len(self._flags)}", doc=docs.get(field.name), owner=owner)
                for name in (*option.opts, *option.secondary_opts):
                    if name in owners:
                        raise SetupError(f"{owner}: {name} is already a flag of {owners[name]}; rename the field")
                    owners[name] = owner
                shared[origin, field.name] = option
                self._flags.append(_Flag(model, field, option))

    @property
    def options(self) -> list[click.Option]:
        """What to add to the command."""
        return list(dict.fromkeys(flag.option for flag in self._flags))

    def take(self, ctx: click.Context) -> list[Model]:
        """Move the parsed values out of `ctx`, into one instance of each model."""
        given: dict[type[Model], dict[str, object]] = {model: {} for model in self._models}
        values = {option: ctx.params.pop(str(option.name)) for option in self.options}
        for flag in self._flags:
            key, value = str(flag.option.name), values[flag.option]
            if ctx.get_parameter_source(key) is ParameterSource.COMMANDLINE:
                try:
                    given[flag.model][flag.field.name] = msgspec.convert(value, flag.field.type, dec_hook=_path)
                except msgspec.ValidationError as error:
                    raise click.BadParameter(str(error), ctx, flag.option) from error
        if ctx.meta.get(RUNS_ELSEWHERE):  # A model's own check may look at the files that it is given.
            given = {model: values for model, values in given.items() if not any(map(_names_a_file, values.values()))}
        return [_instance(model, values) for model, values in given.items()]


def _names_a_file(value: object) -> bool:
    return any(isinstance(each, Path) for each in (value if isinstance(value, list | tuple) else [value]))


def _instance(model: type[Model], values: Mapping[str, object]) -> Model:
    try:
        return model(**values)
    except ValueError as error:  # The model's own __post_init__.
        raise click.UsageError(str(error)) from error


def _path(_: type, value: str) -> Path:
    return Path(value).expanduser()


def _option(field: FieldInfo, *, key: str, doc: str | None, owner: str) -> click.Option:
    parts = parts_of(field.type)
    members, repeats = parts.members, False
    if len(members) == 1 and get_origin(members[0]) in (list, tuple):
        members, repeats = parts_of(get_args(members[0])[0]).members, True
    described = (marker.description for marker in parts.markers if isinstance(marker, msgspec.Meta))
    words = [doc or next(described, None), "May be repeated." if repeats else None]
    settings: dict[str, Any] = {"help": " ".join(filter(None, words)), "required": field.required, "multiple": repeats}
    if not field.required and (default := default_of(field)) is not None:
        settings |= {
            "default": msgspec.to_builtins(default, enc_hook=str),
            "show_default": bool(default) or not repeats,
        }
    name = field.name.strip("_").replace("_", "-")
    if members == (bool,) and not repeats:
        return click.Option([f"--{name}/--no-{name}", key], **settings)
    return click.Option([f"--{name}", key], type=_type(members, owner, field), **settings)


def _type(members: tuple[Any, ...], owner: str, field: FieldInfo) -> Any:
    match members:
        case (member,) if get_origin(member) is Literal:
            return click.Choice([choice for choice in get_args(member) if choice is not None])
        case (type() as member,) if issubclass(member, enum.Enum):
            return click.Choice([choice.value for choice in member])
        case (member,) if member in _TYPES:
            return _TYPES[member]
    raise SetupError(
        f"{owner}: a flag cannot hold {type_name(field.type)}; use str, int, float, bool, Path, Literal or a list"
    )
