"""The state keeps its secrets provider. Vault's transit engine is a stand-in on loopback; Pulumi is real."""

import json

import pytest
import yaml
from aiohttp import web

from tests.operators.stack.cloud import serving
from tests.operators.stack.rig import PASSPHRASE, Repository, literal
from upwell.operators.stack.agent.agent_pb2 import FetchRequest
from upwell.operators.stack.agent.project import fetch
from upwell.operators.stack.agent.pulumi import Pulumi, PulumiError
from upwell.operators.stack.agent.secrets_provider import Provider, Settings, keep_provider

VAULT = "hashivault://k"
IN_VAULT, SALTED, SERVICE = Provider(VAULT, "a2V5"), Provider("passphrase", "v1:salt"), Provider("service")
PROJECT = "name: app\nruntime: python\n"
EXPORTS_A_SECRET = 'import pulumi\npulumi.export("a", pulumi.Output.secret("value-one"))\n'
SECURE = {"config": {"app:db": {"users": [{"secure": "AAAB"}]}}}


def kept(tmp_path, committed, asked="", stored=None, on_cloud=False):
    path = tmp_path / "Pulumi.dev.yaml"
    if committed is not None:
        path.write_text(yaml.safe_dump(committed))
    keep_provider(Settings(path), asked=asked, stored=stored, on_cloud=on_cloud)
    return Settings(path).provider


@pytest.mark.parametrize(
    ("committed", "asked", "stored", "expected"),
    [
        (None, "", None, None),
        (None, "", IN_VAULT, IN_VAULT),
        (None, "", SALTED, SALTED),
        (None, VAULT, IN_VAULT, IN_VAULT),
        (None, VAULT, None, Provider(VAULT)),
        (None, VAULT, SALTED, Provider(VAULT)),
        (IN_VAULT.settings, "passphrase", IN_VAULT, None),
        (IN_VAULT.settings, "", None, IN_VAULT),
        (SALTED.settings, "", IN_VAULT, IN_VAULT),
        (Provider(VAULT, "b2xk").settings | SECURE, "", IN_VAULT, Provider(VAULT, "b2xk")),
    ],
)
def test_the_spec_decides_then_the_state_then_the_committed_file(tmp_path, committed, asked, stored, expected):
    assert kept(tmp_path, committed, asked, stored) == expected


def test_on_pulumi_cloud_its_own_provider_is_kept_and_a_passphrase_needs_a_salt(tmp_path):
    assert kept(tmp_path, SECURE, stored=SERVICE, on_cloud=True) is None
    assert kept(tmp_path, SALTED.settings, stored=SERVICE, on_cloud=True) is None
    assert kept(tmp_path, {}, "passphrase", SALTED, on_cloud=True) == SALTED
    with pytest.raises(PulumiError, match="only the CLI"):
        kept(tmp_path, {}, "passphrase", SERVICE, on_cloud=True)


def test_committed_secrets_of_another_provider_are_refused(tmp_path):
    with pytest.raises(PulumiError, match="provider passphrase, and the state has hashivault://k") as refusal:
        kept(tmp_path, SALTED.settings | SECURE, stored=IN_VAULT)
    assert refusal.value.info.reason == "SecretsProviderMismatch"


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_the_rest_of_the_file_keeps_its_spelling(tmp_path, encoding, newline):
    path = tmp_path / "Pulumi.dev.yaml"
    path.write_text("config:\n  app:version: 1.10\n  app:mode: 0755\n  app:city: Köln\n", encoding, newline=newline)
    Settings(path).write(IN_VAULT)
    assert path.read_text().startswith("config:\n  app:version: 1.10\n  app:mode: 0755\n  app:city: Köln\n")
    assert Settings(path).provider == IN_VAULT


