"""`upwell wait`."""

import asyncio
from functools import partial

import click

from upwell.cli.arguments.inspection import (
    duration_option,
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
from upwell.cli.render.progress import EXIT_CODES, ProgressDisplay, print_result
from upwell.cli.render.terminal import write_json
from upwell.diagnose.targets import Target
from upwell.diagnose.wait.manifests import read_manifests
from upwell.diagnose.wait.start import wait


class _Goal(click.Choice[str]):
    """One of the choices, or a condition, which `wait` checks."""

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return value if "=" in value else super().convert(value, param, ctx)

    def get_invalid_choice_message(self, value: object, ctx: click.Context | None) -> str:
        return f"{value!r} is no goal; write ready, deleted or condition=TYPE[=STATUS]"


@click.command("wait")
@click.argument("words", nargs=-1, metavar="[KIND[/NAME]]...", shell_complete=complete_target)
@click.option(
    "-f",
    "--filename",
    "manifests",
    multiple=True,
    type=click.Path(readable=False, allow_dash=True),
    help="Wait for the objects in this manifest: a file, a directory, or - for standard input. May be repeated.",
)
@namespace_option
@click.option("-l", "--selector", metavar="SELECTOR", help="Wait for the objects of the given kinds with these labels.")
@click.option("--all", "everything", is_flag=True, help="Wait for every object of the given kinds.")
@click.option("-A", "--all-namespaces", is_flag=True, help="With -l or --all: in every namespace.")
@click.option(
    "--for",
    "until",
    type=_Goal(["ready", "deleted", "delete"], case_sensitive=False),
    default="ready",
    metavar="[ready|deleted|condition=TYPE[=STATUS]]",
    show_default=True,
    help="What to wait for.",
)
@duration_option("--timeout", default="5m", help="How long to wait; 0 looks once.")
@duration_option("--grace", default="60s", help="How long a failure that is retried may last.")
@duration_option("--settle", default="5s", help="How long a container with no readiness probe must have been up.")
@strict_option
@logs_option
@rules_option
@report_option
@kubeconfig_option
@context_option
def command(
    words: tuple[str, ...],
    manifests: tuple[str, ...],
    namespace: str | None,
    selector: str | None,
    everything: bool,
    all_namespaces: bool,
    until: str,
    timeout: float,
    grace: float,
    settle: float,
    strict: bool,
    logs: bool,
    rules: str | None,
    output: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Wait until resources are ready, and fail early, with the root cause, when they fail. It only reads.

    \b
    Examples:
      upwell wait deployment/web -n shop --timeout 10m
      kubectl apply -f deploy/ && upwell wait -f deploy/
      upwell wait pods -l app=web --for condition=Ready
      upwell wait namespace/old --for deleted

    Exits with 0 if reached, 1 if failed, 3 if timed out or suspended, and 2 if it could not start.
    """
    targets: list[Target] = [*targets_of(words), *read_manifests(manifests)]
    if selector is not None and everything:
        raise click.UsageError("-l selects some objects, and --all every one; give one of them")
    goal = "deleted" if until == "delete" else until  # That is how kubectl spells it.
    with ProgressDisplay(timeout=timeout) as display:
        result = asyncio.run(
            wait(
                *targets,
                namespace=namespace,
                selector="" if everything else selector,
                all_namespaces=all_namespaces,
                until=goal,
                timeout=timeout,
                grace=grace,
                settle=settle,
                strict=strict,
                logs=logs,
                rules=rules,
                observer=display,
                kubeconfig=kubeconfig,
                context=context,
            )
        )
    condition = goal.partition("=")[2]
    report = partial(print_result, result, flags=kubectl_flags(kubeconfig, context), condition=condition)
    if output == "json":
        write_json(result.to_dict())
    elif output == "markdown":
        write_markdown(result.diagnosis, report)
    else:
        report()
    click.get_current_context().exit(EXIT_CODES[result.outcome])
