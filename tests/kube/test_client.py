import asyncio
import json
import os
import socket
import sys
from contextlib import aclosing
from dataclasses import replace

import pytest

from upwell.certificates import Authority
from upwell.kube import ApiError, ApiResource, Client, KindNotServed, discovery, transport, watch
from upwell.kube.config import ExecPlugin
from upwell.kube.kubeconfig import EXEC_VERSIONS

MAP = "v1/ConfigMap"


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


async def whoami(client):
    review = await client.create({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"})
    return review["status"]["userInfo"]


async def token_for(client, name):
    await client.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
    path = f"/api/v1/namespaces/{client.namespace}/serviceaccounts/{name}/token"
    return json.loads(await client.request("POST", path, body=b'{"spec": {}}'))["status"]["token"]


def client_with(config, **credentials):
    return Client(replace(config, client_certificate=None, client_key=None, **credentials))


async def next_of(events, kind):
    async with asyncio.timeout(90):
        while not isinstance(event := await anext(events), kind):
            pass
    return event


async def test_apply_keeps_every_character_and_replaces_a_lone_surrogate(client):
    text = "".join(map(chr, [*range(0xD800), *range(0xE000, 0x10000), 0x1F600, 0x10FFFF]))
    stored = await client.apply(config_map("a", text=text, lone="\ud800"), manager="test")
    assert stored["data"] == {"text": text, "lone": "\ufffd"}


async def test_a_list_is_fetched_in_pages(client, monkeypatch):
    monkeypatch.setattr("upwell.kube.client.PAGE_SIZE", 2)
    for name in "abcde":
        await client.create(config_map(name))
    items = await client.list(MAP, namespace=client.namespace, metadata_only=True)
    assert [(item["kind"], item["metadata"]["name"]) for item in items] == [("ConfigMap", name) for name in "abcde"]
    assert await client.list(MAP, fields={"metadata.name": "a,metadata.name=a"}) == []


async def test_delete_spares_a_successor_and_never_reaches_the_collection(client):
    uid = (await client.create(config_map("a")))["metadata"]["uid"]
    assert await client.delete(MAP, "a", uid="another") is False
    for name in ("", "..", "a/b", None):
        with pytest.raises(ApiError, match="not a valid name"):
            await client.delete(MAP, name)
    assert await client.delete(MAP, "a", uid=uid) is True
    assert await client.get(MAP, "a") is None


async def test_both_forms_of_discovery_find_the_same_kinds(client, config, monkeypatch):
    aggregated = set(await client.resources())
    monkeypatch.setattr(discovery, "AGGREGATED", "application/json")
    async with Client(config) as legacy:
        assert set(await legacy.resources()) == aggregated
    for text in ("deploy", "DEPLOYMENT", "deployments.apps", "deployments.v1.apps"):
        assert str(await client.find(text)) == "apps/v1/Deployment"
    with pytest.raises(KindNotServed, match="did you mean 'deployment'"):
        await client.find("deploymnt")
    with pytest.raises(KindNotServed, match="install its CRD"):
        await client.resolve("example.com/v1/Nothing")


async def test_a_rotated_token_file_is_read_again_after_a_401(client, config, tmp_path):
    file = tmp_path / "token"
    file.write_text("expired")
    async with client_with(config, token=file) as user:
        with pytest.raises(ApiError, match="refused the credentials"):
            await whoami(user)
        file.write_text(await token_for(client, "ann") + "\r\n")
        assert (await whoami(user))["username"].endswith(":ann")


@pytest.mark.parametrize(
    "first", [{"token": "revoked"}, {"token": "VALID", "expirationTimestamp": "2001-01-01T00:00:00Z"}]
)
async def test_a_plugin_runs_again_after_a_401_or_an_expiry_and_only_then(client, config, tmp_path, first):
    token, file = await token_for(client, "ann"), tmp_path / "answers"
    answers = (json.dumps({"apiVersion": EXEC_VERSIONS[0], "status": status}) for status in (first, {"token": token}))
    file.write_text("\n".join(answers).replace("VALID", token))
    script = f"f = {str(file)!r}; a, _, rest = open(f).read().partition('\\n'); print(a); open(f, 'w').write(rest)"
    plugin = ExecPlugin(command=sys.executable, args=("-c", script), api_version=EXEC_VERSIONS[0])
    async with client_with(config, exec_plugin=plugin) as user:
        for _ in range(2):
            assert all(me["username"].endswith(":ann") for me in await asyncio.gather(*map(whoami, [user] * 5)))
    assert file.read_text() == ""


@pytest.mark.parametrize(
    ("command", "said"), [("sh", "exited with code 3: session expired"), ("no-such-plugin", "get it from IT")]
)
async def test_a_failing_plugin_is_quoted(config, command, said):
    args = ("-c", "echo session expired >&2; exit 3")
    plugin = ExecPlugin(command=command, args=args, api_version=EXEC_VERSIONS[0], install_hint="get it\nfrom IT")
    async with client_with(config, exec_plugin=plugin) as user:
        with pytest.raises(ApiError, match=said):
            await whoami(user)


async def test_an_impersonated_user_is_told_which_permission_is_missing(config):
    headers = (("Impersonate-User", "ann"), ("Impersonate-Group", "a"), ("Impersonate-Group", "b"))
    async with Client(replace(config, impersonation=headers)) as user:
        assert (await whoami(user))["groups"][:2] == ["a", "b"]
        with pytest.raises(ApiError, match=r'"ann" cannot list resource "configmaps".*; grant that with a Role'):
            await user.list(MAP)


async def test_each_failure_to_connect_is_one_line_with_its_fix(config):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for change, words in [
            ({"server": f"https://127.0.0.1:{closed.getsockname()[1]}"}, "connection refused; check that"),
            ({"certificate_authority": Authority.create("other").pair.certificate}, "set certificate-authority"),
            ({"tls_server_name": "other"}, "set tls-server-name"),
        ]:
            async with Client(replace(config, **change)) as user:
                with pytest.raises(ApiError, match=words) as raised:
                    await whoami(user)
            assert (raised.value.code, raised.value.__cause__) == (0, None)


async def test_after_a_dropped_connection_an_apply_is_repeated_and_a_create_or_delete_is_not(client, tunnel):
    async with Client(replace(tunnel.config, namespace=client.namespace)) as user:
        await user.apply(config_map("a"), manager="test")
        assert b"Basic YW5uOnB3" in tunnel.requests[0]
        tunnel.drop_next_answer = True
        assert (await user.apply(config_map("a", n="1"), manager="test"))["data"] == {"n": "1"}
        for write in (lambda: user.create(config_map("b")), lambda: user.delete(MAP, "b")):
            await user.delete(MAP, "only-to-open-a-connection")
            tunnel.drop_next_answer = True
            with pytest.raises(ApiError, match="the write may have been made") as raised:
                await write()
            assert "pw" not in raised.value.message


async def test_a_watch_gives_pages_then_large_changes_then_deletions(client, monkeypatch):
    monkeypatch.setattr(watch, "PAGE_SIZE", 1)
    for name in "ab":
        await client.create(config_map(name))
    async with aclosing(watch.follow(client, await client.resolve(MAP), namespace=client.namespace)) as events:
        start = [type(await anext(events)) for _ in range(4)]
        assert start == [watch.Listing, watch.Listed, watch.Listed, watch.Synced]
        text = "\x85\u2028\n" * 150_000
        await client.create(config_map("c", text=text))
        assert json.loads((await next_of(events, watch.Changed)).raw)["data"]["text"] == text
        await client.delete(MAP, "a")
        assert json.loads((await next_of(events, watch.Deleted)).raw)["metadata"]["name"] == "a"


async def test_a_silent_watch_is_noticed_and_misses_nothing(client, tunnel):
    resource = await client.resolve(MAP)
    async with (
        Client(tunnel.config) as user,
        aclosing(watch.follow(user, resource, namespace=client.namespace, timeout=1)) as events,
    ):
        await client.create(config_map("listed"))
        await next_of(events, watch.Synced)
        await client.create(config_map("seen"))
        await next_of(events, watch.Changed)
        tunnel.swallow = True
        await client.create(config_map("missed"))
        assert (await next_of(events, watch.Interrupted)).error.code == 0
        tunnel.swallow = False
        assert json.loads((await next_of(events, watch.Changed)).raw)["metadata"]["name"] == "missed"


async def test_a_429_is_waited_out_unless_the_wait_would_pass_the_deadline(client, monkeypatch):
    pod = {"containers": [{"name": "app", "image": "app"}]}
    await client.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": pod})
    await client.patch("v1/Pod", "a", {"status": {"phase": "Running"}}, subresource="status")
    budget = {"metadata": {"name": "a"}, "spec": {"selector": {}, "minAvailable": 1}}
    await client.create({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", **budget})
    path = f"/api/v1/namespaces/{client.namespace}/pods/a/eviction"
    body = b'{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "a"}}'
    with pytest.raises(ApiError, match="disruption budget") as raised:
        await client.request("POST", path, body=body, timeout=9)  # The server asks for 10 s.
    assert raised.value.code == 429

    refused, real_delay = asyncio.Event(), transport._retry_delay
    monkeypatch.setattr(transport, "_retry_delay", lambda *args: refused.set() or real_delay(*args) / 10)
    eviction = asyncio.create_task(client.request("POST", path, body=body))
    await refused.wait()
    await client.delete("policy/v1/PodDisruptionBudget", "a")
    await eviction
    monkeypatch.undo()
    assert await client.get("v1/Pod", "a") is None


async def test_a_plugin_may_issue_a_certificate_and_its_key_never_reaches_a_file(config, monkeypatch):
    status = {"clientCertificateData": config.client_certificate.decode(), "clientKeyData": config.client_key.decode()}
    env = {"ANSWER": json.dumps({"apiVersion": EXEC_VERSIONS[1], "status": status})}
    plugin = ExecPlugin(command="printenv", args=("ANSWER",), env=env, api_version=EXEC_VERSIONS[1])
    if hasattr(os, "memfd_create"):
        monkeypatch.setattr("upwell.kube.tls.tempfile", None)
    async with client_with(config, exec_plugin=plugin) as user:
        assert "system:masters" in (await whoami(user))["groups"]


async def test_a_watch_lists_again_when_its_crd_is_deleted_and_comes_back(client):
    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Toy", "plural": "toys"}}
    spec["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    crd = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
    crd["metadata"] = {"name": "toys.example.com"}
    toys = ApiResource(group="example.com", version="v1", kind="Toy", plural="toys")
    async with aclosing(watch.follow(client, toys)) as events:
        for _ in range(2):
            assert (await next_of(events, watch.Interrupted)).error.code == 404
            with pytest.raises(KindNotServed):
                await client.list(toys)
            await client.create(crd)
            await next_of(events, watch.Synced)
            await client.delete("apiextensions.k8s.io/v1/CustomResourceDefinition", "toys.example.com")


async def test_a_watch_survives_a_restart_of_the_api_server(plane, client):
    async with aclosing(watch.follow(client, await client.resolve(MAP), namespace=client.namespace)) as events:
        await next_of(events, watch.Synced)
        await client.create(config_map("elsewhere") | {"metadata": {"name": "elsewhere", "namespace": "default"}})
        await plane.stop_api_server()
        await next_of(events, watch.Interrupted)
        await plane.start_api_server()
        await client.create(config_map("after"))
        await next_of(events, watch.Listing)  # The new server has no history, and says 410.
        assert json.loads((await next_of(events, watch.Listed)).raw)["metadata"]["name"] == "after"


@pytest.mark.parametrize(
    ("mistake", "words"),
    [({"daat": {}}, "daat"), ({"data": {"port": 80}}, "port"), ({"binaryData": {"key": "!"}}, "base64")],
)
async def test_an_apply_with_an_unknown_or_malformed_field_is_invalid_and_no_fault_of_the_server(
    client, mistake, words
):
    with pytest.raises(ApiError, match=words) as refused:
        await client.apply(config_map("a") | mistake, manager="test")
    assert refused.value.reason == "Invalid"


async def test_each_of_150_warnings_is_logged_once(client, caplog):
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    spec = {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Bare", "plural": "bares"}}
    crd = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    await client.create(crd | {"metadata": {"name": "bares.example.com"}, "spec": spec | {"versions": [version]}})
    bares = ApiResource(group="example.com", version="v1", kind="Bare", plural="bares")
    async with aclosing(watch.follow(client, bares)) as events:
        await next_of(events, watch.Synced)
    fields = [f"é{number}" for number in range(150)]
    bare = {"apiVersion": "example.com/v1", "kind": "Bare", "metadata": {"generateName": "b-"}}
    for _ in range(2):
        body = json.dumps(bare | dict.fromkeys(fields, 1)).encode()
        await client.request("POST", bares.path(client.namespace), body=body)
    warnings = [record.getMessage() for record in caplog.records if record.name == "upwell.kube.warnings"]
    assert sorted(warnings) == sorted(f'the API server warns: unknown field "{field}"' for field in fields)
