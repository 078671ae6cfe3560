"""`upwell run`."""

import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import click

from upwell.cli.arguments.operator_command import OperatorCommand, Selection
from upwell.cli.arguments.options import context_option, kubeconfig_option, verbose_option
from upwell.cli.signals import run_until_signal
from upwell.errors import SetupError
from upwell.kube import Client, load_config
from upwell.runtime.declare.webhooks import HOST_VARIABLE, LISTEN_VARIABLE, Webhooks
from upwell.runtime.process import crds
from upwell.runtime.process.election import LeaderElection
from upwell.runtime.process.serve import check_operators, check_reachable, serve
from upwell.runtime.telemetry.logs import configure_logging
from upwell.status.capture import cause_of
from upwell.status.raised import Failure

SHUTDOWN_SECONDS = 10
"""How long an operator under `upwell dev` may take to stop."""

log = logging.getLogger("upwell")


@click.command("run", cls=OperatorCommand)
@click.argument("targets", metavar="TARGET...", nargs=-1, required=True)
@click.option("--install-crds", is_flag=True, help="Create or update the CRDs first, unless that would lose data.")
@click.option("-n", "--namespace", metavar="NAME", multiple=True, help="Watch only this namespace. May be repeated.")
@click.option("-l", "--selector", metavar="SELECTOR", help="Reconcile only the objects with these labels: one shard.")
@click.option("--leader-elect", is_flag=True, help="Reconcile only while this replica holds the shard's Lease.")
@click.option("--leader-elect-namespace", metavar="NAME", help="Where the Lease is; by default the pod's or context's.")
@click.option("--listen", metavar="HOST:PORT", help="Serve /healthz, /readyz and /metrics here.")
@click.option("--webhook-service", metavar="NAME", help="Answer webhooks behind this Service, in the pod's namespace.")
@click.option("--webhook-secret", metavar="NAME", help="Serve this Secret's certificate, which someone else renews.")
@click.option(
    "--webhook-host", metavar="HOST", envvar=HOST_VARIABLE, help="Have the API server call this process here."
)
@click.option("--webhook-listen", metavar="HOST:PORT", envvar=LISTEN_VARIABLE, help="Listen for webhooks here.")
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text", show_default=True)
@kubeconfig_option
@context_option
@verbose_option
@click.option("--under-dev", "lifeline", type=int, hidden=True, help="A pipe that closes when `upwell dev` ends.")
@click.pass_obj
def command(
    selection: Selection,
    install_crds: bool,
    namespace: tuple[str, ...],
    selector: str | None,
    leader_elect: bool,
    leader_elect_namespace: str | None,
    listen: str | None,
    webhook_service: str | None,
    webhook_secret: str | None,
    webhook_host: str | None,
    webhook_listen: str | None,
    log_format: str,
    kubeconfig: str | None,
    context: str | None,
    verbose: bool,
    lifeline: int | None,
) -> None:
    """Run operators against a cluster, until interrupted.

    A TARGET is a Python file, file.py:attribute, module:attribute, or the name of an operator that ships with upwell.
    An operator's own flags follow the targets; `upwell run TARGET --help` lists them.
    """
    configure_logging(logging.DEBUG if verbose else logging.INFO, json=log_format == "json")
    webhooks = None
    if webhook_service or webhook_secret or webhook_host:
        webhooks = Webhooks(service=webhook_service, secret=webhook_secret, host=webhook_host, listen=webhook_listen)
    check_operators(selection.operators)  # Before a CRD is written for them.
    check_reachable(selection.operators, webhooks)
    config = load_config(kubeconfig, context)
    if lifeline is not None:
        threading.Thread(target=_stop_when_closed, args=(lifeline,), daemon=True).start()

    @asynccontextmanager
    async def running() -> AsyncIterator[None]:
        async with Client(config) as client:
            if install_crds:
                await crds.install_crds(client, selection.kinds, drop_fields=lifeline is not None)
            async with serve(
                *selection.operators,
                client=client,
                namespace=namespace,
                selector=selector or None,
                options=selection.options,
                leader_election=LeaderElection(namespace=leader_elect_namespace) if leader_elect else None,
                listen=listen,
                webhooks=webhooks,
            ):
                yield
                log.info("stopping; a second signal exits at once")

    gc.freeze()  # What is loaded by now stays for good.
    try:
        run_until_signal(running)
    except Failure as error:  # It gets one line and no traceback, so that line must have its causes.
        causes = (cause.message for cause in cause_of(error).root_causes if cause.message not in str(error))
        raise SetupError("; ".join([str(error), *causes])) from error
    except (EOFError, BrokenPipeError, SystemExit) as error:
        # From a service. Click would take these for Ctrl-D and a closed pager, and Python prints an exit's text bare.
        status = error.code if isinstance(error, SystemExit) else 1
        if status:
            log.critical("the process failed", exc_info=error)
        sys.exit(status if isinstance(status, int | None) else 1)


def _stop_when_closed(pipe: int) -> None:
    """End this process after `upwell dev`, even if that was killed."""
    os.read(pipe, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(SHUTDOWN_SECONDS)
    os._exit(1)
