"""The objects that manifests name. Unlike a dump, a manifest is read whole or not at all: a wait must miss nothing."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from upwell.documents import MAX_BYTES, load_documents
from upwell.errors import SetupError
from upwell.objects.fields import Object, text_at
from upwell.status.cause import ObjectRef

_SUFFIXES = (".yaml", ".yml", ".json")


def read_manifests(paths: Sequence[str]) -> list[Object]:
    """Return the objects in files, `-`, and the files directly in directories, as `kubectl apply -f` finds them."""
    objects = []
    for path in paths:
        try:
            found = [
                obj for source, data in _contents(path) for obj in _objects(load_documents(data, source=source), source)
            ]
        except OSError as error:
            raise SetupError(f"cannot read {error.filename or path}: {error.strerror or error}") from None
        if not found:
            raise SetupError(f"{'standard input' if path == '-' else path} has no Kubernetes objects to wait for")
        objects += found
    return objects


def _contents(path: str) -> Iterator[tuple[str, bytes]]:
    if path == "-":
        yield "standard input", sys.stdin.buffer.read(MAX_BYTES + 1)
        return
    files = [Path(path)]
    if path and files[0].is_dir():
        files = [file for file in sorted(files[0].iterdir()) if file.suffix in _SUFFIXES and file.is_file()]
    for file in files:
        with file.open("rb") as stream:
            yield str(file), stream.read(MAX_BYTES + 1)


def _objects(documents: list[Any], source: str) -> Iterator[Object]:
    for number, document in enumerate(documents, start=1):
        if isinstance(document, list):
            yield from _objects(document, source)
        elif text_at(document, "kind").endswith("List") and "items" in document:
            yield from _objects([document["items"] or []], source)
        else:
            yield _checked(document, f"{source}, object {number}")


def _checked(document: object, where: str) -> Object:
    if not isinstance(document, dict):
        raise SetupError(f"{where}: this is not a Kubernetes object; give the files that `kubectl apply -f` takes")
    ref = ObjectRef.of(document)
    if not ref.name and text_at(document, "metadata", "generateName"):
        raise SetupError(f"{where}: the server chooses its name; pipe `kubectl create -o yaml` into `upwell wait -f -`")
    if ref.kind == "Kustomization" and ref.group == "kustomize.config.k8s.io":
        raise SetupError(f"{where}: this is for kustomize; pipe `kubectl kustomize DIR` into `upwell wait -f -`")
    needed = {"apiVersion": ref.api_version, "kind": ref.kind, "metadata.name": ref.name}
    if missing := [field for field, value in needed.items() if not value]:
        raise SetupError(f"{where}: it needs {' and '.join(missing)}, as text")
    if not isinstance(document["metadata"].get("namespace"), str | None):
        raise SetupError(f"{where}: metadata.namespace is not text; put it in quotes")
    return document
