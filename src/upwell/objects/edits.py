"""Comparing JSON values, and carrying an edit of one over to another."""

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

ABSENT: Any = type("Absent", (), {"__repr__": lambda _: "absent"})()

Path = tuple[str | int, ...]


class Difference(NamedTuple):
    """One place at which two values differ. Either side may be `ABSENT`."""

    path: Path
    before: Any
    after: Any


def differences(before: Any, after: Any, path: Path = ()) -> Iterator[Difference]:
    """Yield each place at which `after` differs from `before`. Lists of different lengths differ as a whole."""
    if before == after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from differences(before.get(key, ABSENT), after.get(key, ABSENT), (*path, key))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from differences(*pair, (*path, index))
    else:
        yield Difference(path, before, after)


def dotted(path: Path) -> str:
    """Return a path as Kubernetes writes it: `spec.ports[0].name`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def json_patch(before: Any, after: Any) -> list[dict[str, Any]]:
    """Return the JSON patch that turns `before` into `after`."""
    patch = []
    for path, old, new in differences(before, after):
        pointer = "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)
        if new is ABSENT:
            patch.append({"op": "remove", "path": pointer})
        else:
            patch.append({"op": "add" if old is ABSENT else "replace", "path": pointer, "value": new})
    return patch


def carry_over(before: Any, after: Any, onto: Any) -> Any:
    """Return `onto` with the edit that turned `before` into `after`: a three-way merge in which the edit wins.

    `before` is a lossy view of `onto`, so whatever only `onto` has is kept. The result may share parts with all three.
    """
    if before == after:
        return onto
    if isinstance(before, dict) and isinstance(after, dict) and (onto is ABSENT or isinstance(onto, dict)):
        whole = {} if onto is ABSENT else onto
        merged = {
            key: carry_over(before.get(key, ABSENT), after.get(key, ABSENT), whole.get(key, ABSENT))
            for key in whole | after
        }
        return {key: value for key, value in merged.items() if value is not ABSENT}
    if isinstance(before, list) and isinstance(after, list) and isinstance(onto, list):
        return _carry_over_items(before, after, onto)
    return after


def _carry_over_items(before: list[Any], after: list[Any], onto: list[Any]) -> list[Any]:
    """Like `carry_over`, for a view that may leave items out, or show them in another order."""
    origins = {} if len(before) == len(onto) and all(map(_agree, before, onto)) else _counterparts(before, onto)
    if len(before) == len(onto) and len(origins) < len(before):
        origins = dict(enumerate(range(len(onto))))
    shown = list(origins.values())
    is_start = shown == list(range(len(before)))
    # Hidden items would come into a view of the first few, once that is emptied.
    if len(shown) < len(before) or (is_start and not after):
        return after
    sources = _counterparts(after, before)
    places = {new: origins[old] for new, old in sources.items()}
    order = list(range(len(after)))
    if shown != sorted(shown):  # Then the view has no say in the order.
        order.sort(key=lambda new: places.get(new, len(onto)))
    items = [carry_over(before[sources[n]], after[n], onto[places[n]]) if n in places else after[n] for n in order]
    for place in sorted(set(range(len(onto))).difference(shown)):
        if not any(onto[place] == item or _same_name(onto[place], item) for item in after):
            items.insert(len(items) if is_start else place, onto[place])
    return items


def _counterparts(items: list[Any], others: list[Any]) -> dict[int, int]:
    """Return the index in `others` of each of `items` that has one: by content, else by name, else by likeness."""
    free, found = dict(enumerate(others)), dict[int, int]()
    for matches in (operator.eq, _same_name, _agree, _is_alike):
        for index in (index for index in range(len(items)) if index not in found):
            if (match := next((at for at, other in free.items() if matches(items[index], other)), None)) is not None:
                found[index] = match
                del free[match]
    if len(items) == len(others):  # What is left was edited in its place.
        found |= {index: index for index in free if index not in found}
    return dict(sorted(found.items()))


def _same_name(one: object, other: object) -> bool:
    names = [item.get("name") if isinstance(item, dict) else None for item in (one, other)]
    return names[0] is not None and names[0] == names[1]


def _agree(one: object, other: object) -> bool:
    """Whether two values are the same, but for fields that only one has."""
    if isinstance(one, dict) and isinstance(other, dict):
        return all(_agree(one[key], other[key]) for key in one.keys() & other.keys())
    return one == other


def _is_alike(one: object, other: object) -> bool:
    """Whether two items have some text or number in common and differ in none, as when only a flag is lost."""
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return False
    same = [value == other[key] for key, value in one.items() if value and type(value) in (str, int) and other.get(key)]
    return bool(same) and all(same)
