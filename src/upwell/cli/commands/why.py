"""`upwell why`, which is also `kubectl why`."""

import asyncio

import click

from upwell.cli.arguments.inspection import kubectl_flags, output_option, strict_option, targets_of
from upwell.cli.arguments.options import context_option, kubeconfig_option, namespace_option
from upwell.cli.completion import complete_target
from upwell.cli.render.report import print_diagnosis
from upwell.cli.render.terminal import shown, write_json
from upwell.diagnose.why import UNREADABLE, why

EXIT_CODES = {"ready": 0, "failing": 1}
EXIT_NOT_READY = 3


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
@strict_option
@output_option
@kubeconfig_option
@context_option
def command(
    words: tuple[str, ...],
    dumps: tuple[str, ...],
    namespace: str | None,
    all_namespaces: bool,
    selector: str | None,
    strict: bool,
    output: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Show the root cause of a resource's failure, from a cluster or from a dump. It only reads.

    With several targets, with kinds and no name, or with neither, it judges many objects and shows the worst first.

    \b
    Examples:
      upwell why deployment/web -n shop
      upwell why deploy,sts -A
      kubectl get all,pvc,events -o yaml | upwell why -f -

    Exits with 0 if ready, 1 if failing, 3 if neither, and 2 if it could not look.
    """
    diagnosis = asyncio.run(
        why(
            [*targets_of(words)],
            files=dumps,
            namespace=namespace,
            all_namespaces=all_namespaces,
            selector=selector,
            strict=strict,
            kubeconfig=kubeconfig,
            context=context,
        )
    )
    for unseen in diagnosis.unseen:
        if unseen.reason == UNREADABLE:
            click.echo(f"warning: {shown(unseen.message)}", err=True)
    if output == "json":
        write_json(diagnosis.to_dict())
    else:
        print_diagnosis(diagnosis, flags=kubectl_flags(kubeconfig, context))
    click.get_current_context().exit(EXIT_CODES.get(diagnosis.verdict, EXIT_NOT_READY))
