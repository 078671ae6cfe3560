"""`upwell cluster`: write a Cluster, then wait as `upwell wait` does, so that a failure in the operator fails here."""

import asyncio
import base64
import dataclasses
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

import click
from msgspec.structs import replace

from upwell.cli.arguments.cluster_file import read_cluster
from upwell.cli.arguments.inspection import duration_option, kubectl_flags
from upwell.cli.arguments.options import context_option, kubeconfig_option, namespace_option
from upwell.cli.cluster_policy import UntilGone, UntilReachable, UntilReconciled
from upwell.cli.render.progress import EXIT_CODES, ProgressDisplay, print_result
from upwell.cli.render.terminal import line, make_console, shown, write
from upwell.diagnose.wait.loop import Progress
from upwell.diagnose.wait.policy import Policy
from upwell.diagnose.wait.start import wait_by
from upwell.errors import SetupError
from upwell.kube import ApiError, Client, KindNotServed, load_config
from upwell.model import kind_info, to_wire
from upwell.objects.fields import text_at
from upwell.operators.cluster import Cluster
from upwell.operators.cluster.kinds import kubeconfig_secret
from upwell.operators.cluster.validation import violations
from upwell.operators.cluster.versions import require_releases, wanted_release

_KIND = str(kind_info(Cluster))
_CONFLICT_RETRIES = 10
_Command = TypeVar("_Command", bound=Callable[..., Any])


@dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
class _Flags:
    namespace: str | None
    timeout: float
    grace: float
    no_wait: bool
    kubeconfig: str | None
    context: str | None


def _shared_flags(function: _Command) -> _Command:
    for option in (
        context_option,
        kubeconfig_option,
        click.option("--no-wait", is_flag=True, help="Exit once the change is written, whatever comes of it."),
        duration_option("--grace", default="30s", help="How long a failure that is retried may last."),
        duration_option("--timeout", default="60m", help="How long to wait."),
        namespace_option,
    ):
        function = option(function)
    return function


@click.group("cluster")
def command() -> None:
    """Create, upgrade and delete clusters. The operator, `upwell run cluster`, does the work.

    Exits with 0 if done, 1 if it failed, 3 if it timed out, and 2 if it could not start.
    """


@command.command()
@click.option("-f", "--filename", required=True, metavar="FILE", help="The Cluster; - for standard input.")
@click.option("--write-kubeconfig", type=Path, metavar="FILE", help="Save the new cluster's kubeconfig, as a new file.")
@_shared_flags
def create(filename: str, write_kubeconfig: Path | None, **flags: Any) -> None:
    """Create a cluster, and wait until it runs."""
    if write_kubeconfig and flags["no_wait"]:
        raise click.UsageError("--write-kubeconfig cannot go with --no-wait, as there is no kubeconfig yet")
    wanted = read_cluster(filename)
    _refuse_violations(wanted)
    if write_kubeconfig:
        write_kubeconfig = write_kubeconfig.expanduser()
        _check_writable(write_kubeconfig)
    asyncio.run(_create(wanted, write_kubeconfig, _Flags(**flags)))


@command.command()
@click.argument("name", required=False)
@click.option("-f", "--filename", metavar="FILE", help="The Cluster, with its whole new spec; - for standard input.")
@click.option("--kubernetes-version", metavar="VERSION", help="With NAME: the new version, such as 1.34 or 1.34.3.")
@_shared_flags
def upgrade(name: str | None, filename: str | None, kubernetes_version: str | None, **flags: Any) -> None:
    """Change a cluster, and wait until the change runs.

    \b
    Examples:
      upwell cluster upgrade demo --kubernetes-version 1.34
      upwell cluster upgrade -f cluster.yaml
    """
    if filename and not (name or kubernetes_version):
        new = read_cluster(filename)
        asyncio.run(_upgrade(new.metadata.name, new.metadata.namespace, lambda _: new, _Flags(**flags)))
    elif name and kubernetes_version and not filename:

        def at_version(live: Cluster) -> Cluster:
            return replace(live, spec=replace(live.spec, kubernetes_version=kubernetes_version))

        asyncio.run(_upgrade(name, "", at_version, _Flags(**flags)))
    else:
        raise click.UsageError("give either -f FILE, or NAME and --kubernetes-version")


