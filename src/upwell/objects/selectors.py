"""Label selectors: written for the API server, and matched here for a dump."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from upwell.errors import SetupError
from upwell.objects.fields import Object, entries_at, maps_at, text_at, texts_at

_KEY = r"[A-Za-z0-9][\w./-]*"
_VALUE = r"[\w.-]*"
_TERM = re.compile(
    rf"""\s*(?: !\s*(?P<absent>{_KEY})
              | (?P<key>{_KEY}) (?: \s*(?P<sign>==?|!=)\s*(?P<value>{_VALUE})
                                  | \s+(?P<word>in|notin)\s*\((?P<values>[\w.,\s-]*)\) )?
            )\s*(?:,(?!\s*$)|$)""",
    re.VERBOSE | re.ASCII,
)
_LEGAL_KEY = re.compile(_KEY, re.ASCII)
_LEGAL_VALUE = re.compile(_VALUE, re.ASCII)
_FORMS = {"In": "{key} in ({values})", "NotIn": "{key} notin ({values})", "Exists": "{key}", "DoesNotExist": "!{key}"}


class Requirement(NamedTuple):
    """The label `key` has one of `values`, or any value if that is None. `wanted=False` negates it."""

    key: str
    values: frozenset[str] | None
    wanted: bool

    def holds(self, labels: Mapping[str, object]) -> bool:
        """Whether `labels` meet this."""
        present = self.key in labels and (self.values is None or str(labels[self.key]) in self.values)
        return present == self.wanted


def parse_selector(text: str) -> list[Requirement]:
    """Return the requirements of a selector in kubectl's syntax, or raise `SetupError`."""
    requirements, position = [], 0
    while position < len(text.rstrip()):
        if not (term := _TERM.match(text, position)):
            raise SetupError(f"{text!r} is not a label selector; write it like app=web,tier!=db or 'env in (qa,prod)'")
        listed = term["value"] if term["sign"] else term["values"]
        values = None if listed is None else frozenset(value.strip() for value in listed.split(","))
        negated = bool(term["absent"]) or term["sign"] == "!=" or term["word"] == "notin"
        requirements.append(Requirement(term["absent"] or term["key"], values, not negated))
        position = term.end()
    return requirements


def selector_of(obj: Object, *, ignoring: str = "") -> str:
    """Return `spec.selector` as text, without the label `ignoring`. Empty if there is none, or it is not legal."""
    selector = dict(entries_at(obj, "spec", "selector"))
    structured = "matchLabels" in selector or "matchExpressions" in selector
    labels = entries_at(selector, "matchLabels") if structured else selector.items()
    terms = [("{key}={values}", key, [str(value)]) for key, value in sorted(labels) if key != ignoring]
    for each in maps_at(selector, "matchExpressions"):
        terms.append((_FORMS.get(text_at(each, "operator"), ""), text_at(each, "key"), texts_at(each, "values")))
    if not all(form and _LEGAL_KEY.fullmatch(key) and all(map(_LEGAL_VALUE.fullmatch, vs)) for form, key, vs in terms):
        return ""
    return ",".join(form.format(key=key, values=",".join(values)) for form, key, values in terms)
