"""Telling that an apply was refused over a field that cannot change, and whether the child may be recreated. Pure."""

import re
from collections.abc import Mapping
from typing import Any

from upwell.kube import ApiError
from upwell.objects.fields import group_kind, map_at, maps_at, text_at
from upwell.objects.kinds import GroupKind
from upwell.objects.selectors import matches_selector
from upwell.runtime.handler.children.marks import HOLDS_DATA
from upwell.status.cause import ObjectRef

Object = Mapping[str, Any]

STATEFUL_SET = GroupKind("apps", "StatefulSet")

_NEVER_RECREATED = HOLDS_DATA | {GroupKind("", "PersistentVolume")}
# The server has no code for this, and each kind has its own words. What cannot change just now is not meant.
_CANNOT_CHANGE = re.compile(
    r"\bimmutable\b|\bupdates to .* are forbidden|\bcan only be modified in tandem"
    r"|\b(may not|must not|can ?not|can't) (be )?(change|modif|update|add or remove)(?!.*\b(while|during|until)\b)",
    re.I,
)
_QUOTED_VALUE = re.compile(r'^Invalid value: (".*"|\{.*\}|\[.*\]): ', re.S)
# What does change in a spec that the server compares whole.
_MUTABLE = frozenset(
    {
        "minReadySeconds",
        "ordinals",
        "persistentVolumeClaimRetentionPolicy",
        "replicas",
        "revisionHistoryLimit",
        "template",
        "updateStrategy",
    }
)


class CannotChange(ApiError):
    """The server's refusal, in short. No retry can get past it."""

    terminal = True


def immutable_fields(error: ApiError, manifest: Object, live: Object) -> list[str]:
    """Return the fields that `error` says cannot change. Empty if it is about anything else."""
    causes = maps_at(error.details, "causes") if error.code == 422 else []
    if not all(_CANNOT_CHANGE.search(_QUOTED_VALUE.sub("", text_at(cause, "message"))) for cause in causes):
        return []
    fields = list(dict.fromkeys(text_at(cause, "field") for cause in causes))
    if fields != ["spec"]:
        return fields
    spec = map_at(manifest, "spec")
    changed = (name for name in spec if name not in _MUTABLE and not _has(map_at(live, "spec").get(name), spec[name]))
    return [f"spec.{name}" for name in changed] or fields


def obstacle(manifest: Object, live: Object) -> str | None:
    """Return why `live` is not to be deleted so that `manifest` can be created, or None."""
    if group_kind(live) in _NEVER_RECREATED:
        return "deleting it would delete data, so it is never recreated"
    labels = map_at(live, "spec", "template", "metadata", "labels")
    if group_kind(live) == STATEFUL_SET and not matches_selector(map_at(manifest, "spec", "selector"), labels):
        return "it is not recreated, since the new selector would not find its pods; delete it, or undo the change"
    return None


def refusal(error: ApiError, fields: list[str], live: Object, advice: str) -> CannotChange:
    """Return `error` without the server's dump of the values."""
    message = f"{', '.join(fields)} of {ObjectRef.of(live)} {'is' if len(fields) == 1 else 'are'} immutable; {advice}"
    return CannotChange(error.code, error.reason, message, error.details)


def is_only_in_the_way(error: ApiError) -> bool:
    """Whether a trial creation failed only because the object that it will replace still exists."""
    causes = maps_at(error.details, "causes")
    holds_address = bool(causes) and all("already allocated" in text_at(cause, "message") for cause in causes)
    return error.code == 409 or holds_address or "exceeded quota" in error.message


def _has(live: Any, wanted: Any) -> bool:
    """Whether `live` is `wanted`, but for the server's defaults."""
    if isinstance(wanted, dict):
        return all(_has(map_at(live).get(name), value) for name, value in wanted.items() if value is not None)
    if isinstance(wanted, list) and isinstance(live, list):
        return len(live) == len(wanted) and all(map(_has, live, wanted))
    return bool(live == wanted or not (live or wanted))
