"""From documents to Kubernetes objects."""

from dataclasses import dataclass, field
from typing import Any

from upwell.diagnose.sources.dump.logs import LogKey
from upwell.diagnose.sources.dump.shapes import type_by_shape
from upwell.objects.fields import Object, map_at, text_at

_PARTS = ("metadata", "spec", "status", "involvedObject", "regarding")


@dataclass(frozen=True, slots=True)
class Problem:
    """A part of a dump that was left out. `line` counts from 1, and is 0 for a whole file."""

    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.message}" if self.line else f"{self.file}: {self.message}"


@dataclass(slots=True)
class Findings:
    """Gathers what one file holds."""

    file: str
    objects: list[Object] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    logs: dict[LogKey, bytes] = field(default_factory=dict)

    def report(self, line: int, message: str) -> None:
        """Note that something at `line` was left out."""
        if (problem := Problem(self.file, line, message)) not in self.problems[-1:]:
            self.problems.append(problem)

    def add(self, document: Any, line: int, *, within: Object | None = None) -> None:
        """Keep the objects in `document`, which starts at `line` and may be an item of the List `within`."""
        if isinstance(document, list):
            for item in document:
                self.add(item, line, within=within or {})
        elif isinstance(document, dict):
            self._add_map(document, line, within)

    def _add_map(self, document: Object, line: int, within: Object | None) -> None:
        kind = text_at(document, "kind")
        if not kind and text_at(document, "type") in ("ADDED", "MODIFIED"):  # From `--output-watch-events`.
            self.add(document.get("object"), line)
            return
        if (not kind or kind.endswith("List")) and not text_at(document, "metadata", "name"):
            if "items" in document:
                self.add(document["items"], line, within=document)
                return
            if kind == "List" or (kind and "metadata" in document):
                self.report(line, "this is the end of a List whose beginning is missing")
                return
        if not any(map_at(document, part) for part in _PARTS):
            return
        if not kind and (kind := text_at(within, "kind").removesuffix("List")):
            # The API server leaves both out of the items of a PodList.
            document["kind"] = kind
            document.setdefault("apiVersion", text_at(within, "apiVersion"))
        elif not kind and within is not None and text_at(document, "metadata", "name"):
            document.update(type_by_shape(document))
            kind = text_at(document, "kind")
        if kind:
            self.objects.append(document)
        else:
            self.report(line, "this has no kind, so it is only part of an object, and was left out")
