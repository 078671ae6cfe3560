"""Comparing JSON values, and carrying an edit of one over to another."""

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
        if len(before) == len(onto):
            sources = _sources(before, after)
            return [
                item if source is None else carry_over(before[source], item, onto[source])
                for item, source in zip(after, sources, strict=True)
            ]
        if after and onto[: len(before)] == before:  # The view shows only the first few.
            return after + [item for item in onto[len(before) :] if item not in after]
    return after


def _sources(before: list[Any], after: list[Any]) -> list[int | None]:
    """Return, for each item of `after`, the index of the item of `before` that it stands for."""
    free = dict(enumerate(before))
    sources: list[int | None] = [None] * len(after)
    in_place = len(before) == len(after)
    for matches in (
        lambda old, new: before[old] == after[new],
        lambda old, new: _name(before[old]) is not None and _name(before[old]) == _name(after[new]),
        lambda old, new: in_place and old == new,
    ):
        for new in (index for index, source in enumerate(sources) if source is None):
            source = sources[new] = next((old for old in free if matches(old, new)), None)
            if source is not None:
                del free[source]
    return sources


def _name(item: object) -> object:
    return item.get("name") if isinstance(item, dict) else None
