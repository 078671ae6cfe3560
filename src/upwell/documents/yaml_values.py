"""YAML documents as JSON's types.

libyaml parses, and the values are built here from its events. PyYAML's own loaders recurse in C until the process
dies, expand aliases without bound, and let the last of two equal keys win in silence.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import yaml
from yaml.events import (
    AliasEvent,
    DocumentEndEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)
from yaml.reader import ReaderError

from upwell.documents.limits import MAX_DEPTH, TOO_DEEP, DocumentError, LimitError
from upwell.documents.scalars import plain_scalar

_Parser = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader

MAX_EXPANSION = 10
"""Aliases may add this many times a file's size, beyond `_FREE_EXPANSION`."""
_FREE_EXPANSION = 4 * 2**20
_NODE_SIZE = 8  # So that empty nodes count too.

_STANDARD = "tag:yaml.org,2002:"
_TYPES = {"int": int, "float": float, "bool": bool, "null": type(None)}
_AS_WRITTEN = frozenset({"!", *(_STANDARD + name for name in ("str", "timestamp", "map", "seq"))})
_MERGE = object()


class _Anchored(NamedTuple):
    value: Any
    size: int
    height: int


@dataclass(slots=True)
class _Open:
    """A map or a list whose end is still to come."""

    value: Any
    anchor: str | None = None
    size_before: int = 0
    height: int = 1
    key: Any = None
    """The key that awaits its value."""
    merged: list[dict[str, Any]] | None = None