@pytest.mark.parametrize("text", ["config: [", "- a list"])
def test_a_broken_file_is_named(tmp_path, text):
    (tmp_path / "Pulumi.dev.yaml").write_text(text)
    with pytest.raises(PulumiError, match=r"^Pulumi\.dev\.yaml "):
        Settings(tmp_path / "Pulumi.dev.yaml")


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("Pulumi.yml", PROJECT + "stackConfigDir: stacks", "stacks/Pulumi.dev.yml"),
        ("Pulumi.yaml", PROJECT + "config: old", "old/Pulumi.dev.yaml"),
        ("Pulumi.json", '{"name": "app", "runtime": "python", "config": {}}', "Pulumi.dev.json"),
    ],
)
async def test_the_settings_are_where_pulumi_looks_for_them(tmp_path, name, text, expected):
    project = await fetch(FetchRequest(program=FetchRequest.Files(files={name: text})), Pulumi("pulumi", tmp_path))
    assert project.settings_of("acme/app/dev") == project.folder / expected


@pytest.fixture
async def vault():
    async def transit(request):
        body = await request.json()
        if "/encrypt/" in request.path:
            return web.json_response({"data": {"ciphertext": "vault:v1:" + body["plaintext"]}})
        return web.json_response({"data": {"plaintext": body["ciphertext"].removeprefix("vault:v1:")}})

    async with serving(transit) as url:
        yield {"VAULT_SERVER_URL": url, "VAULT_SERVER_TOKEN": "dummy-token"}


def stored_provider(rig):
    state = json.loads((rig.state / ".pulumi/stacks/app/dev.json").read_text())
    checkpoint = state["checkpoint"]
    return (checkpoint.get("latest") or checkpoint["Latest"])["secrets_providers"]  # An import spells it so.


async def test_vault_is_kept_through_a_commit_a_restart_an_added_passphrase_and_a_destroy(cluster, rig, vault):
    repository = Repository(rig.folder / "repository")
    repository.commit({"Pulumi.yaml": PROJECT, "__main__.py": EXPORTS_A_SECRET})
    spec = {
        "projectRepo": repository.path.as_uri(),
        "branch": "main",
        "secretsRef": {"token": literal("hunter2-hunter2")},
        "destroyOnFinalize": True,
        "envRefs": {name: literal(value) for name, value in vault.items()},
    }
    running = await rig.start()
    stack = await rig.after_a_run(await rig.stack(secretsProvider=VAULT, **spec))
    provider = stored_provider(rig)
    assert (provider["type"], provider["state"]["url"]) == ("cloud", VAULT)

    await running.stop()
    repository.commit({"Pulumi.dev.yaml": "config:\n  app:size: 2\n"})
    spec["envRefs"]["PULUMI_CONFIG_PASSPHRASE"] = literal(PASSPHRASE)
    await rig.stack(**spec)
    await rig.start()
    await rig.after_a_run(stack, before=stack)
    assert stored_provider(rig) == provider

    await cluster.delete(stack)
    await cluster.until_gone(stack, timeout=90)
    assert (stored_provider(rig), rig.stored_resources()) == (provider, [])


@pytest.mark.soak
async def test_the_provider_changes_when_the_spec_says_so_and_a_change_by_hand_is_followed(rig, vault, monkeypatch):
    env = {name: literal(value) for name, value in vault.items()}
    spec = {"env": env, "secretsRef": {"token": literal("hunter2-hunter2")}}
    await rig.start()
    await rig.program(EXPORTS_A_SECRET)
    stack = await rig.after_a_run(await rig.stack(**spec))
    assert stored_provider(rig)["type"] == "passphrase"

    (rig.folder / "Pulumi.yaml").write_text(PROJECT)
    for name, value in (vault | {"PULUMI_CONFIG_PASSPHRASE": PASSPHRASE}).items():
        monkeypatch.setenv(name, value)
    await rig.pulumi("--cwd", rig.folder, "stack", "change-secrets-provider", "--stack=dev", VAULT)
    by_hand = stored_provider(rig)
    await rig.request(stack)
    await rig.until(stack, root_cause="Aborted")
    stack = await rig.after_a_run(stack, before=stack)
    assert stored_provider(rig) == by_hand

    stack = await rig.after_a_run(await rig.stack(secretsProvider="passphrase", **spec), before=stack)
    assert stored_provider(rig)["type"] == "passphrase"
    await rig.after_a_run(await rig.stack(secretsProvider="hashivault://other", **spec), before=stack)
    assert stored_provider(rig)["state"]["url"] == "hashivault://other"
