"""Label selectors: parsed, matched, and written for the API server."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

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
_FORMS = {
    "Equals": "{key}={values}",
    "In": "{key} in ({values})",
    "NotIn": "{key} notin ({values})",
    "Exists": "{key}",
    "DoesNotExist": "!{key}",
}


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


def requirements_of(selector: str | Mapping[str, Any]) -> list[Requirement]:
    """Return the requirements of a selector in any form that `matches_selector` takes, or raise `SetupError`."""
    if isinstance(selector, str):
        return parse_selector(selector)
    requirements = []
    for operator, key, values in _terms(dict(selector)):
        if operator not in _FORMS:
            raise SetupError(f"{operator!r} is not an operator of a selector: use In, NotIn, Exists or DoesNotExist")
        listed = None if operator in ("Exists", "DoesNotExist") else frozenset(values)
        requirements.append(Requirement(key, listed, operator in ("Equals", "In", "Exists")))
    return requirements


def matches_selector(selector: str | Mapping[str, Any], labels: Mapping[str, object]) -> bool:
    """Whether `labels` match a label selector. An empty selector matches everything.

    Args:
        selector: kubectl's text, a dict of labels, or a dict with `matchLabels` and `matchExpressions`.
        labels: An object's `metadata.labels`.

    Raises:
        SetupError: If the text is no selector, or an expression has an unknown operator.

    Example:
        >>> matches_selector("app=web,tier notin (db)", {"app": "web"})
        True
        >>> matches_selector({"matchExpressions": [{"key": "tier", "operator": "Exists"}]}, {"app": "web"})
        False
    """
    return all(each.holds(labels) for each in requirements_of(selector))


def selector_of(obj: Object, *, ignoring: str = "") -> str:
    """Return `spec.selector` as text, without the label `ignoring`. Empty if there is none, or it is not legal."""
    terms = _terms(dict(entries_at(obj, "spec", "selector")))
    terms = [(operator, key, values) for operator, key, values in terms if (operator, key) != ("Equals", ignoring)]
    if not all(
        op in _FORMS and _LEGAL_KEY.fullmatch(key) and all(map(_LEGAL_VALUE.fullmatch, vs)) for op, key, vs in terms
    ):
        return ""
    return ",".join(_FORMS[operator].format(key=key, values=",".join(values)) for operator, key, values in terms)


def _terms(selector: Object) -> list[tuple[str, str, list[str]]]:
    """Return each term's operator, key and values."""
    structured = "matchLabels" in selector or "matchExpressions" in selector
    labels = entries_at(selector, "matchLabels") if structured else selector.items()
    expressions = maps_at(selector, "matchExpressions")
    return [
        *(("Equals", key, [str(value)]) for key, value in sorted(labels)),
        *((text_at(each, "operator"), text_at(each, "key"), texts_at(each, "values")) for each in expressions),
    ]