class YamlReader:
    """Reads the YAML of one file of `size` characters, whole or in pieces that share one allowance for aliases.

    A tag that is not standard is an error, unless `any_tag` lets its node be read as if it had none. So is a
    key that appears twice, unless `last_key_wins`.
    """

    def __init__(self, source: str, size: int, *, any_tag: bool = False, last_key_wins: bool = False) -> None:
        self._source = source
        self._any_tag = any_tag
        self._last_key_wins = last_key_wins
        self._allowance = _FREE_EXPANSION + MAX_EXPANSION * size
        self._first_line = 1
        self._anchors: dict[str, _Anchored] = {}
        self._size = 0

    def documents(self, text: str, *, first_line: int = 1) -> Iterator[Any]:
        """Yield each document of `text` that is not empty. No two places in the result are the same object."""
        self._first_line = first_line
        try:
            parser = _Parser(text)
            while parser.check_event():
                if (document := self._document(parser)) is not None:
                    # Copied only now, so that a bomb is refused before any of it is expanded.
                    yield msgspec.to_builtins(document) if self._anchors else document
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error, text) from None
        except ReaderError as error:
            line = first_line + text.count("\n", 0, max(text.find(chr(error.character)), 0))
            problem = f"the control character U+{error.character:04X} is not allowed in YAML: remove it"
            raise DocumentError(self._source, line, problem) from None

    def _document(self, parser: Any) -> Any:
        self._anchors = {}
        root = _Open([])
        stack = [root]
        for event in iter(parser.get_event, None):
            kind = type(event)
            if kind is ScalarEvent:
                self._scalar(event, stack[-1])
            elif kind is MappingStartEvent or kind is SequenceStartEvent:
                self._open(event, stack)
            elif kind is MappingEndEvent or kind is SequenceEndEvent:
                self._close(event, stack)
            elif kind is AliasEvent:
                self._alias(event, stack)
            elif kind is DocumentEndEvent:
                return root.value[0]
        return None

    def _scalar(self, event: Any, parent: _Open) -> None:
        value = event.value
        self._size += len(value) + _NODE_SIZE
        if parent.key is None and type(parent.value) is dict:
            # Keys are text in JSON, so `on:` and `80:` stay as written.
            merges = value == "<<" and (event.implicit[0] or event.tag == f"{_STANDARD}merge")
            self._key(event, parent, _MERGE if merges else value)
        else:
            if event.tag is not None:
                value = self._tagged(event)
            elif event.implicit[0]:
                value = plain_scalar(value)
            self._add(event, parent, value)
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(value, len(event.value) + _NODE_SIZE, 0)

    def _tagged(self, event: Any) -> Any:
        wanted = _TYPES.get(event.tag.removeprefix(_STANDARD))
        if wanted is None:
            self._check_tag(event)
            return event.value
        value = plain_scalar(event.value)
        if wanted is float and type(value) is int:
            return float(value)
        if type(value) is not wanted:
            raise self._error(event, f"the value does not fit its tag !!{event.tag.removeprefix(_STANDARD)}")
        return value

    def _check_tag(self, event: Any) -> None:
        if event.tag not in _AS_WRITTEN and not self._any_tag:
            tag = event.tag.replace(_STANDARD, "!!")[:80]
            raise self._error(event, f"the tag {tag!r} is not supported: if it is text, put the value in quotes")

    def _open(self, event: Any, stack: list[_Open]) -> None:
        if len(stack) > MAX_DEPTH:
            raise self._error(event, TOO_DEEP, LimitError)
        if event.tag is not None:
            self._check_tag(event)
        stack.append(_Open({} if type(event) is MappingStartEvent else [], event.anchor, self._size))
        self._size += _NODE_SIZE

    def _close(self, event: Any, stack: list[_Open]) -> None:
        node = stack.pop()
        for defaults in node.merged or ():
            for key, value in defaults.items():
                node.value.setdefault(key, value)
        if node.anchor:
            self._anchors[node.anchor] = _Anchored(node.value, self._size - node.size_before, node.height)
        stack[-1].height = max(stack[-1].height, node.height + 1)
        self._add(event, stack[-1], node.value)

    def _alias(self, event: Any, stack: list[_Open]) -> None:
        anchored, parent = self._anchors.get(event.anchor), stack[-1]
        if anchored is None:
            problem = f"the alias *{event.anchor[:80]} names no finished anchor: if it is text, put it in quotes"
            raise self._error(event, problem)
        self._size += anchored.size
        self._allowance -= anchored.size
        if self._allowance < 0:
            problem = f"YAML aliases expand the file to more than {MAX_EXPANSION} times its size: write the values out"
            raise self._error(event, problem, LimitError)
        if len(stack) - 1 + anchored.height > MAX_DEPTH:
            raise self._error(event, TOO_DEEP, LimitError)
        parent.height = max(parent.height, anchored.height + 1)
        self._add(event, parent, anchored.value)

    def _key(self, event: Any, parent: _Open, key: Any) -> None:
        if key in parent.value and not self._last_key_wins:
            advice = "put a line with --- between documents" if key in ("apiVersion", "kind") else "remove one"
            raise self._error(event, f"the key {key[:80]!r} appears twice: {advice}")
        parent.key = key

    def _add(self, event: Any, parent: _Open, value: Any) -> None:
        key, parent.key = parent.key, None
        if type(key) is str:
            parent.value[key] = value
        elif type(parent.value) is list:
            parent.value.append(value)
        elif key is _MERGE:
            maps = value if isinstance(value, list) else [value]
            if not all(isinstance(each, dict) for each in maps):
                raise self._error(event, "<< takes a map, or a list of maps")
            parent.merged = parent.merged or []
            parent.merged += maps
        elif isinstance(value, str):
            self._key(event, parent, value)
        else:
            raise self._error(event, "a key must be text: if this is a {{ template }}, render or quote it")

    def _error(self, event: Any, problem: str, kind: type[DocumentError] = DocumentError) -> DocumentError:
        return kind(self._source, self._first_line + event.start_mark.line, problem)

    def _syntax_error(self, error: yaml.MarkedYAMLError, text: str) -> DocumentError:
        if "nesting depth" in (error.problem or ""):  # Some builds of libyaml meet a limit of their own first.
            return LimitError(self._source, self._first_line + getattr(error.problem_mark, "line", 0), TOO_DEEP)
        # What a scanner began, such as a quote, is the fault; where it gave up may be far below.
        scanning = (error.context or "").startswith(("while scanning a simple key", "while scanning a quoted"))
        mark = error.context_mark if scanning else error.problem_mark
        lines = text.rstrip("\n").split("\n")
        index = min(mark.line if mark else 0, len(lines) - 1)
        problem = ", ".join(filter(None, (error.problem, error.context)))
        if lines[index].lstrip(" ").startswith("\t"):
            problem = "it is indented with a tab; use spaces"
        elif lines[index].lstrip().startswith("```"):
            problem = "this is a Markdown code fence; remove it"
        elif any(":\xa0" in line for line in lines[max(index - 1, 0) : index + 1]):
            problem = "a no-break space follows a colon here or on the line above; use a plain one"
        return DocumentError(self._source, self._first_line + index, f"not valid YAML: {problem}")
