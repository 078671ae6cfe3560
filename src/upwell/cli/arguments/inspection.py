"""What `why` and `wait` share on the command line."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from upwell.errors import SetupError
from upwell.objects.durations import parse_duration

strict_option = click.option(
    "--strict", is_flag=True, help="Count a failure hidden below a ready object, and assume nothing without a status."
)
output_option = click.option(
    "-o", "--output", type=click.Choice(["text", "json"]), default="text", help="json prints one document on stdout."
)
report_option = click.option(
    "-o",
    "--output",
    type=click.Choice(["text", "json", "markdown"]),
    default="text",
    help="json prints one document on stdout; markdown is for a CI job's summary.",
)
logs_option = click.option("--logs/--no-logs", default=True, help="Quote a failed container's log. It is the default.")
rules_option = click.option(
    "--rules",
    metavar="FILE",
    type=click.Path(readable=False),
    callback=lambda ctx, param, value: _rules_file(value),
    help="Your own health rules and ignore list. By default the nearest .upwell.yaml; '' for none.",
)

_Command = TypeVar("_Command", bound=Callable[..., Any])


def seconds_of(value: str) -> float:
    """Return the seconds in a flag's value: a duration, or `never`."""
    try:
        return math.inf if value.strip().lower() == "never" else parse_duration(value)
    except SetupError:
        raise click.BadParameter(f"{value!r} is not a duration: write it like 90s, 5m, 1h30m or never") from None


def duration_option(name: str, *, default: str, help: str) -> Callable[[_Command], _Command]:
    """Return an option that takes a time, and passes it on in seconds."""
    return click.option(
        name,
        metavar="DURATION",
        default=default,
        show_default=True,
        help=help,
        callback=lambda ctx, param, value: seconds_of(value),
    )


def _rules_file(given: str | None) -> str | None:
    if given is not None or click.get_current_context().resilient_parsing:
        return given or None
    from upwell.diagnose.rules import find_rules_file

    if found := find_rules_file(Path.cwd()):
        click.echo(f"Using the rules in {found}", err=True)  # They can turn a verdict, so they are never a secret.
    return str(found) if found else None


def targets_of(words: Sequence[str]) -> list[str]:
    """Return `KIND/NAME` for each target in either of kubectl's forms: `KIND/NAME...` or `KIND NAME...`."""
    if len(words) > 1 and not any("/" in word for word in words):
        return [f"{words[0]}/{name}" for name in words[1:]]
    if len(words) > 1 and (bare := next((word for word in words if "/" not in word), None)):
        raise click.UsageError(f"{bare!r} has no kind; write each target like deployment/web")
    return list(words)


def kubectl_flags(kubeconfig: str | None, context: str | None) -> list[str]:
    """Return the flags that make a suggested kubectl command reach the same cluster."""
    given = {"--kubeconfig": kubeconfig, "--context": context}
    return [word for flag, value in given.items() if value for word in (flag, value)]
