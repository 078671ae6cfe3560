"""From documents to Kubernetes objects."""

from dataclasses import dataclass, field
from typing import Any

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

    def report(self, line: int, message: str) -> None:
        """Note that something at `line` was left out."""
        self.problems.append(Problem(self.file, line, message))

    def add(self, document: Any, line: int, *, within: Object | None = None) -> None:
        """Keep the objects in `document`, which starts at `line` and may be an item of the List `within`."""
        if isinstance(document, list):
            for item in document:
                self.add(item, line, within=within)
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
            if kind:
                self.report(line, "this is the end of a List whose beginning is missing")
                return
        if not any(map_at(document, part) for part in _PARTS):
            return
        if not kind and (kind := text_at(within, "kind").removesuffix("List")):
            # The API server leaves both out of the items of a PodList.
            document["kind"] = kind
            document.setdefault("apiVersion", text_at(within, "apiVersion"))
        if kind:
            self.objects.append(document)
        else:
            self.report(line, "this has no kind, so it is only part of an object, and was left out")
