"""A file's bytes as documents."""

import re
import textwrap
from typing import Any

from upwell.documents.encoding import decode_text
from upwell.documents.json_values import json_values, looks_like_json
from upwell.documents.limits import DocumentError, check_size
from upwell.documents.yaml_values import YamlReader

_ODD_INDENT = re.compile(r"^ *+[\xa0\u2000-\u200b\u202f\u3000].*:(?: |$)", re.MULTILINE)


def load_documents(data: bytes, *, source: str, strict: bool = True) -> list[Any]:
    r"""Return the documents of a YAML or JSON stream in JSON's types, without the empty ones. Times stay text.

    Args:
        data: A file's content, in UTF-8, UTF-16 or UTF-32.
        source: What errors call the file.
        strict: False reads someone else's file as Go's decoders do: the last of two equal keys wins, and an unknown
            tag is ignored.

    Raises:
        DocumentError: For whatever would otherwise be a guess: bytes that are not Unicode, a syntax error, a key that
            appears twice, an unknown tag. Also for nesting or aliases past the limits. It names `source` and the line.
        SetupError: If `data` is larger than 512 MiB.

    Example:
        >>> load_documents(b"kind: Pod\n---\n---\nkind: Job\n", source="app.yaml")
        [{'kind': 'Pod'}, {'kind': 'Job'}]
    """
    check_size(len(data), source)
    text = decode_text(data, source=source)
    if looks_like_json(text) and "\n---" not in text:
        return list(json_values(text, source=source, last_key_wins=not strict))
    if text.lstrip("\n").startswith((" ", "\t")):
        text = textwrap.dedent(text)
    documents = list(YamlReader(source, len(text), any_tag=not strict, last_key_wins=not strict).documents(text))
    _refuse_odd_indent(text, documents, source)
    return documents


def _refuse_odd_indent(text: str, documents: list[Any], source: str) -> None:
    """Text from a web page may be indented with no-break spaces, which YAML takes for the start of a key."""
    found = None if text.isascii() else _ODD_INDENT.search(text)
    pending = list(documents) if found else []
    while found and pending:
        value = pending.pop()
        if isinstance(value, dict):
            if any(_ODD_INDENT.match(f"{key}:") for key in value):
                line = text.count("\n", 0, found.start()) + 1
                raise DocumentError(source, line, "it is indented with no-break spaces: use plain ones")
            pending += value.values()
        elif isinstance(value, list):
            pending += value
