"""`upwell mcp`."""

import click

from upwell._extras import naming_missing_extras
from upwell.cli.arguments.inspection import logs_option, rules_option
from upwell.cli.arguments.options import context_option, kubeconfig_option
from upwell.diagnose.rules import load_rules


@click.command("mcp")
@rules_option
@logs_option
@kubeconfig_option
@context_option
def command(rules: str | None, logs: bool, kubeconfig: str | None, context: str | None) -> None:
    """Offer `why` and `wait` to an agent, as read-only tools of the Model Context Protocol over stdio.

    The agent's host starts this command. The cluster, the rules and whether logs are read are chosen here, and no call
    of a tool can change them.
    """
    with naming_missing_extras("mcp"):
        from upwell.cli.mcp_server import make_server

    load_rules(rules)  # A mistake in them is for whoever starts the server, and not for the agent.
    make_server(rules=rules, logs=logs, kubeconfig=kubeconfig, context=context).run()
