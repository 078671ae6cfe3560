"""`upwell manifests`."""

import itertools
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import click
from click.core import ParameterSource

from upwell.cli.arguments.flags import RUNS_ELSEWHERE
from upwell.cli.arguments.targets import load_target, operators_of
from upwell.cli.commands import run
from upwell.manifests.argocd import argocd_patch
from upwell.manifests.installation import Installation, own_namespace
from upwell.manifests.output import as_yaml
from upwell.manifests.roles import rbac_objects
from upwell.manifests.webhooks import webhook_objects, with_conversion
from upwell.manifests.workload import deployment, namespace_object
from upwell.runtime.operator import Operator
from upwell.runtime.process.crds import definitions
from upwell.runtime.process.serve import check_operators

_PARTS = ("crds", "rbac", "deployment", "webhooks")
# The other flags of `upwell run` are set here, or would need other RBAC than what is printed.
_PASSED_ON = frozenset({"verbose", "log_format"})


@click.command("manifests", context_settings={"ignore_unknown_options": True})
@click.argument("arguments", metavar="TARGET... [FLAG]...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--image", metavar="IMAGE", help="The image that holds upwell and the targets.")
@click.option(
    "-n", "--namespace", metavar="NAME", help="Run in this existing namespace, in place of a new NAME-system."
)
@click.option(
    "--watch-namespace",
    metavar="NAME",
    multiple=True,
    help="Watch only this namespace, with a Role in it. May be repeated.",
)
@click.option("-l", "--selector", metavar="SELECTOR", help="Reconcile only the objects with these labels: one shard.")
@click.option("--replicas", type=click.IntRange(0, 1000), default=2, show_default=True, help="One leads at a time.")
@click.option("--only", type=click.Choice(_PARTS), multiple=True, help="Print just this part. May be repeated.")
@click.option("--cert-manager", is_flag=True, help="Have cert-manager make the webhooks' certificate.")
@click.option("--argocd", is_flag=True, help="Print the patch that adds a health check for these kinds to argocd-cm.")
@click.pass_context
def command(
    ctx: click.Context,
    arguments: tuple[str, ...],
    image: str | None,
    namespace: str | None,
    watch_namespace: tuple[str, ...],
    selector: str | None,
    replicas: int,
    only: tuple[str, ...],
    cert_manager: bool,
    argocd: bool,
) -> None:
    """Print the CRDs, least RBAC and hardened Deployment that run operators in a cluster. No cluster is asked.

    The targets are those of `upwell run`, and must have the same names in the image. An operator's own flags follow
    them and are passed on; put `--` before any that has the name of a flag below.
    """
    if argocd and only:
        raise click.UsageError("--argocd prints a patch, which cannot be applied with manifests; drop --only")
    parts = () if argocd else only or _PARTS
    operators = _load(ctx, arguments, will_run="deployment" in parts)
    home = own_namespace(operators) if namespace is None else namespace
    installation = Installation(
        operators=operators, namespace=home, watched=watch_namespace, selector=selector, cert_manager=cert_manager
    )

    documents: list[dict[str, Any]] = [argocd_patch(operators)] if argocd else []
    if "crds" in parts:
        crds = definitions(kind for operator in operators for kind in operator.kinds)
        documents += (with_conversion(crd, installation) for crd in crds)
    if namespace is None and {"rbac", "deployment"} & set(parts):
        documents.append(namespace_object(home))
    if "rbac" in parts:
        documents += rbac_objects(installation)
    if "deployment" in parts:
        if image is None:
            image = f"upwell:{version('upwell')}"
            click.echo(f"note: no --image was given, so the Deployment names {image}", err=True)
        documents.append(deployment(installation, image=image, replicas=replicas, arguments=arguments))
    if "webhooks" in parts and installation.hooks:
        documents += webhook_objects(installation)
    click.echo(as_yaml(documents), nl=False)


def _load(ctx: click.Context, arguments: Sequence[str], *, will_run: bool) -> list[Operator]:
    """Return the operators that `arguments` name. What `upwell run` would refuse in the pod is refused now."""
    names = list(itertools.takewhile(lambda argument: not argument.startswith("-"), arguments))
    if will_run or len(names) < len(arguments):
        ctx.meta[RUNS_ELSEWHERE] = True
        parsed = run.command.make_context(ctx.info_name, list(arguments), parent=ctx.parent or ctx)
        for param in run.command.params:
            given = parsed.get_parameter_source(str(param.name)) is ParameterSource.COMMANDLINE
            if given and isinstance(param, click.Option) and param.name not in _PASSED_ON:
                raise click.UsageError(f"{param.opts[-1]} is not passed on to the Deployment; leave it out", ctx)
    operators = operators_of(map(load_target, names))
    check_operators(operators)
    return operators
