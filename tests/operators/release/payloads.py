"""Small payloads of our own."""

import json

import yaml

from upwell.operators.release.payloads.manifest import Selection, read_manifest

PROFILE = "self-managed-high-availability"
INCLUDE = f"include.release.openshift.io/{PROFILE}"
DEFAULT = Selection(profile=PROFILE)
GATE = "ReconciliationIssuesCondition"


def document(api_version, kind, name, namespace=None, annotations=None, **fields):
    metadata = {"name": name, "annotations": {INCLUDE: "true", **(annotations or {})}}
    metadata |= {"namespace": namespace} if namespace else {}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def config_map(name, namespace="default", annotations=None, **data):
    return document("v1", "ConfigMap", name, namespace, annotations, data=data)


def invalid_service(name, namespace):
    return document("v1", "Service", name, namespace, spec={"ports": [{"port": 99999}]})


def cluster_operator(name, version, **status):
    status = {"versions": [{"name": "operator", "version": version}], **status}
    return document("release.upwell.dev/v1alpha1", "ClusterOperator", name, status=status)


def workload(kind, name, namespace, image):
    pod = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": image}]}}
    if kind == "Job":
        pod["spec"]["restartPolicy"] = "Never"
        return document("batch/v1", kind, name, namespace, spec={"template": pod})
    return document(
        "apps/v1", kind, name, namespace, spec={"selector": {"matchLabels": {"app": name}}, "template": pod}
    )


def definition(group, kind):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": f"{kind.lower()}s"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    return document("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{kind.lower()}s.{group}", spec=spec)


def manifest(place, body):
    """`place` is the part of a file's name after `0000_`, such as `50_dns_10`."""
    return read_manifest(body, file=f"0000_{place}.yaml")


def files(version, documents):
    """Return a payload's files. `documents` maps a place to a manifest, or to the bytes of a file."""
    metadata = json.dumps({"kind": "cincinnati-metadata-v0", "version": version}).encode()
    return {"release-manifests/release-metadata": metadata} | {
        f"release-manifests/0000_{place}.yaml": body if isinstance(body, bytes) else _as_yaml(body)
        for place, body in documents.items()
    }


def write(folder, payload_files):
    for path, data in payload_files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        # Whole or not at all, as an operator may be reading.
        (folder / "partial").write_bytes(data)
        (folder / "partial").replace(folder / path)


def _as_yaml(body):
    return yaml.dump(body, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper), sort_keys=False).encode()
