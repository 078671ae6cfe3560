"""From one file's bytes to its objects, saving what can be saved of a broken document."""

import contextlib
import io
import json
import re
from itertools import pairwise
from typing import Any

import msgspec

from upwell.diagnose.sources.dump.cleaning import clean_text
from upwell.diagnose.sources.dump.lists import decode_list
from upwell.diagnose.sources.dump.logs import LogKey, read_tails
from upwell.diagnose.sources.dump.objects import Findings
from upwell.diagnose.sources.dump.pieces import Piece, find_pieces
from upwell.documents.json_values import check_depth, describe
from upwell.documents.limits import DocumentError, LimitError, check_size
from upwell.documents.yaml_values import YamlReader
from upwell.objects.fields import Object, list_at, text_at

_MAX_BROKEN_JSON = 100  # Each error costs a pass over the text before it.

_JSON_FILE = re.compile(rb"\s*+[\[{]")
_ADJACENT_VALUE = re.compile(r"[\s,]*+(?=[\[{])")
_VALUE_ON_A_LINE = re.compile(r"^(?:\{|\[\s*+\{)", re.MULTILINE)
_JSON_ITEMS = re.compile(r'(\{[^\[]*?)"items"\s*+:\s*+\[|\[')
_YAML_ITEMS = re.compile(r"(?:\A|^items: *+\n\s*?^)( *+)-(?=\s)", re.MULTILINE)
# A support bundle's `***HIDDEN***` and a CI log's `***` replace a value without quotes, which makes it an alias.
_MASKED_VALUE = re.compile(r"([:-] )(\*\*\*[^'\n]*+)$", re.MULTILINE)
_LIST_TYPE = re.compile(r"""(?:^|[{,]\s*+")(kind|apiVersion)"?: *+["']?([\w./-]+)""", re.MULTILINE)
_DESCRIBED = re.compile(r"^[ \t]*+(Name|Namespace): ++([a-z0-9][a-z0-9.:-]*+) *+$|^(Kind): ++(\w++) *+$", re.MULTILINE)


def parse_dump(data: bytes, file: str) -> Findings:
    """Return the objects in `data`, and what was left out. Raises `LimitError` for a document past a limit."""
    findings = Findings(file)
    if _parse_clean_json(data, findings):
        return findings
    check_size(len(data), file)
    text = clean_text(data)
    # Two keys become equal when a support bundle masks the addresses in them.
    reader, advised = YamlReader(file, len(text), any_tag=True, last_key_wins="***" in text), False
    for piece in find_pieces(text):
        if piece.form == "yaml":
            _parse_yaml(piece, reader, findings)
        elif piece.form == "json":
            _parse_json(piece, findings)
        elif piece.form == "logs":
            findings.logs |= read_tails(io.BytesIO(piece.text.encode()), LogKey("", "", "", False))
        elif not advised:
            findings.report(piece.line, _wrong_output(piece))
            advised = True
    return findings


def _parse_clean_json(data: bytes, findings: Findings) -> bool:
    """The quick way, for a file that is one JSON value and nothing else."""
    if not _JSON_FILE.match(data) or b"\n==== START logs" in data:  # A log's brackets need not balance.
        return False
    if (document := decode_list(data, findings.file)) is None:
        check_size(len(data), findings.file)  # Only a List may be larger.
        check_depth(data, source=findings.file)
        try:
            document = msgspec.json.decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return False
    findings.add(document, 1)
    return True


def _parse_json(piece: Piece, findings: Findings) -> None:
    text, decoder = piece.text, json.JSONDecoder(strict=False, parse_int=_integer)
    check_depth(text.encode(), source=findings.file, line=piece.line)
    start: int | None = 0
    counted, line, broken = 0, piece.line, 0
    while start is not None:
        line, counted = line + text.count("\n", counted, start), start
        if broken == _MAX_BROKEN_JSON:
            findings.report(line, f"after {broken} broken documents, the rest of this JSON was left out")
            return
        try:
            document, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            broken += 1
            end = _next_json_line(text, start + 1) or len(text)
            saved = _save_json_items(text[start:end], line, decoder, findings)
            lost = f"only the {saved} complete item{'s' * (saved != 1)} before it could be read" if saved else ""
            findings.report(piece.line + error.lineno - 1, f"{describe(error)}; {lost or 'the document was left out'}")
        else:
            findings.add(document, line)
        adjacent = _ADJACENT_VALUE.match(text, end)
        start = adjacent.end() if adjacent else _next_json_line(text, end)


