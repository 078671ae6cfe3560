"""Writing Python names, literals and docstrings. Whatever a CRD holds stays text."""

import keyword
import re
import textwrap
from collections.abc import Container, Sequence

WIDTH = 120

_WORD = re.compile(r"[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z]+[0-9]*|[0-9]+")


def field_name(wire: str, taken: Container[str]) -> str:
    """Return a name in snake_case that is not `taken`."""
    name = "_".join(word.lower() for word in _WORD.findall(wire))
    name = name if name[:1].isalpha() else f"field_{name}"
    while keyword.iskeyword(name) or name in taken:
        name += "_"
    return name


def wire_name(name: str) -> str:
    """Return what a `Model` calls the field `name` on the wire."""
    first, *rest = name.strip("_").split("_")
    return first + "".join(word.title() for word in rest)


def class_name(text: str) -> str:
    """Return `text` in CamelCase."""
    name = "".join(word[0].upper() + word[1:] for word in _WORD.findall(text))
    return name if name[:1].isalpha() else f"Field{name}"


def literal(value: object) -> str:
    """Return the source of a value from JSON, with double quotes."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, str) and '"' not in value:
        return f'"{repr(value)[1:-1]}"'
    return repr(value)


def bracketed(opening: str, items: Sequence[str], closing: str, *, room: int = WIDTH - 40) -> str:
    """Return `items` in brackets: on one line if they fit, and otherwise one to a line."""
    line = f"{opening}{', '.join(items)}{closing}"
    if len(line) <= room and "\n" not in line:
        return line
    return "\n".join([opening, *(indented(f"{item},") for item in items), closing])


def docstring(text: str) -> str:
    """Return a docstring for the body of a class."""
    safe = "".join(char if char == "\n" or (char.isprintable() and char != "\\") else repr(char)[1:-1] for char in text)
    safe = re.sub(r'"(?="|$)', r'\\"', safe.strip())
    options = {"width": WIDTH - 10, "break_long_words": False, "break_on_hyphens": False}
    return '"""' + "\n".join(textwrap.fill(line, **options) for line in safe.split("\n")) + '"""'  # type: ignore[arg-type]


def indented(text: str) -> str:
    return textwrap.indent(text, "    ")
