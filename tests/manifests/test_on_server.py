"""The printed manifests, applied with kubectl to a real API server."""

import json

import pytest

from tests.manifests.support import (
    SHOP,
    container_of,
    make_shop,
    manifests,
    of_kind,
    permissions,
    permissions_used,
    printed,
)
from upwell.kube import ApiError
from upwell.local import reserve_port
from upwell.manifests.output import as_yaml
from upwell.testing.kubeconfigs import derive_kubeconfig

# Granted, and not asked for in the scenario below.
JUSTIFIED = {
    # An apply is recorded as a patch, and needs this too if the object is new.
    ("apps", "deployments", "create"),
    ("example.upwell.dev", "components", "create"),
    # Checked by the admission plugin OwnerReferencesPermissionEnforcement, where that is on.
    ("example.upwell.dev", "components/finalizers", "update"),
    ("example.upwell.dev", "shops/finalizers", "update"),
    # To catch up after a write has lost a race.
    ("apps", "deployments", "get"),
    ("example.upwell.dev", "components", "get"),
    ("example.upwell.dev", "shops", "get"),
    # Any handler may prune what it owns; this one does not.
    ("apps", "deployments", "delete"),
    # For a pod with a volume, as in test_least_privilege.py.
    ("", "persistentvolumeclaims", "get"),
    ("", "persistentvolumeclaims", "list"),
    ("apps", "replicasets", "get"),
}


async def kubectl(cluster, *args, stdin=""):
    result = await cluster.kubectl(*args, stdin=stdin)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


async def test_the_pods_are_admitted_under_the_restricted_level(cluster):
    levels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    await cluster.client.patch("v1/Namespace", cluster.namespace, {"metadata": {"labels": levels}})
    args = [SHOP, "-n", cluster.namespace, "--image", "shop:1", "--replicas", "3"]

    await kubectl(cluster, "apply", "--server-side", "--force-conflicts", "-f", "-", stdin=printed(*args))

    [deployment] = of_kind(manifests(*args), "Deployment")
    await cluster.until(deployment, lambda live: live["status"]["readyReplicas"] == 3)
    del container_of([deployment])["securityContext"]
    lax = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "lax"},
        "spec": deployment["spec"]["template"]["spec"],
    }
    with pytest.raises(ApiError, match="violates PodSecurity"):
        await cluster.apply(lax)


async def test_the_shop_runs_with_the_printed_arguments_and_rbac_and_needs_them(cluster, tmp_path):
    args = [SHOP, "-n", cluster.namespace, "--watch-namespace", cluster.namespace]
    documents = manifests(*args)
    for document in documents[:-1]:
        await cluster.apply(document)
    name = of_kind(documents, "ServiceAccount")[0]["metadata"]["name"]
    token = await kubectl(cluster, "create", "token", name)
    kubeconfig = derive_kubeconfig(cluster.kubeconfig, tmp_path, token=token.strip())
    with reserve_port() as port:
        run_args = [each.replace("=:8080", f"=127.0.0.1:{port}") for each in container_of(documents)["args"]]
        process = await cluster.spawn(*run_args, kubeconfig=kubeconfig)

    cluster.node.fail_pull("web:1")
    shop = await cluster.apply(make_shop(web="web:1", cart="cart:1"))
    await cluster.until(shop, root_cause="ImagePullBackOff")
    await cluster.apply(make_shop(web="web:2"))
    assert (await cluster.until(shop, ready=True)).status.failure is None
    await cluster.until_gone(
        {"apiVersion": "example.upwell.dev/v1", "kind": "Component", "metadata": {"name": "shop-cart"}}
    )
    assert await process.stop() == 0

    requests = await cluster.requests(user=f"system:serviceaccount:{cluster.namespace}:{name}")
    assert [request for request in requests if request.code == 403] == []
    [role] = of_kind(documents, "Role")
    assert permissions(role["rules"]) - permissions_used(requests) <= JUSTIFIED
    assert any(json.loads(line)["message"].startswith("leading as") for line in process.log.splitlines())


async def test_kubectl_reads_every_text_as_it_was_written(cluster):
    texts = ["y", "N", "on", "1e3", "0o17", "-1e3", "1_0", ".5", "~", "", "a: b", "a,b", "[x", "é\x85😀", " a\nb \n\n"]
    data = {f"key{index}": text for index, text in enumerate(texts)}
    document = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "texts"}, "data": data}
    lists = [[text, text] for text in texts]

    read = await kubectl(
        cluster, "label", "--local", "-f", "-", "a=b", "-o", "json", stdin=as_yaml([document | {"lists": lists}])
    )

    assert (json.loads(read)["data"], json.loads(read)["lists"]) == (data, lists)


async def test_the_patch_for_argo_cd_keeps_its_other_settings(cluster, tmp_path):
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "argocd-cm"}, "data": {"url": "kept"}}
    await cluster.apply(settings)
    patch = tmp_path / "health.yaml"
    patch.write_text(printed(SHOP, "--argocd"))

    await kubectl(cluster, "patch", "configmap", "argocd-cm", "--patch-file", patch)

    checks = {f"resource.customizations.health.example.upwell.dev_{kind}" for kind in ("Shop", "Component")}
    assert set((await cluster.get(settings))["data"]) == {"url", *checks}
