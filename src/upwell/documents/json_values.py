"""JSON values end to end."""

import json
import re
from array import array
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NoReturn

from upwell.documents.limits import MAX_DEPTH, TOO_DEEP, DocumentError, LimitError

_OPENING = re.compile(r'[\s\[]*+(?:\{\s*+["}]|(?<=[\s\[])\])')
_NEXT = re.compile(r"\S")
_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*+:)?|[{}]')
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


class _RepeatedKey(Exception):
    pass


def looks_like_json(text: str) -> bool:
    """Whether `text` opens as JSON objects do. YAML's flow style, with its bare keys, does not."""
    return _OPENING.match(text) is not None


def check_depth(data: bytes, *, source: str, line: int = 1) -> None:
    """Refuse JSON that nests too deep, before a parser recurses into it. It need not be valid."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = data.translate(_STEPS, _NOT_STRUCTURE).replace(b'""', b"")
    outside_strings = b"".join(structure.split(b'"')[::2])
    if max(accumulate(array("b", outside_strings)), default=0) > MAX_DEPTH:
        raise LimitError(source, line, TOO_DEEP)


def json_values(text: str, *, source: str, last_key_wins: bool = False) -> Iterator[Any]:
    """Yield each value of `text`. A key that appears twice in one object is an error, unless `last_key_wins`."""
    check_depth(text.encode(), source=source)
    # Not msgspec, which lets the last of two equal keys win in silence, and gives no line.
    decoder = json.JSONDecoder(object_pairs_hook=None if last_key_wins else _unique, parse_constant=_refuse_constant)
    position = 0
    while start := _NEXT.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except _RepeatedKey:
            raise _locate_repeated_key(text, start.start(), source) from None
        except json.JSONDecodeError as error:
            raise DocumentError(source, error.lineno, describe(error)) from None
        except ValueError as error:
            raise DocumentError(source, text.count("\n", 0, start.start()) + 1, f"not valid JSON: {error}") from None
        yield value


def describe(error: json.JSONDecodeError) -> str:
    """Return a syntax error in plain words."""
    if not _NEXT.search(error.doc, error.pos) or error.msg.startswith("Unterminated"):
        return "the JSON is cut short"
    return f"not valid JSON: {error.msg[0].lower()}{error.msg[1:].removesuffix(' at')} (column {error.colno})"


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise _RepeatedKey
    return mapping


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


def _locate_repeated_key(text: str, start: int, source: str) -> DocumentError:
    open_objects: list[set[str]] = []
    for token in _TOKEN.finditer(text, start):
        if token[0] == "{":
            open_objects.append(set())
        elif token[0] == "}":
            open_objects.pop()
        elif token[2]:
            key = json.loads(token[1])
            if key in open_objects[-1]:
                break
            open_objects[-1].add(key)
    return DocumentError(source, text.count("\n", 0, token.start()) + 1, f"the key {key[:80]!r} appears twice")
