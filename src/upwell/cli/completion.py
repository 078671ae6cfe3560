"""Shell completion of kinds and names, from the cluster or the dump that the command line points at."""

import asyncio
import shlex
import sys
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING

import click
from click.shell_completion import CompletionItem, ShellComplete

from upwell.diagnose.sources.dump import read_dump
from upwell.diagnose.sources.snapshot import Snapshot
from upwell.diagnose.targets import Wanted, connected, find_in_dump, locate
from upwell.errors import SetupError
from upwell.objects.fields import Object, text_at
from upwell.status.raised import Failure

if TYPE_CHECKING:
    from upwell.kube import Client

PATIENCE_SECONDS = 3.0
_COBRA_FILES, _COBRA_NO_FILES = ":0", ":4"


def complete_target(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
    """Complete a kind, then a name: after a slash, or as the next word."""
    earlier = ctx.params.get(param.name or "") or ()
    kind, slash, _ = incomplete.partition("/")
    if not slash and earlier and "/" not in earlier[0]:
        return _starting_with(incomplete, _names(ctx, earlier[0]))
    if slash:
        return _starting_with(incomplete, (f"{kind}/{name}" for name in _names(ctx, kind)))
    if dump := _dump(ctx):
        return _starting_with(incomplete, (each.name.lower() for each in dump.kinds))

    async def kinds(client: "Client") -> list[str]:
        return [each.singular or each.kind.lower() for each in await client.resources() if "list" in each.verbs]

    return _starting_with(incomplete, _ask(ctx, kinds))


def answer_kubectl(command: click.Command) -> None:
    """Complete the words of `command` that are in `sys.argv`, in the form that kubectl reads."""
    *words, incomplete = sys.argv[1:] or [""]
    items: list[CompletionItem] = ShellComplete(command, {}, "kubectl why", "").get_completions(words, incomplete)
    if any(item.type == "file" for item in items):
        click.echo(_COBRA_FILES)
    else:
        click.echo("\n".join([*(item.value for item in items), _COBRA_NO_FILES]))


def _names(ctx: click.Context, kind: str) -> list[str]:
    wanted = Wanted(kind, "", ctx.params.get("namespace"))
    if dump := _dump(ctx):
        try:
            return _names_of(find_in_dump(dump, wanted))
        except SetupError:
            return []

    async def names(client: "Client") -> list[str]:
        resource, ref = await locate(client, wanted)
        if str(resource) == "v1/Secret":
            return []
        return _names_of(await client.list(resource, namespace=ref.namespace, metadata_only=True))

    return _ask(ctx, names)


def _dump(ctx: click.Context) -> Snapshot | None:
    if not (files := ctx.params.get("dumps")):
        return None
    try:
        return Snapshot(read_dump([file for file in files if file != "-"]).objects)
    except SetupError:
        return Snapshot([])


def _ask(ctx: click.Context, question: Callable[["Client"], Awaitable[list[str]]]) -> list[str]:
    async def ask() -> list[str]:
        connection = connected(None, ctx.params.get("kubeconfig"), ctx.params.get("context"))
        async with asyncio.timeout(PATIENCE_SECONDS), connection as client:
            return await question(client)

    try:
        return asyncio.run(ask())
    except (SetupError, Failure, TimeoutError):
        return []  # An error would land in the middle of the prompt. Running the command shows it.


def _names_of(objects: Iterable[Object]) -> list[str]:
    return [text_at(obj, "metadata", "name") for obj in objects]


def _starting_with(prefix: str, words: Iterable[str]) -> list[str]:
    # A shell puts a completion on the command line as it is, so only those that need no quoting are offered.
    return sorted({word for word in words if word.startswith(prefix) and shlex.quote(word) == word})
