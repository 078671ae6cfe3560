"""From a bundle's files to a revision's objects, and the probes on those."""

import base64
import gzip

import msgspec
import pytest

from tests.operators.extension.content import RBAC, bundle, crd, manifest, noise, workload
from upwell import Failure, Metadata
from upwell.operators._shared import canonical, digest_of
from upwell.operators.extension import ClusterExtension
from upwell.operators.extension.bundle.parse import parse_bundle
from upwell.operators.extension.bundle.render import Target, render
from upwell.operators.extension.kinds.revision import Probe
from upwell.operators.extension.revision.probes import probe
from upwell.operators.extension.revision.storage import MAX_OBJECT_BYTES, MAX_SECRET_BYTES, pack, unpack

TARGET = Target(namespace="home", labels={"owner": "me"}, annotations={"version": "1"})
EVERY_MODE = ("AllNamespaces", "OwnNamespace", "SingleNamespace")


def rendered(files, **config):
    return render(parse_bundle(files), TARGET, config)


def test_manifests_lose_what_a_server_wrote_and_go_to_the_install_namespace():
    written = {"name": "x", "namespace": "other", "uid": "1", "creationTimestamp": None, "labels": {"a": "b"}}
    shipped = [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": written, "status": {}}, crd()]
    shipped[1]["metadata"]["namespace"] = "other"
    phases = rendered(bundle("1.0.0", shipped))
    assert list(phases) == ["identity", "configuration", "crds", "roles", "bindings", "deploy"]
    metadata = {"name": "x", "namespace": "home", "labels": {"a": "b", "owner": "me"}, "annotations": {"version": "1"}}
    assert phases["configuration"] == [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}]
    assert "namespace" not in phases["crds"][0]["metadata"]
    assert rendered(bundle("1.0.0", shipped[::-1])) == phases


def test_a_label_or_an_annotation_with_no_value_is_empty():
    shipped = manifest("v1", "ConfigMap", "x")
    shipped["metadata"] |= {"labels": {"a": None}, "annotations": {"b": None}}
    metadata = rendered(bundle("1.0.0", [shipped]))["configuration"][0]["metadata"]
    assert (metadata["labels"]["a"], metadata["annotations"]["b"]) == ("", "")


def test_permissions_follow_the_watched_namespace():
    everywhere, watching = rendered(bundle()), rendered(bundle(modes=EVERY_MODE), watchNamespace="apps")
    (role,), (binding,) = everywhere["roles"], everywhere["bindings"]
    assert (role["kind"], role["rules"][-1]["resources"]) == ("ClusterRole", ["namespaces"])
    assert binding["roleRef"] == {"apiGroup": RBAC, "kind": "ClusterRole", "name": role["metadata"]["name"]}
    (role,), (binding,) = watching["roles"], watching["bindings"]
    assert (role["kind"], role["metadata"]["namespace"], len(role["rules"])) == ("Role", "apps", 1)
    assert binding["subjects"] == [{"kind": "ServiceAccount", "name": "widget", "namespace": "home"}]
    spec = watching["deploy"][0]["spec"]
    assert spec["revisionHistoryLimit"] == 1
    assert spec["template"]["metadata"]["annotations"] == {
        "olm.targetNamespaces": "apps",
        "olm.operatorNamespace": "home",
    }


def test_only_accounts_that_do_not_exist_otherwise_are_made_and_role_names_fit():
    accounts = ["", "default", "shipped", "a" * 63, "a" * 63]
    install = {"spec": {"clusterPermissions": [{"serviceAccountName": name, "rules": []} for name in accounts]}}
    phases = rendered(bundle("1.0.0", [manifest("v1", "ServiceAccount", "shipped")], install=install))
    assert [obj["metadata"]["name"] for obj in phases["identity"]] == ["a" * 63, "shipped"]
    names = [obj["metadata"]["name"] for obj in phases["roles"]]
    assert (len(names), len(set(names)), max(map(len, names))) == (4, 4, 63)


@pytest.mark.parametrize(
    ("modes", "config", "words"),
    [
        (["OwnNamespace"], {}, "set it to home"),
        (["OwnNamespace"], {"watchNamespace": "apps"}, "install mode SingleNamespace"),
        (["AllNamespaces", "SingleNamespace"], {"watchNamespace": "home"}, "leave it unset, or set it to a namespace"),
        (EVERY_MODE, {"watchNamespace": "a,b"}, "not the name of a namespace"),
        (EVERY_MODE, {"watchNamespace": ["a"]}, "not the name of a namespace"),
        (EVERY_MODE, {"watchNamespaces": "a"}, "unknown key 'watchNamespaces'"),
        (EVERY_MODE, {"deploymentConfig": {"envs": []}}, "deploymentConfig: Object contains unknown field `envs`"),
        (EVERY_MODE, {"deploymentConfig": {"env": {"A": "1"}}}, "Expected `array`, got `object`"),
    ],
)
def test_a_configuration_that_the_bundle_cannot_take_says_what_to_set(modes, config, words):
    with pytest.raises(Failure, match=words) as failed:
        rendered(bundle(modes=modes), **config)
    assert (failed.value.reason, failed.value.terminal) == ("InvalidConfiguration", True)


