"""`upwell lint`."""

import asyncio
import math
import signal
from collections.abc import Iterator, Sequence
from dataclasses import replace

import click
from rich.console import Console
from rich.text import Text

from upwell.cli.arguments.inspection import duration_option, output_option
from upwell.cli.arguments.options import context_option, kubeconfig_option, namespace_option
from upwell.cli.render.terminal import line, make_console, wrapped, write, write_json
from upwell.diagnose.lint.live import Linter, LintResult
from upwell.diagnose.lint.rules import Breach, Rule
from upwell.errors import SetupError
from upwell.kube import ApiResource, Client, load_config

_MAX_SHOWN = 5


def _rules(ctx: click.Context, param: click.Parameter, values: Sequence[str]) -> set[Rule]:
    try:
        return {Rule.named(name.strip()) for value in values for name in value.split(",")}
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command("lint")
@click.argument("kind")
@namespace_option
@click.option("-A", "--all-namespaces", is_flag=True, help="Look in every namespace.")
@click.option("-l", "--selector", metavar="SELECTOR", help="Only the objects with these labels.")
@duration_option(
    "--duration", default="30s", help="How long to watch; 0 looks once. Ctrl-C ends it early, with the report."
)
@duration_option("--grace", default="10s", help="How long the operator may take to catch up; at most --duration.")
@click.option("--allow", metavar="RULE", multiple=True, callback=_rules, help="Leave a rule out. May be repeated.")
@output_option
@kubeconfig_option
@context_option
def command(
    kind: str,
    namespace: str | None,
    all_namespaces: bool,
    selector: str | None,
    duration: float,
    grace: float,
    allow: set[Rule],
    output: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Watch the objects of any operator, upwell's or not, and report where their status misleads. It only reads.

    \b
    Examples:
      upwell lint certificates -A
      upwell lint databases.example.com -n shop --duration 5m -o json

    Exits with 0 if no rule was broken, 1 if one was, and 2 if it could not start or found nothing to check.
    """
    if "/" in kind:
        raise click.UsageError(
            f"lint takes a kind, not {kind!r}: write {kind.partition('/')[0]}, and narrow it with -l"
        )
    config = load_config(kubeconfig, context)
    where = None if all_namespaces else namespace or config.namespace

    async def lint() -> LintResult:
        async with Client(config) as client:
            resource = await client.find(kind)
            if "watch" not in resource.verbs:
                raise SetupError(f"the cluster offers no watch of {resource.plural}; name a kind that an operator runs")
            linter = Linter(client, resource, namespace=where, labels=selector, grace=min(grace, duration))
            result = await _watch(linter, resource, duration)
        if not result.objects:
            place = f" in {where}; try -n or -A" if where and resource.namespaced else ""
            raise SetupError(f"found no {'matching ' if selector else ''}{resource.kind} to check{place}")
        return replace(result, breaches=[breach for breach in result.breaches if breach.rule not in allow])

    result = asyncio.run(lint())
    if output == "json":
        write_json(result.to_dict())
    else:
        console = make_console()
        write(console, _report(console, result, with_namespaces=all_namespaces))
    click.get_current_context().exit(1 if result.breaches else 0)


async def _watch(linter: Linter, resource: ApiResource, seconds: float) -> LintResult:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def interrupted() -> None:
        stop.set()
        loop.remove_signal_handler(signal.SIGINT)  # A second Ctrl-C does not wait for the report.

    def started(count: int) -> None:
        loop.add_signal_handler(signal.SIGINT, interrupted)
        if seconds:
            length = "until Ctrl-C" if math.isinf(seconds) else f"for {seconds:g}s"
            write(make_console(stderr=True), [line(f"Watching {_count(count, f'{resource.kind} object')} {length}")])

    return await linter.run(seconds, stop=stop, started=started)


def _report(console: Console, result: LintResult, *, with_namespaces: bool) -> Iterator[Text]:
    for rule in Rule:
        breaches = [breach for breach in result.breaches if breach.rule is rule]
        if not breaches:
            continue
        heading = line(("✗ ", "red"), (str(rule), "bold"), f" (guarantee {rule.guarantee}): {rule.explanation}")
        yield from wrapped(console, heading)
        for breach in breaches[:_MAX_SHOWN]:
            yield from wrapped(console, line(f"{_name(breach, with_namespaces)}: {breach.detail}"), prefix=Text("    "))
        if len(breaches) > _MAX_SHOWN:
            yield line((f"    and {len(breaches) - _MAX_SHOWN} more; -o json lists all", "dim"))
    for unseen in result.unseen[:_MAX_SHOWN]:
        yield from wrapped(
            console, line((f"Could not read {unseen.kind}: {unseen.message or unseen.reason}", "yellow"))
        )
    if len(result.unseen) > _MAX_SHOWN:
        yield line((f"Nor {len(result.unseen) - _MAX_SHOWN} more; -o json lists all", "yellow"))
    seen = f"{_count(result.objects, f'{result.kind} object')} and {_count(result.changes, 'change')}"
    broken = _count(len({breach.rule for breach in result.breaches}), "rule")
    verdict = (f"{broken} broken", "red") if result.breaches else ("✓ No rule broken", "green")
    yield line(verdict, f" in {seen} over {result.seconds:.0f}s")


def _name(breach: Breach, with_namespace: bool) -> str:
    ref = breach.object
    return f"{ref} in {ref.namespace}" if with_namespace and ref.namespace else str(ref)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
