"""`upwell import`."""

import asyncio
from pathlib import Path
from typing import Any

import click

from upwell.cli.arguments.files import read_file
from upwell.cli.arguments.options import context_option, kubeconfig_option
from upwell.documents import load_documents
from upwell.errors import SetupError
from upwell.kube import Client, load_config
from upwell.model.importing.kinds import import_crd
from upwell.objects.fields import maps_at, text_at

_CRD = "CustomResourceDefinition"
_MAX_LISTED = 8


@click.command("import")
@click.argument("target", metavar="CRD_OR_FILE")
@click.option("--kind", metavar="KIND", help="Which one, if the file has several CRDs.")
@click.option(
    "--external", is_flag=True, help="Someone else's kind: no CRD is generated, and its status stays as it is."
)
@kubeconfig_option
@context_option
def command(target: str, kind: str | None, external: bool, kubeconfig: str | None, context: str | None) -> None:
    """Print the classes of an existing CRD: one in the cluster, named as kubectl takes it, or in a file ("-" is stdin).

    They generate that CRD again, with the contract's fields added to its status. A CRD that they could not is refused.

    \b
    Examples:
      upwell import certificates.cert-manager.io > kinds.py
      upwell import install.yaml --kind Banner
    """
    if target == "-" or "/" in target or target.endswith((".yaml", ".yml", ".json")) or Path(target).is_file():
        crd = _from_file(target, kind)
    else:
        crd = asyncio.run(_from_cluster(target, kubeconfig, context))
    imported = import_crd(crd, external=external)
    click.echo(imported.source.encode(), nl=False)  # Python reads UTF-8, whatever the terminal's encoding is.
    for note in imported.notes:
        click.echo(f"note: {note}", err=True)


def _from_file(path: str, kind: str | None) -> dict[str, Any]:
    data, source = read_file(path)
    documents = load_documents(data, source=source, strict=False)
    objects = [each for document in documents for each in maps_at(document, "items") or [document]]
    crds = [each for each in objects if text_at(each, "kind") == _CRD]
    if not crds:
        raise SetupError(f"{source} has no {_CRD}")
    chosen = [
        crd for crd in crds if kind is None or kind.lower() in (_kind(crd).lower(), text_at(crd, "metadata", "name"))
    ]
    if len(chosen) != 1:
        names = [text_at(crd, "metadata", "name") if chosen and kind else _kind(crd) for crd in chosen or crds]
        listed = ", ".join(names[:_MAX_LISTED]) + ", ..." * (len(names) > _MAX_LISTED)
        raise SetupError(f"{source} has {'several CRDs' if chosen else f'no kind {kind}'}; give --kind one of {listed}")
    crd: dict[str, Any] = chosen[0]
    return crd


def _kind(crd: dict[str, Any]) -> str:
    return text_at(crd, "spec", "names", "kind")


async def _from_cluster(name: str, kubeconfig: str | None, context: str | None) -> dict[str, Any]:
    async with Client(load_config(kubeconfig, context)) as client:
        resource = await client.find(name)
        crd = await client.get(f"apiextensions.k8s.io/v1/{_CRD}", f"{resource.plural}.{resource.group}")
    if crd is None:
        raise SetupError(f'{resource.kind} has no CRD; name it as "{resource}", or use the models of lightkube')
    return crd