def test_all_that_is_wrong_with_a_bundle_is_reported_at_once():
    files = bundle(
        "1.0.0",
        [crd(), crd(), manifest("batch/v1", "Job", "setup"), {"kind": "ConfigMap"}, crd(kind="Bare") | {"spec": {}}],
        modes=["MultiNamespace"],
        install={"spec": {"deployments": [{"name": "a", "spec": workload("a", "a")}, {"name": "a", "spec": {}}]}},
        customresourcedefinitions={"owned": [{"name": "gadgets.example.com"}]},
        apiservicedefinitions={"owned": [{}]},
    )
    files |= {"metadata/annotations.yaml": b"{}", "manifests/more/x.yaml": b"", "manifests/y.yaml": b"a: [b"}
    with pytest.raises(Failure) as failed:
        parse_bundle(files)
    assert (failed.value.reason, failed.value.terminal) == ("InvalidBundle", True)
    expected = [
        "does not name the package",
        "3.json: not a Kubernetes object",
        "more/x.yaml is in a subfolder",
        "y.yaml, line",
        "is in manifests/0.json already",
        "cannot ship the kind Job",
        "4.json: Object missing required field `versions`",
        "2 deployments are named a",
        "has no spec.template.spec",
        "gadgets.example.com, which is not in manifests/",
        "API services",
        "supports none of",
    ]
    assert [
        words for words, cause in zip(expected, failed.value.causes, strict=True) if words not in cause.message
    ] == []


def test_a_bundle_needs_exactly_one_cluster_service_version():
    files = bundle()
    with pytest.raises(Failure, match="holds 2 ClusterServiceVersions"):
        parse_bundle(files | {"manifests/again.yaml": files["manifests/csv.yaml"]})


def test_manifests_are_read_as_tolerantly_as_olm_reads_them():
    sample = manifest("serving.example.com/v1", "Service", "sample")
    files = bundle("1.0.0", [{"apiVersion": "v1", "kind": "List", "items": [sample]}])
    files["manifests/map.yaml"] = b"apiVersion: v1\nkind: Pod\nkind: ConfigMap\nmetadata: {!!merge <<: {name: x}}"
    phases = rendered(files)
    assert [phases[phase][0]["metadata"]["name"] for phase in ("configuration", "publish")] == ["x", "sample"]


def test_a_deployment_config_merges_as_in_olm():
    spec, term = workload("a", "a"), {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1}]}
    pod = spec["template"]["spec"]
    pod |= {"tolerations": [{"key": "a"}], "affinity": {"nodeAffinity": term, "podAffinity": term}}
    pod["containers"][0] |= {"env": [{"name": "A", "value": "1"}, {"name": "B"}], "resources": {"limits": {"cpu": 1}}}
    spec["template"]["metadata"]["annotations"] = {"kept": "bundle"}
    contents = parse_bundle(bundle(install={"spec": {"deployments": [{"name": "a", "spec": spec}]}}))
    before = canonical(render(contents, TARGET, {}))
    config = {
        "env": [{"name": "A", "value": "2"}, {"name": "C"}],
        "envFrom": [{"secretRef": {"name": "s"}}],
        "volumes": [{"name": "v", "emptyDir": {}}],
        "volumeMounts": [{"name": "v", "mountPath": "/v"}],
        "resources": {"requests": {"cpu": 2}},
        "tolerations": [{"key": "a"}, {"key": "b"}],
        "nodeSelector": {"disk": "fast"},
        "affinity": {"nodeAffinity": {}},
        "annotations": {"kept": "config", "added": "config"},
    }
    (deployment,) = render(contents, TARGET, {"deploymentConfig": config})["deploy"]
    template = deployment["spec"]["template"]
    container = {"name": "manager", "image": "a", "env": [config["env"][0], {"name": "B"}, {"name": "C"}]}
    assert template["spec"] == {
        "containers": [container | {key: config[key] for key in ("envFrom", "volumeMounts", "resources")}],
        "affinity": {"podAffinity": term},
        **{key: config[key] for key in ("volumes", "tolerations", "nodeSelector")},
    }
    assert template["metadata"]["annotations"].items() >= {"kept": "bundle", "added": "config"}.items()
    assert deployment["metadata"]["annotations"]["added"] == "config"
    assert canonical(render(contents, TARGET, {})) == before  # The parsed bundle is shared between extensions.


