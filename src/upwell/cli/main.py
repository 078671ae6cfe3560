"""The `upwell` command. Command NAME is `upwell.cli.commands.NAME:command`, imported only when it is used."""

import gc
import importlib
import itertools
import keyword
import logging
import re
import sys
from typing import Any

import click

from upwell._extras import missing_extra
from upwell.errors import SetupError
from upwell.status.raised import Failure

# The summaries are here so that `upwell --help` imports no command, and needs no extra.
COMMANDS = {
    "why": "Show the root cause of a resource's failure.",
    "wait": "Wait until resources are ready, and fail when they fail.",
    "run": "Run operators against a cluster.",
    "dev": "Run operators on a local control plane, and reload them on a change.",
    "demo": "Break something for real, and watch the failure rise and clear.",
    "manifests": "Print the CRDs, RBAC and Deployment that run operators in a cluster.",
    "import": "Print the classes of an existing CRD.",
    "mcp": "Offer why and wait to an agent, over the Model Context Protocol.",
    "lint": "Watch any operator's objects, and report breaches of the status contract.",
    "cluster": "Create, upgrade and delete clusters, and fail when that fails.",
}
EXIT_MISTAKE = 2
EXIT_INTERRUPTED = 130


class LazyGroup(click.Group):
    """Finds commands in `COMMANDS`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=LazyGroup, name="upwell")
@click.version_option(package_name="upwell", message="upwell %(version)s")
def upwell() -> None:
    """Run Kubernetes operators whose failures rise to the top, and find the root cause of any resource's."""


def main() -> None:
    """Run the `upwell` command."""
    sys.exit(_run(None, "upwell"))


def kubectl_why() -> None:
    """Run `upwell why` as the kubectl plugin `kubectl why`."""
    sys.exit(_run("why", "kubectl why"))


def kubectl_complete() -> None:
    """Answer kubectl, which runs `kubectl_complete-why` with the words so far to complete `kubectl why`."""
    from upwell.cli.completion import answer_kubectl  # Late, like the commands.

    answer_kubectl(_load("why"))


def _load(name: str) -> click.Command:
    module = f"{name}_" if keyword.iskeyword(name) else name
    command: click.Command = importlib.import_module(f"upwell.cli.commands.{module}").command
    return command


def _run(name: str | None, program: str) -> Any:
    """Run one command, or the whole group, and return the exit status. A user's mistake becomes one line."""
    gc.set_threshold(20_000)  # Imports leave little garbage to look for, and an operator's caches hold bytes.
    # Shown only by a command that sets up logging. The others read kinds, deprecated or not, that nobody asked for.
    logging.getLogger("upwell.kube.warnings").addHandler(logging.NullHandler())
    if _logs_json(sys.argv[1:]):  # Already now: a target can warn, log or fail while it is imported.
        _log_as_json()
    try:
        command = _load(name) if name else upwell
        return command.main(
            _like_kubectl(sys.argv[1:]),
            prog_name=program,
            standalone_mode=False,
            help_option_names=["-h", "--help"],
            max_content_width=100,
        )
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return EXIT_MISTAKE
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else program
        return _refuse(f"{error.format_message().rstrip('.')}; see `{path} --help`")
    except click.ClickException as error:
        return _refuse(error.format_message(), error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        return EXIT_INTERRUPTED
    except (SetupError, Failure) as error:
        return _refuse(str(error))
    except ModuleNotFoundError as error:
        if advice := missing_extra(error):
            return _refuse(advice)
        raise


def _like_kubectl(arguments: list[str]) -> list[str]:
    """Read `-o=json` as kubectl does. To click, its value would be `=json`."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return [re.sub(r"^(-[a-zA-Z])=(?=.)", r"\1", argument) for argument in arguments[:end]] + arguments[end:]


def _logs_json(arguments: list[str]) -> bool:
    """Whether this is `upwell run --log-format json`. Click cannot say: the error may be that it could not parse."""
    words = (word for argument in arguments for word in argument.split("=", 1))
    formats = [value for flag, value in itertools.pairwise(words) if flag == "--log-format"]
    return arguments[:1] == ["run"] and formats[-1:] == ["json"]  # `upwell manifests` passes on a second one.


def _log_as_json() -> None:
    from upwell.runtime.telemetry.logs import configure_logging  # Late, like the commands.

    configure_logging(logging.INFO, json=True)


def _refuse(message: str, status: int = EXIT_MISTAKE) -> int:
    if _logs_json(sys.argv[1:]):
        _log_as_json()  # Again, since a target may have replaced the handlers.
        logging.getLogger("upwell").critical("%s", message)
        return status
    from upwell.runtime.telemetry.secrets import KNOWN  # Late, like the commands.
    from upwell.status.redaction import Redactor

    # The message may quote a server or a file, so it may hold a secret, and nothing in it may act on the terminal.
    line = " ".join(part.strip() for part in Redactor().text(KNOWN.text(message)).splitlines())
    click.echo("error: " + "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line), err=True)
    return status
