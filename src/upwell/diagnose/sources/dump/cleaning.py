"""Undoing what terminals, editors and web pages do to saved text. Every line keeps its number."""

import re

from upwell.documents.encoding import plain_lines, to_text

# Neither YAML nor JSON allows these raw, so no object loses anything with them.
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|[()].|[=>])")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
_ODD_INDENT = re.compile(r"^ *+\xa0[ \xa0]*+(?:-[ \xa0])?", re.MULTILINE)
_UNQUOTED_LINE = re.compile(r"^[^>\n]", re.MULTILINE)
_QUOTE_MARK = re.compile(r"^>", re.MULTILINE)
_LOG_STAMP = re.compile(r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d++)?Z(?: |$)", re.MULTILINE)
_TABS = re.compile(r"^\t++", re.MULTILINE)
_SPACE_INDENT = re.compile(r"^\t*+( ++)", re.MULTILINE)


def clean_text(data: bytes) -> str:
    """Return the text of `data`, without colour codes, control characters, and a reply's or a log's prefixes."""
    text = to_text(data)
    if "\x1b" in text:
        text = _ESCAPE.sub("", text)
    text = plain_lines(_CONTROL.sub("", text))
    if "\xa0" in text:
        text = _ODD_INDENT.sub(lambda indent: indent[0].replace("\xa0", " "), text).replace(":\xa0", ": ")
    if not _UNQUOTED_LINE.search(text):
        text = _QUOTE_MARK.sub("", text)
    if _LOG_STAMP.match(text):
        text = _LOG_STAMP.sub("", text)
    return _without_tabs(text) if "\n\t" in text else text


def _without_tabs(text: str) -> str:
    """Undo an editor's "indent with tabs". It leaves no run of spaces as wide as a tab, and that tells the width."""
    widest = max(map(len, _SPACE_INDENT.findall(text)), default=0)
    width = next((width for width in (2, 4, 8) if width > widest), None)
    return _TABS.sub(lambda tabs: " " * width * len(tabs[0]), text) if width else text
