"""Which task waits for which, and what may run next. Pure.

Nodes `0` to `tasks - 1` are the manifests in payload order. The nodes after them are gates, which have no work and
stand for "this whole level". With gates, the number of edges is linear in the number of manifests.
"""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from upwell import ObjectRef
from upwell.operators.release.kinds import Mode
from upwell.operators.release.payloads.manifest import Manifest

_FILE_NAME = re.compile(r"0000_([0-9]+)_([a-zA-Z0-9]+(?:-[a-zA-Z0-9]+)*)_")
_WIDTHS: dict[Mode, int] = {"Updating": 16, "Reconciling": 2}


@dataclass(frozen=True, slots=True, kw_only=True)
class Graph:
    tasks: int
    needs: Sequence[Sequence[int]]
    """For each node, those that must pass before it. The last comes first, as it is the likeliest to be missing."""
    needed_by: Sequence[Sequence[int]]
    chains: Sequence[range]
    width: int
    """How many chains may be at work at once."""


def build_graph(manifests: Sequence[Manifest], mode: Mode) -> Graph:
    """Return the order in which `manifests` are applied in `mode`."""
    levels = _levels(manifests)
    chains = [chain for level in levels for chain in level]
    needs: list[set[int]] = [set() for _ in manifests]
    in_chains = ((task, task - 1) for chain in chains for task in chain[1:])
    for task, earlier in (*in_chains, *_job_barriers(manifests), *_providers(manifests)):
        needs[task].add(earlier)
    if mode == "Updating":
        for before, level in pairwise(levels):
            for chain in level:
                needs[chain[0]].add(len(needs))
            needs.append({chain[-1] for chain in before})
    needed_by: list[list[int]] = [[] for _ in needs]
    for node, earlier_nodes in enumerate(needs):
        for earlier in earlier_nodes:
            needed_by[earlier].append(node)
    return Graph(
        tasks=len(manifests),
        needs=[sorted(nodes, reverse=True) for nodes in needs],
        needed_by=needed_by,
        chains=chains,
        width=_WIDTHS.get(mode, len(chains)),
    )


def runnable(graph: Graph, passed: Container[int], *, after: int | None = None) -> list[int]:
    """Return the nodes that may run at the start or, with `after`, those for which that node was the last to pass."""
    candidates = range(len(graph.needs)) if after is None else graph.needed_by[after]
    return [node for node in candidates if all(earlier in passed for earlier in graph.needs[node])]


def _levels(manifests: Sequence[Manifest]) -> list[list[range]]:
    """Return the chains of each level. The files of a chain share a prefix, so they are neighbours in the payload."""
    places = [_place(manifest.file) for manifest in manifests]
    levels = []
    for _, level in groupby(range(len(places)), key=lambda task: places[task][0]):
        chains = (list(chain) for _, chain in groupby(level, key=places.__getitem__))
        levels.append([range(chain[0], chain[-1] + 1) for chain in chains])
    return levels


def _place(file: str) -> tuple[str, str]:
    match = _FILE_NAME.match(file)
    return (match[1], match[2]) if match else (file, "")


def _job_barriers(manifests: Sequence[Manifest]) -> Iterator[tuple[int, int]]:
    last_job = None
    for task, manifest in enumerate(manifests):
        if manifest.is_job:
            yield from ((task, earlier) for earlier in range(last_job or 0, task))
            last_job = task
        elif last_job is not None:
            yield task, last_job


def _providers(manifests: Sequence[Manifest]) -> Iterator[tuple[int, int]]:
    """Pair each task with the earlier ones that create its namespace and define its kind."""
    namespaces: dict[str | None, int] = {}
    kinds: dict[tuple[str, str], int] = {}
    for task, manifest in enumerate(manifests):
        ref = manifest.ref
        group = ObjectRef.of(manifest.body).group if manifest.expected else ref.group
        for provider in (namespaces.get(ref.namespace), kinds.get((group, ref.kind))):
            if provider is not None:
                yield task, provider
        if (ref.group, ref.kind) == ("", "Namespace") and manifest.action != "delete":
            namespaces[ref.name] = task
        elif defined := manifest.defines:
            kinds[defined] = task