@command.command()
@click.argument("name")
@_shared_flags
def delete(name: str, **flags: Any) -> None:
    """Delete a cluster with all its data, and wait until it is gone."""
    asyncio.run(_delete(name, _Flags(**flags)))


async def _create(wanted: Cluster, kubeconfig_path: Path | None, flags: _Flags) -> None:
    async with _connect(flags, wanted.metadata.namespace) as (client, namespace):
        manifest = replace(wanted, metadata=replace(wanted.metadata, namespace=namespace)).to_dict()
        del manifest["status"]
        try:
            written = Cluster.from_dict(await client.create(manifest))
        except ApiError as error:
            if error.reason == "AlreadyExists":
                raise SetupError(
                    f"{wanted.ref} exists in {namespace}; change it with `upwell cluster upgrade`"
                ) from None
            raise
        click.echo(f"{written.ref} created.", err=not flags.no_wait)
        if kubeconfig_path:
            deadline = time.monotonic() + flags.timeout
            await _wait(client, written, UntilReachable(written, flags.grace), flags)
            await _save_kubeconfig(client, written, kubeconfig_path)
            flags = dataclasses.replace(flags, timeout=max(deadline - time.monotonic(), 0))
        await _see_through(client, written, flags)


async def _upgrade(name: str, namespace: str, edit: Callable[[Cluster], Cluster], flags: _Flags) -> None:
    async with _connect(flags, namespace) as (client, namespace):
        retries = _CONFLICT_RETRIES
        while True:
            live = await _existing(client, name, namespace)
            try:
                written = Cluster.from_dict(await client.replace(_edited(live, edit)))
                break
            except ApiError as error:
                if error.code != 409 or not (retries := retries - 1):  # The operator writes the status meanwhile.
                    raise
        changed = written.metadata.generation != live["metadata"]["generation"]
        click.echo(f"{written.ref} {'changed' if changed else 'unchanged'}.", err=not flags.no_wait)
        await _see_through(client, written, flags)


async def _delete(name: str, flags: _Flags) -> None:
    async with _connect(flags, "") as (client, namespace):
        cluster = Cluster.from_dict(await _existing(client, name, namespace))
        await client.delete(_KIND, name, namespace=namespace, uid=cluster.metadata.uid)
        click.echo(f"{cluster.ref} is being deleted.", err=not flags.no_wait)
        if not flags.no_wait:
            await _wait(client, cluster, UntilGone(cluster.metadata.uid, flags.grace), flags)
            click.echo(f"{cluster.ref} is gone.")


@asynccontextmanager
async def _connect(flags: _Flags, namespace_in_file: str) -> AsyncIterator[tuple[Client, str]]:
    if flags.namespace and namespace_in_file and flags.namespace != namespace_in_file:
        raise SetupError(f"the file says namespace {namespace_in_file}, and -n says {flags.namespace}; drop one")
    async with Client(load_config(flags.kubeconfig, flags.context)) as client:
        try:
            await client.resolve(_KIND)
        except KindNotServed:
            raise SetupError(f"{client.server} has no Clusters; start `upwell run cluster --install-crds`") from None
        yield client, namespace_in_file or flags.namespace or client.namespace


async def _existing(client: Client, name: str, namespace: str) -> dict[str, Any]:
    live = await client.get(_KIND, name, namespace=namespace)
    if live is None:
        raise SetupError(f"there is no Cluster/{name} in {namespace}; `kubectl get ucl -A` lists those that exist")
    return live