def test_a_bundle_renders_as_it_was_released_or_every_extension_would_get_a_new_revision():
    shipped = [crd(), manifest("v1", "Service", "metrics"), manifest(f"{RBAC}/v1", "ClusterRole", "view")]
    assert (
        digest_of(rendered(bundle("1.0.0", shipped)))
        == "sha256:8148588598056565de79e56d93b03a1da751bd82199be01161bc0392134d1566"
    )


def test_long_phases_are_split_until_a_revision_is_full():
    maps = [manifest("v1", "ConfigMap", f"map-{number}") for number in range(801)]
    assert [len(members) for members in rendered(bundle("1.0.0", maps[:51])).values()] == [1, 50, 1, 1, 1, 1]
    assert len(rendered(bundle("1.0.0", maps[:800]))) == 20
    with pytest.raises(Failure, match="need 21 phases") as failed:
        rendered(bundle("1.0.0", maps))
    assert failed.value.reason == "BundleTooLarge"


def test_objects_come_back_from_secrets_that_each_fit():
    objects = [manifest("v1", "ConfigMap", f"map-{n}", data={"a": noise(500_000, n)}) for n in range(5)]
    extension = ClusterExtension(metadata=Metadata(name="app", uid="1"), spec=None)
    packed = pack({"only": objects}, revision="app-1", extension=extension, namespace="system")
    secrets = {secret["metadata"]["name"]: secret["data"] for secret in packed.secrets}
    assert [unpack(secrets[entry.ref.name][entry.ref.key]) for entry in packed.phases[0].objects] == objects
    assert len(secrets) == 3
    assert all(
        sum(len(base64.b64decode(value)) for value in data.values()) <= MAX_SECRET_BYTES for data in secrets.values()
    )

    zeros = manifest("v1", "ConfigMap", "zeros", data={"a": "0" * MAX_OBJECT_BYTES})
    with pytest.raises(Failure, match="ConfigMap/zeros has 10240 KiB"):
        pack({"only": [zeros]}, revision="app-1", extension=extension, namespace="system")
    with pytest.raises(ValueError, match="more than the limit of 10 MiB"):
        unpack(base64.b64encode(gzip.compress(bytes(MAX_OBJECT_BYTES + 1))).decode())


def live(kind, spec, **status):
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"generation": 2}, "spec": spec, "status": status}


def rolling(partition):
    return {"replicas": 3, "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": partition}}}


@pytest.mark.parametrize(
    ("obj", "passes"),
    [
        (live("Deployment", {"replicas": 0}, observedGeneration=2), True),
        (live("Deployment", {"replicas": 0}), False),
        (live("Deployment", {"replicas": 0}, observedGeneration=1), False),
        (
            live(
                "Deployment", {"replicas": 1}, observedGeneration=2, replicas=2, updatedReplicas=1, availableReplicas=1
            ),
            False,
        ),
        (live("StatefulSet", rolling(2), observedGeneration=2, readyReplicas=3, updatedReplicas=1), True),
        (live("StatefulSet", rolling(1), observedGeneration=2, readyReplicas=3, updatedReplicas=1), False),
        (
            live(
                "StatefulSet",
                rolling(0) | {"updateStrategy": {"type": "OnDelete"}},
                observedGeneration=2,
                readyReplicas=3,
            ),
            True,
        ),
        (live("DaemonSet", {}, observedGeneration=1), True),
    ],
)
def test_built_in_probes(obj, passes):
    assert (probe(obj, []) is None) == passes


@pytest.mark.parametrize(
    ("member", "assertion", "passes"),
    [
        ("conditionEqual", {"type": "Warm", "status": "True"}, True),
        ("conditionEqual", {"type": "Cold", "status": "False"}, False),
        ("fieldsEqual", {"fieldA": "spec.size", "fieldB": "status.size"}, True),
        ("fieldsEqual", {"fieldA": "spec.absent", "fieldB": "status.absent"}, False),
        ("fieldValue", {"fieldPath": "status.size", "value": "0"}, True),
        ("fieldValue", {"fieldPath": "status.done", "value": "false"}, True),
        ("fieldValue", {"fieldPath": "status.size.deeper", "value": "null"}, False),
    ],
)
def test_a_probe_of_ones_own_holds_for_the_kind_that_it_selects(member, assertion, passes):
    selector = {"type": "GroupKind", "groupKind": {"group": "apps", "kind": "Oven"}}
    written = {"selector": selector, "assertions": [{"type": member[0].upper() + member[1:], member: assertion}]}
    probes = [msgspec.convert(written, Probe)]
    status = {"size": 0, "done": False, "conditions": [{"type": "Warm", "status": "True"}]}
    assert (probe(live("Oven", {"size": 0}, **status), probes) is None) == passes
    assert probe(live("Oven", {"size": 0}, observedGeneration=1, **status), probes)
    assert probe(live("Fridge", {}), probes) is None
