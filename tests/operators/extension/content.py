"""Bundles and catalogs of our own."""

import base64
import json
import random
from itertools import pairwise

import yaml

from tests.content.files import tar as tar
from tests.content.files import write as write

RBAC = "rbac.authorization.k8s.io"


def manifest(api_version, kind, name, namespace=None, **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def crd(group="example.com", kind="Widget", fields=("size", "colour"), description="A thing."):
    spec = {"type": "object", "properties": {field: {"type": "string"} for field in fields}}
    schema = {"type": "object", "description": description, "properties": {"spec": spec}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    spec = {"group": group, "scope": "Namespaced", "names": names, "versions": [version]}
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{names['plural']}.{group}", spec=spec)


def workload(app, image, **more):
    pod = {"metadata": {"labels": {"app": app}}, "spec": {"containers": [{"name": "manager", "image": image}]}}
    return {"selector": {"matchLabels": {"app": app}}, "template": pod, **more}


def bundle(version="1.0.0", objects=(), *, modes=("AllNamespaces",), **csv_spec):
    """The files of the package `widget`, whose operator has the image `widget:<version>`."""
    rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]
    install = {
        "deployments": [
            {"name": "widget", "label": {"app": "widget"}, "spec": workload("widget", f"widget:{version}")}
        ],
        "permissions": [{"serviceAccountName": "widget", "rules": rules}],
    }
    spec = {
        "installModes": [{"type": mode, "supported": True} for mode in modes],
        "install": {"strategy": "deployment", "spec": install},
    }
    csv = manifest("operators.coreos.com/v1alpha1", "ClusterServiceVersion", f"widget.v{version}", spec=spec | csv_spec)
    annotations = {"annotations": {"operators.operatorframework.io.bundle.package.v1": "widget"}}
    files = {"metadata/annotations.yaml": yaml.safe_dump(annotations), "manifests/csv.yaml": yaml.safe_dump(csv)}
    files |= {f"manifests/{number}.json": json.dumps(obj) for number, obj in enumerate(objects)}
    return {path: text.encode() for path, text in files.items()}


def catalog_documents(*versions, image="dir:bundles/{}"):
    """The package `widget`, whose one channel goes through `versions` in order."""
    names = [f"widget.v{version}" for version in versions]
    entries = [{"name": names[0]}, *({"name": new, "replaces": old} for old, new in pairwise(names))]
    return [
        {"schema": "olm.package", "name": "widget", "defaultChannel": "stable"},
        {"schema": "olm.channel", "package": "widget", "name": "stable", "entries": entries},
        *(
            {
                "schema": "olm.bundle",
                "package": "widget",
                "name": name,
                "image": image.format(version),
                "properties": [{"type": "olm.package", "value": {"packageName": "widget", "version": version}}],
            }
            for name, version in zip(names, versions, strict=True)
        ),
    ]


def catalog(*versions, image="dir:bundles/{}"):
    return {"catalog.yaml": yaml.safe_dump_all(catalog_documents(*versions, image=image)).encode()}


def noise(length, seed=0):
    """Text that gzip cannot shrink by more than a quarter."""
    return base64.b64encode(random.Random(seed).randbytes(length * 3 // 4)).decode()


def json_stream(documents):
    return "\n".join(json.dumps(document, ensure_ascii=False) for document in documents).encode()
