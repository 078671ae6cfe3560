"""`upwell wait`."""

import asyncio
from typing import Literal

import click

from upwell.cli.arguments.inspection import duration_option, kubectl_flags, output_option, strict_option, targets_of
from upwell.cli.arguments.options import context_option, kubeconfig_option, namespace_option
from upwell.cli.completion import complete_target
from upwell.cli.render.progress import EXIT_CODES, ProgressDisplay, print_result
from upwell.cli.render.terminal import write_json
from upwell.diagnose.targets import Target
from upwell.diagnose.wait.loop import wait
from upwell.diagnose.wait.manifests import read_manifests


@click.command("wait")
@click.argument("words", nargs=-1, metavar="[KIND/NAME]...", shell_complete=complete_target)
@click.option(
    "-f",
    "--filename",
    "manifests",
    multiple=True,
    type=click.Path(readable=False, allow_dash=True),
    help="Wait for the objects in this manifest: a file, a directory, or - for standard input. May be repeated.",
)
@namespace_option
@click.option(
    "--for",
    "until",
    type=click.Choice(["ready", "deleted", "delete"], case_sensitive=False),
    default="ready",
    metavar="[ready|deleted]",
    show_default=True,
    help="What to wait for.",
)
@duration_option("--timeout", default="5m", help="How long to wait; 0 looks once.")
@duration_option("--grace", default="60s", help="How long a failure that is retried may last.")
@strict_option
@output_option
@kubeconfig_option
@context_option
def command(
    words: tuple[str, ...],
    manifests: tuple[str, ...],
    namespace: str | None,
    until: str,
    timeout: float,
    grace: float,
    strict: bool,
    output: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Wait until resources are ready, and fail early, with the root cause, when they fail. It only reads.

    \b
    Examples:
      upwell wait deployment/web -n shop --timeout 10m
      kubectl apply -f deploy/ && upwell wait -f deploy/
      upwell wait namespace/old --for deleted

    Exits with 0 if reached, 1 if failed, 3 if timed out or suspended, and 2 if it could not start.
    """
    targets: list[Target] = [*targets_of(words), *read_manifests(manifests)]
    goal: Literal["ready", "deleted"] = "ready" if until == "ready" else "deleted"  # kubectl spells it `delete`.
    with ProgressDisplay(timeout=timeout) as display:
        result = asyncio.run(
            wait(
                *targets,
                namespace=namespace,
                until=goal,
                timeout=timeout,
                grace=grace,
                strict=strict,
                observer=display,
                kubeconfig=kubeconfig,
                context=context,
            )
        )
    if output == "json":
        write_json(result.to_dict())
    else:
        print_result(result, flags=kubectl_flags(kubeconfig, context))
    click.get_current_context().exit(EXIT_CODES[result.outcome])
