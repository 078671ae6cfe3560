"""CRDs without their prose, and what a change to one breaks."""

import yaml

from upwell import Resource, unsafe_changes
from upwell.model.crd import crd_for


class Contract(Resource, group="upwell.dev", version="v1"):
    """Stands for every kind, so that the failure tree's long schema is recorded once."""


def to_text(kind):
    """Return the CRD of `kind` as YAML."""
    tree = None if kind is Contract else _schema_of(Contract)["properties"]["status"]["properties"]["failure"]
    crd = crd_for(kind)
    (version,) = crd["spec"]["versions"]
    version["schema"]["openAPIV3Schema"] = _schema_of(kind, tree)
    record = {"metadata": {"name": crd["metadata"]["name"]}, "spec": crd["spec"]}
    return yaml.dump(record, Dumper=_Dumper, default_flow_style=None, width=1000)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data):
        return True


def _schema_of(kind, tree=None):
    return _bare(crd_for(kind)["spec"]["versions"][0]["schema"]["openAPIV3Schema"], tree)


def _bare(schema, tree):
    bare = {keyword: value for keyword, value in schema.items() if keyword not in ("description", "title", "example")}
    for keyword in ("items", "additionalProperties"):
        if isinstance(bare.get(keyword), dict):
            bare[keyword] = _bare(bare[keyword], tree)
    if "properties" in bare:
        bare["properties"] = {name: _bare(field, tree) for name, field in bare["properties"].items()}
    return {"type": "the contract's failure tree"} if bare == tree else bare


def breaks(recorded, current):
    """Yield a line for each way in which the `current` CRD can fail the objects or the users of the `recorded` one."""
    old, new = yaml.safe_load(recorded), yaml.safe_load(current)
    old["status"] = {"storedVersions": [version["name"] for version in old["spec"]["versions"]]}
    yield from (change.message for change in unsafe_changes(old, new))
    for key, was in old["spec"]["names"].items():
        now = new["spec"]["names"].get(key)
        if not (set(was) <= set(now or ()) if isinstance(was, list) else was == now):
            yield f"names.{key} changed from {was} to {now}"