def _next_json_line(text: str, position: int) -> int | None:
    found = _VALUE_ON_A_LINE.search(text, position)
    return found.start() if found else None


def _integer(digits: str) -> int | str:
    return int(digits) if len(digits) < 100 else digits  # `int` raises at a few thousand digits.


def _save_json_items(text: str, line: int, decoder: json.JSONDecoder, findings: Findings) -> int:
    """Keep the items of a broken List up to the break, and return their number."""
    opening = _JSON_ITEMS.match(text)
    if opening is None:
        return 0
    items, position = [], opening.end()
    with contextlib.suppress(json.JSONDecodeError):  # The caller reports it.
        while item := _ADJACENT_VALUE.match(text, position):
            value, position = decoder.raw_decode(text, item.end())
            items.append(value)
    findings.add(items, line, within=_list_type(opening[1] or ""))
    return len(items)


def _parse_yaml(piece: Piece, reader: YamlReader, findings: Findings) -> None:
    try:
        documents = list(reader.documents(piece.text, first_line=piece.line))
    except LimitError:
        raise
    except DocumentError as error:
        if (quoted := _MASKED_VALUE.sub(r"\1'\2'", piece.text)) != piece.text:
            _parse_yaml(piece._replace(text=quoted), reader, findings)
        elif not _save_yaml_items(piece, reader, findings):
            findings.report(error.line, f"{error.problem}; the document was left out")
        return
    for document in documents:
        if _is_cut_short(document):
            document["items"].pop()
            last_line = piece.line + piece.text.rstrip().count("\n")
            findings.report(last_line, "the List is cut short; its last item may be incomplete, and was left out")
        findings.add(document, piece.line)


def _is_cut_short(document: Any) -> bool:
    """kubectl writes a List's `kind` after its items. YAML has no closing bracket, so a cut shows in nothing else."""
    return bool(list_at(document, "items") and text_at(document, "apiVersion") and not text_at(document, "kind"))


def _save_yaml_items(piece: Piece, reader: YamlReader, findings: Findings) -> bool:
    """Read the items of a broken List one by one. Return whether that found the fault, and reported it."""
    text = piece.text
    first = _YAML_ITEMS.search(text)
    if first is None:
        return False
    start, within = first.start(1), _list_type(text)
    after = re.compile(r"^(?:kind|apiVersion|metadata):", re.MULTILINE).search(text, start)
    end = after.start() if after else len(text)
    starts = [dash.start() for dash in re.compile(rf"^{first[1]}-\s", re.MULTILINE).finditer(text, start, end)]
    line, reported = piece.line + text.count("\n", 0, start), False
    for item_start, item_end in pairwise([*starts, end]):
        item = text[item_start:item_end]
        try:
            findings.add(list(reader.documents(item, first_line=line)), line, within=within)
        except LimitError:
            raise
        except DocumentError as error:
            findings.report(error.line, f"{error.problem}; this item of the List was left out")
            reported = True
        line += item.count("\n")
    return reported


def _list_type(text: str) -> Object:
    return dict(reversed(_LIST_TYPE.findall(text)))


def _wrong_output(piece: Piece) -> str:
    if piece.form == "table":
        command = "kubectl get all,pvc,events -n NAMESPACE -o yaml"
        return f"a table from kubectl holds too little to diagnose: save the objects with `{command}`"
    said = {found[1] or found[3]: found[2] or found[4] for found in reversed(list(_DESCRIBED.finditer(piece.text)))}
    scope = f" -n {said['Namespace']}" if "Namespace" in said else ""
    command = f"kubectl get {said.get('Kind', 'KIND')} {said.get('Name', 'NAME')}"
    return f"the text of `kubectl describe` cannot be read: save the object with `{command}{scope} -o yaml`"
