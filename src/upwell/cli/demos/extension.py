"""A revision is Retrying, its extension says so in the same words, and an upgrade that would lose data is refused."""

import json
from pathlib import Path
from typing import Any

from upwell import Metadata
from upwell.cli.stage import Stage
from upwell.operators.extension import ClusterCatalog, ClusterExtension, ExtensionOptions, operator
from upwell.operators.extension.kinds.catalog import CatalogSource, CatalogSpec, DirectorySource
from upwell.operators.extension.kinds.extension import CatalogFilter, ExtensionSource, ExtensionSpec

_FIELDS = {"1.0.0": ["text"], "1.1.0": ["text", "language"], "2.0.0": ["language"]}
_EXTENSION = "clusterextension/greeter"
_MESSAGE = 'jsonpath={.status.conditions[?(@.type=="Progressing")].message}'


def _manifest(api_version: str, kind: str, name: str, **spec: object) -> dict[str, Any]:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def _bundle(version: str) -> dict[str, object]:
    spec = {"type": "object", "properties": {field: {"type": "string"} for field in _FIELDS[version]}}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    crd = _manifest(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "greetings.example.com",
        group="example.com",
        scope="Namespaced",
        names={"kind": "Greeting", "plural": "greetings"},
        versions=[{"name": "v1", "served": True, "storage": True, "schema": schema}],
    )
    labels, container = {"app": "greeter"}, {"name": "manager", "image": f"greeter:{version}"}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    rules = [{"apiGroups": ["example.com"], "resources": ["greetings"], "verbs": ["get", "list", "watch"]}]
    install = {
        "deployments": [{"name": "greeter", "spec": {"selector": {"matchLabels": labels}, "template": pod}}],
        "clusterPermissions": [{"serviceAccountName": "greeter", "rules": rules}],
    }
    csv = _manifest(
        "operators.coreos.com/v1alpha1",
        "ClusterServiceVersion",
        f"greeter.v{version}",
        installModes=[{"type": "AllNamespaces", "supported": True}],
        install={"spec": install},
    )
    annotations = {"annotations": {"operators.operatorframework.io.bundle.package.v1": "greeter"}}
    return {"manifests/crd.json": crd, "manifests/csv.json": csv, "metadata/annotations.yaml": annotations}


def write_content(root: Path) -> None:
    files: dict[str, object] = {"catalog/package.json": {"schema": "olm.package", "name": "greeter"}}
    entries = [{"name": f"greeter.v{version}", "skipRange": f"<{version}"} for version in _FIELDS]
    files["catalog/channel.json"] = {"schema": "olm.channel", "package": "greeter", "name": "all", "entries": entries}
    for version in _FIELDS:
        files[f"catalog/{version}.json"] = {
            "schema": "olm.bundle",
            "package": "greeter",
            "name": f"greeter.v{version}",
            "image": f"dir:{version}",
            "properties": [{"type": "olm.package", "value": {"packageName": "greeter", "version": version}}],
        }
        files |= {f"{version}/{path}": document for path, document in _bundle(version).items()}
    for path, document in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(json.dumps(document))


async def _ask_for(stage: Stage, version: str) -> None:
    patch = json.dumps({"spec": {"source": {"catalog": {"version": version}}}})
    await stage.kubectl("patch", _EXTENSION, "--type=merge", "-p", patch)


async def play(stage: Stage) -> None:
    write_content(stage.folder)
    await stage.serve(operator, options=[ExtensionOptions(content_root=stage.folder)])
    folder = CatalogSource(type="Directory", directory=DirectorySource(path="catalog"))
    await stage.apply(ClusterCatalog(metadata=Metadata(name="demo"), spec=CatalogSpec(source=folder)))

    stage.act("The package greeter is installed into a namespace that does not exist. Its revision is Retrying.")
    source = ExtensionSource(catalog=CatalogFilter(package_name="greeter", version="1.0.0"))
    spec = ExtensionSpec(namespace="greetings", source=source)
    extension = await stage.apply(ClusterExtension(metadata=Metadata(name="greeter"), spec=spec))
    await stage.until(extension, root_cause="NamespaceNotFound")
    await stage.kubectl("get", "clusterextensionrevisions", shows=["greeter-1 Unknown True Retrying"])
    message = await stage.kubectl("get", "clusterextensionrevision/greeter-1", "-o", _MESSAGE, shows=["greetings"])

    stage.act("The extension says so too, in the same words.")
    await stage.kubectl("get", "clusterextensions", shows=["False True Retrying"])
    await stage.kubectl("get", _EXTENSION, "-o", _MESSAGE, shows=[message])
    await stage.upwell("why", _EXTENSION, exits=1, shows=["NamespaceNotFound", "ClusterExtensionRevision/greeter-1"])

    stage.act("The namespace is created. Nobody touches the extension, and the failure leaves it.")
    await stage.kubectl("create", "namespace", "greetings")
    await stage.until(extension, ready=True, timeout=120)
    await stage.kubectl("get", "clusterextensions", shows=["1.0.0 True True Succeeded"])
    await stage.eventually(lambda: stage.apply(_manifest("example.com/v1", "Greeting", "mine", text="hello")))

    stage.act("Version 2.0.0 would drop a field that a stored Greeting has. It is refused, and 1.0.0 keeps running.")
    await _ask_for(stage, "2.0.0")
    await stage.until(extension, reason="CRDUpgradeUnsafe")
    await stage.kubectl("get", "clusterextensions", shows=["1.0.0 True False Blocked"])
    await stage.upwell("why", _EXTENSION, exits=1, shows=["FieldRemoved", ".spec.text"])

    stage.act("Version 1.1.0 is safe. A second revision takes over, and the first is archived.")
    await _ask_for(stage, "1.1.0")
    await stage.until(extension, ready=True, timeout=120)
    states = ["greeter-1 Unknown False Archived", "greeter-2 True True Succeeded"]
    await stage.kubectl("get", "clusterextensionrevisions", shows=states)
    await stage.kubectl("get", "greeting/mine", "-o", "jsonpath={.spec}", shows=["hello"])
