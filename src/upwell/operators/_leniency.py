"""Mending what a create lets pass and server-side apply refuses: unknown fields, and repeated variables. Pure.

OLM and OpenShift's own operator create and update, so real manifests have both.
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


def with_unique_variables(container: Object) -> Object:
    """Return `container` with each variable once. The kubelet takes the last, which may refer to an earlier one."""
    given = container.get("env")
    if not (isinstance(given, list) and all(isinstance(variable, dict) for variable in given)):
        return container  # The API server will say what is wrong with it, if anything is.
    kept: list[Object] = []
    env = [dict(variable) for variable in given]
    for index, variable in enumerate(env):
        name, later = variable.get("name"), env[index + 1 :]
        repeat = next((place for place, other in enumerate(later) if other.get("name") == name), None)
        if repeat is None:
            kept.append(variable)
            continue
        # `$$` is an escaped dollar sign.
        reference, alias = re.compile(rf"(?<!\$)((?:\$\$)*)\$\({re.escape(str(name))}\)"), f"UPWELL_ENV_{index}"
        users = [other for other in later[: repeat + 1] if reference.search(str(other.get("value")))]
        for user in users:
            user["value"] = reference.sub(rf"\g<1>$({alias})", str(user["value"]))
        if users:
            kept.append(variable | {"name": alias})
    return container | {"env": kept}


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
