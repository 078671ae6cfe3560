"""From a rules file to the `HealthRules` that a walk takes."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from upwell._extras import naming_missing_extras
from upwell.diagnose.rules.ignore import Ignore, matcher
from upwell.documents import load_documents
from upwell.errors import SetupError
from upwell.healthcheck import DEFAULT_RULES, HealthRules
from upwell.healthcheck.verdict import Health
from upwell.model.kind import english_plural
from upwell.objects.fields import Object, group_kind, value_at
from upwell.objects.kinds import GroupKind, group_of

Rules = str | os.PathLike[str] | Mapping[str, Any]
"""The path of a rules file, or what such a file holds."""

FILE_NAMES = (".upwell.yaml", ".upwell.yml")
MAX_BYTES = 2**20

_Rule = Callable[[Object], Health]


class _Check(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, rename="camel"):
    api_version: str
    kind: str | None = None
    """Without one, the rule is for every kind of the group."""
    current: str | bool
    in_progress: str | bool | None = None
    failed: str | bool | None = None


class _File(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, rename="camel"):
    health_check_exprs: list[_Check] | None = None
    ignore: list[Ignore | str] | None = None


def find_rules_file(folder: Path) -> Path | None:
    """Return the nearest rules file in `folder` or above it, going no higher than a Git repository or the home."""
    for each in (folder, *folder.parents):
        if found := next((each / name for name in FILE_NAMES if os.path.isfile(each / name)), None):  # noqa: PTH113
            return found
        if os.path.exists(each / ".git") or str(each) == os.environ.get("HOME"):  # noqa: PTH110
            break
    return None


def load_rules(rules: Rules | None) -> HealthRules:
    """Return upwell's rules with a user's in front of them. Raises `SetupError`, which names the entry at fault."""
    if rules is None:
        return DEFAULT_RULES
    source = "rules" if isinstance(rules, Mapping) else os.fspath(rules)
    documents = [rules] if isinstance(rules, Mapping) else _read(source)
    with _naming(source):
        files = [_convert(document) for document in documents]
    by_kind: dict[GroupKind, _Rule] = {}
    for index, check in enumerate(check for file in files for check in file.health_check_exprs or ()):
        with _naming(f"{source}: healthCheckExprs[{index}]"):
            if (kind := _kind_of(check)) in by_kind:
                raise SetupError(f"there is a rule for {check.kind or kind.group} already; remove one")
            by_kind[kind] = _rule(check)
    matchers = []
    for index, entry in enumerate(entry for file in files for entry in file.ignore or ()):
        with _naming(f"{source}: ignore[{index}]"):
            matchers.append(matcher(entry))
    return HealthRules(
        by_kind={GroupKind(group, ""): partial(_judge, by_kind) for group, _ in by_kind},
        ignores=(lambda obj: any(each(obj) for each in matchers)) if matchers else None,
    )


def _judge(by_kind: Mapping[GroupKind, _Rule], obj: Object) -> Health | None:
    """A kind may be written in any case, or as its plural: a rule that matched nothing would fail in silence."""
    group, kind = group_kind(obj)
    names = (GroupKind(group, name) for name in (kind.lower(), english_plural(kind), ""))
    return next((by_kind[name](obj) for name in names if name in by_kind), None)


def _read(path: str) -> list[Any]:
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SetupError(f"cannot read the rules {path}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise SetupError(f"{path} is over 1 MiB, too big for a rules file; check the path")
    return load_documents(data, source=path)


def _convert(document: object) -> _File:
    if isinstance(document, list):
        document = {"healthCheckExprs": document}
    elif value_at(document, "kind") == "Kustomization":
        document = {"healthCheckExprs": value_at(document, "spec", "healthCheckExprs")}
    try:
        return msgspec.convert(document, _File)
    except msgspec.ValidationError as error:
        advice = "" if " - at `$" in str(error) else "; a rules file has the keys healthCheckExprs and ignore"
        raise SetupError(f"{str(error).replace('`$.', '`')}{advice}") from None


def _kind_of(check: _Check) -> GroupKind:
    group, kind = group_of(check.api_version.strip()), (check.kind or "").strip()
    if not group and check.api_version.strip() != "v1":
        raise SetupError(f"apiVersion {check.api_version!r} needs a group and a version, as in cert-manager.io/v1")
    if kind and not (kind.isascii() and kind.replace("-", "").isalnum()):
        raise SetupError(f"write the kind {kind!r} as its objects do, such as Certificate")
    return GroupKind(group, kind.lower())


def _rule(check: _Check) -> _Rule:
    with naming_missing_extras("rules"):
        from upwell.diagnose.rules.expressions import CelRule

    if check.current == "":
        raise SetupError("`current` is empty")
    given = {"inProgress": check.in_progress, "failed": check.failed, "current": check.current}
    # YAML reads a bare `true` as a bool, though it is an expression too.
    texts = {name: str(value).lower() if isinstance(value, bool) else value for name, value in given.items()}
    return CelRule({name: text for name, text in texts.items() if text})


@contextmanager
def _naming(where: str) -> Iterator[None]:
    try:
        yield
    except SetupError as error:
        raise SetupError(f"{where}: {error}") from None
