"""Manifests as YAML that reads well, and reads the same in Go."""

from collections.abc import Iterable
from typing import Any

import yaml

_NO_FOLDING = 1 << 20
_SHORT_LIST = 72
# Go's YAML takes more for numbers and booleans than PyYAML knows to quote: 1e3, 0o7, y, n.
_NUMBER_STARTS = tuple("0123456789+.") + tuple(f"-{char}" for char in "0123456789._")
_SHORT_BOOLEANS = frozenset("yYnN")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    ambiguous = text.startswith(_NUMBER_STARTS) or text in _SHORT_BOOLEANS
    style = "|" if "\n" in text else "'" if ambiguous else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


def _represent_list(dumper: yaml.SafeDumper, items: list[object]) -> yaml.SequenceNode:
    one_line = all(isinstance(item, str) for item in items) and len(str(items)) <= _SHORT_LIST
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=one_line)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(list, _represent_list)


def as_yaml(documents: Iterable[dict[str, Any]]) -> str:
    """Return `documents` as one stream, in ASCII, which can be joined to another."""
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, explicit_start=True, width=_NO_FOLDING)