def _edited(live: dict[str, Any], edit: Callable[[Cluster], Cluster]) -> dict[str, Any]:
    """Return `live` with the whole of the new spec, so that a field goes when it is left out, whoever set it."""
    old = Cluster.from_dict(live)
    if old.metadata.deletion_timestamp:
        raise SetupError(f"{old.ref} is being deleted; create it anew once it is gone")
    new = edit(old)
    _refuse_violations(replace(new, status=old.status))
    labels, annotations = (
        old.metadata.labels | new.metadata.labels,
        old.metadata.annotations | new.metadata.annotations,
    )
    metadata = live["metadata"] | {"labels": labels, "annotations": annotations}
    return live | {"metadata": metadata, "spec": to_wire(new.spec)}


def _refuse_violations(cluster: Cluster) -> None:
    if broken := violations(cluster):
        raise SetupError("nothing was changed: " + "; ".join(f"{each.message} ({each.reason})" for each in broken))
    require_releases(cluster.spec)


async def _see_through(client: Client, written: Cluster, flags: _Flags) -> None:
    if not flags.no_wait:
        await _wait(client, written, UntilReconciled(written, flags.grace), flags)
        click.echo(f"{written.ref} is ready, and runs Kubernetes {wanted_release(written.spec)}.")


async def _wait(client: Client, cluster: Cluster, policy: Policy, flags: _Flags) -> None:
    """Return if the policy is met. Otherwise print why not, and exit."""
    with ProgressDisplay(timeout=flags.timeout) as display:
        phases = _Phases(display)
        result = await wait_by(policy, cluster.ref, timeout=flags.timeout, observer=phases, client=client)
    if result.outcome != "reached":
        console = make_console(stderr=True)
        print_result(result, console, flags=kubectl_flags(flags.kubeconfig, flags.context))
        if phases.latest:
            write(console, [line(f"It got as far as phase {phases.latest}.")])
        raise click.exceptions.Exit(EXIT_CODES[result.outcome])


class _Phases:
    """Prints one line for each change of phase or reason. The policy's remark is the phase."""

    def __init__(self, display: ProgressDisplay) -> None:
        self.latest = ""
        self._display = display
        self._said: object = None

    def __call__(self, progress: Progress) -> None:
        diagnosis, self.latest = progress.diagnosis, progress.remark
        if not diagnosis.root_causes or (diagnosis.failure and progress.due is None):
            return  # The wait is over, and its result is printed in full.
        cause, phase = diagnosis.root_causes[0], (f"{self.latest}: " if self.latest else "", "bold")
        if progress.error:
            text = line(("no answer", "yellow"), f", trying again: {progress.error.message}")
        elif failure := diagnosis.failure:
            text = line(phase, ("warning: ", "yellow"), failure.message, (f" ({failure.reason}, being retried)", "dim"))
        else:
            text = line(phase, cause.message, (f" ({cause.reason})", "dim"))
        state = (self.latest, cause.reason, diagnosis.verdict, progress.error is None)
        if state != self._said:
            self._said = state
            self._display.say(progress.elapsed, text)


def _check_writable(path: Path) -> None:
    """Refuse now what would otherwise be refused only when the cluster exists."""
    if os.path.lexists(path):
        raise SetupError(f"{path} exists, and may hold other clusters' credentials; name a new file")
    try:
        path.touch(mode=0o600, exist_ok=False)
        path.unlink()
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}; name a file in a folder of yours") from None


async def _save_kubeconfig(client: Client, cluster: Cluster, path: Path) -> None:
    secret = await client.get("v1/Secret", kubeconfig_secret(cluster), namespace=cluster.metadata.namespace)
    where = f"the key `value` of Secret/{kubeconfig_secret(cluster)}"
    if not (value := text_at(secret, "data", "value")):
        raise SetupError(f"{where} has gone; read it with kubectl once the operator has put it back")
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(base64.b64decode(value))
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}; the kubeconfig is in {where}") from None
    click.echo(f"Its kubeconfig is in {shown(str(path))}.")
