"""`upwell why`, which is also `kubectl why`."""

import asyncio
import importlib
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from functools import partial

import click

from upwell.cli.arguments.inspection import (
    kubectl_flags,
    logs_option,
    report_option,
    rules_option,
    strict_option,
    targets_of,
)
from upwell.cli.arguments.options import context_option, kubeconfig_option, namespace_option
from upwell.cli.completion import complete_target
from upwell.cli.render.markdown import write_markdown
from upwell.cli.render.report import print_diagnosis
from upwell.cli.render.terminal import line, make_console, shown, write, write_json
from upwell.diagnose.diagnosis import Diagnosis
from upwell.diagnose.targets import connected
from upwell.diagnose.why import UNREADABLE, why

EXIT_CODES = {"ready": 0, "failing": 1}
EXIT_NOT_READY = 3
MAX_WARNINGS = 5


@click.command("why")
@click.argument("words", nargs=-1, metavar="[KIND[/NAME]]...", shell_complete=complete_target)
@click.option(
    "-f",
    "--filename",
    "dumps",
    multiple=True,
    type=click.Path(readable=False, allow_dash=True),
    help="Read this dump and no cluster: a file, a folder, an archive, or - for standard input. May be repeated.",
)
@namespace_option
@click.option("-A", "--all-namespaces", is_flag=True, help="Look in every namespace.")
@click.option("-l", "--selector", metavar="SELECTOR", help="Judge only objects with these labels.")
@click.option("--all", "in_full", is_flag=True, help="Of many objects, show every finding in full, and not one screen.")
@strict_option
@logs_option
@rules_option
@click.option("-w", "--watch", is_flag=True, help="Stay, and show the answer again each time that it changes.")
@report_option
@kubeconfig_option
@context_option
def command(
    words: tuple[str, ...],
    dumps: tuple[str, ...],
    namespace: str | None,
    all_namespaces: bool,
    selector: str | None,
    in_full: bool,
    strict: bool,
    logs: bool,
    rules: str | None,
    watch: bool,
    output: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Show the root cause of a resource's failure, from a cluster or from a dump. It only reads.

    With several targets, with kinds and no name, or with neither, it judges many objects and shows the worst first.

    \b
    Examples:
      upwell why deployment/web -n shop
      upwell why helm/shop -n shop
      upwell why deploy,sts -A
      upwell why -f must-gather.tar.gz
      kubectl get all,pvc,events -o yaml | upwell why -f -

    Exits with 0 if ready, 1 if failing, 3 if neither, and 2 if it could not look.
    """
    if watch and dumps:
        raise click.UsageError("a dump does not change; leave out --watch or -f")
    if not dumps:
        _import_aiohttp()
    look = partial(
        why,
        [*targets_of(words)],
        files=dumps,
        namespace=namespace,
        all_namespaces=all_namespaces,
        selector=selector,
        strict=strict,
        logs=logs,
        rules=rules,
        kubeconfig=kubeconfig,
        context=context,
    )
    show = partial(_show, output=output, flags=kubectl_flags(kubeconfig, context), in_full=in_full)
    if watch:
        asyncio.run(_watch(look, show, kubeconfig, context, is_text=output == "text"))
        return
    diagnosis = asyncio.run(look())
    _warn([each.message for each in diagnosis.unseen if each.reason == UNREADABLE])
    show(diagnosis)
    click.get_current_context().exit(EXIT_CODES.get(diagnosis.verdict, EXIT_NOT_READY))


def _import_aiohttp() -> None:
    """Keep aiohttp from parsing the system's certificates twice as it loads: that is a quarter of the command's time.

    They are for its default TLS contexts, and every request to a cluster brings its own.
    """
    given, os.environ["SSL_CERT_FILE"] = os.environ.get("SSL_CERT_FILE"), os.devnull
    try:
        importlib.import_module("aiohttp")
    finally:
        del os.environ["SSL_CERT_FILE"]
        os.environ.update({} if given is None else {"SSL_CERT_FILE": given})


def _warn(problems: Sequence[str]) -> None:
    for problem in problems[:MAX_WARNINGS]:
        click.echo(f"warning: {shown(problem)}", err=True)
    if more := len(problems[MAX_WARNINGS:]):
        click.echo(f"warning: {more:,} more parts of the dump were left out; -o json lists them", err=True)


def _show(diagnosis: Diagnosis, *, output: str, flags: Sequence[str], in_full: bool) -> None:
    if output == "json":
        write_json(diagnosis.to_dict())
    elif output == "markdown":
        write_markdown(diagnosis, partial(print_diagnosis, diagnosis, flags=flags, in_full=in_full))
    else:
        print_diagnosis(diagnosis, flags=flags, in_full=in_full)


async def _watch(
    look: Callable[..., Awaitable[Diagnosis]],
    show: Callable[[Diagnosis], None],
    kubeconfig: str | None,
    context: str | None,
    *,
    is_text: bool,
) -> None:
    from upwell.diagnose.watch import watch  # Late, so that reading a dump loads no HTTP client.

    console = make_console()
    async with (
        connected(None, kubeconfig, context) as client,
        aclosing(watch(client, partial(look, client=client))) as looks,
    ):
        async for found in looks:
            if is_text:
                console.clear()  # Only a terminal is cleared.
                write(console, [line((f"As of {time.strftime('%H:%M:%S')}:", "dim"))])
            if isinstance(found, Diagnosis):
                show(found)
            else:
                click.echo(f"error: {shown(str(found))}", err=True)
            if is_text:
                console.line()
