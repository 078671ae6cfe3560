"""Dropping the fields that the API server does not know. Pure.

OpenShift's own operator drops them, so real manifests have some. Server-side apply refuses the whole object.
"""

import copy
import json
import re
from collections.abc import Mapping
from typing import Any

from upwell.operators._shared import Object

_IN_AN_APPLY = re.compile(r"(?:^\s*|\): )(\..+): field not declared in schema$", re.MULTILINE)
_IN_A_CREATE = re.compile(r'unknown field "([^"]+)"')
_ITEM = re.compile(r'\[((?:"(?:[^"\\]|\\.)*"|[^]"])*)\]')


def without_unknown_fields(body: Mapping[str, Any], refusal: str) -> tuple[Object, list[str]]:
    """Return `body` without the fields that the server's `refusal` calls undeclared, and the paths of those."""
    pruned = copy.deepcopy(dict(body))
    paths = [*_IN_AN_APPLY.findall(refusal), *(f".{path}" for path in _IN_A_CREATE.findall(refusal))]
    return pruned, [path for path in paths if _remove(pruned, path)]


def _remove(value: object, path: str) -> bool:
    """A path is such as `.spec.containers[name="web"].args` or `.spec.rules[0].verb`. A key may hold dots."""
    if isinstance(value, dict):
        if path[1:] in value:
            del value[path[1:]]
            return True
        return any(_remove(item, path[len(key) + 1 :]) for key, item in value.items() if path.startswith(f".{key}"))
    if isinstance(value, list) and (match := _ITEM.match(path)):
        chosen = (item for index, item in enumerate(value) if _is_selected(item, index, match[1]))
        return any(_remove(item, path[match.end() :]) for item in chosen)
    return False


def _is_selected(item: object, index: int, selector: str) -> bool:
    if selector.isdecimal() or not isinstance(item, dict):
        return selector == str(index)
    # The server has filled in a key that the manifest leaves out, such as a port's protocol.
    keys = re.findall(r'(\w+)=("(?:[^"\\]|\\.)*"|[^,]*)', selector)
    return all(name not in item or json.dumps(item[name], ensure_ascii=False) == text for name, text in keys)
