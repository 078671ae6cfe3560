"""The ignore list."""

from collections.abc import Callable
from fnmatch import fnmatchcase

import msgspec

from upwell.errors import SetupError
from upwell.model.kind import english_plural
from upwell.objects.fields import Object, group_kind, map_at, text_at
from upwell.objects.kinds import SHORT_NAMES
from upwell.objects.selectors import requirements_of


class Ignore(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """Objects that have all of what is given. `kind`, `namespace` and `name` may hold `*`."""

    kind: str = ""
    namespace: str = ""
    name: str = ""
    selector: str | Object = ""


def matcher(entry: Ignore | str) -> Callable[[Object], bool]:
    """Return the test for one entry; as text, it is `KIND` or `KIND/NAME`. Raises `SetupError`."""
    if isinstance(entry, str):
        kind, _, name = entry.strip().partition("/")
        entry = Ignore(kind=kind, name=name)
    if "/" in entry.kind + entry.name:
        raise SetupError("write a kind as kubectl takes it, such as deployment or certificate.cert-manager.io")
    requirements = requirements_of(entry.selector)
    if not (entry.kind or entry.namespace or entry.name or requirements):
        raise SetupError("it would ignore everything: give a kind, a namespace, a name or a selector")
    wanted_kind, _, wanted_group = entry.kind.lower().partition(".")
    wanted_kind = SHORT_NAMES.get(wanted_kind, wanted_kind)
    wanted_metadata = {"namespace": entry.namespace or "*", "name": entry.name or "*"}

    def matches(obj: Object) -> bool:
        group, kind = group_kind(obj)
        return (
            all(fnmatchcase(text_at(obj, "metadata", key), pattern) for key, pattern in wanted_metadata.items())
            and any(fnmatchcase(name, wanted_kind or "*") for name in (kind.lower(), english_plural(kind)))
            and fnmatchcase(group, wanted_group or "*")
            and all(each.holds(map_at(obj, "metadata", "labels")) for each in requirements)
        )

    return matches
