"""The agent's parts, with real git, pip and processes, and no cluster."""

import asyncio
import base64
import os
import subprocess
import sys

import psutil
import pytest
from aiohttp import web
from google.protobuf import descriptor_pb2

from tests.operators.stack.cloud import serving
from tests.operators.stack.protoc import protoc
from tests.operators.stack.rig import Repository, has_ended, tiny_wheel
from upwell.local import program
from upwell.operators.stack import git, processes
from upwell.operators.stack.agent import agent_pb2 as pb
from upwell.operators.stack.agent.dependencies import install
from upwell.operators.stack.agent.operation import Operation
from upwell.operators.stack.agent.project import fetch
from upwell.operators.stack.agent.protocol import SERVICE
from upwell.operators.stack.agent.pulumi import Pulumi, PulumiError
from upwell.operators.stack.agent.service import Automation
from upwell.testing.waiting import eventually

ENV = {"PATH": os.environ["PATH"]}
PROJECT = "name: shop\nruntime: python\n"


@pytest.fixture
def pulumi(tmp_path):
    (tmp_path / "home").mkdir()
    return Pulumi("pulumi", (tmp_path / "home").resolve())


def files(**contents):
    return pb.FetchRequest(program=pb.FetchRequest.Files(files=contents))


def test_the_generated_code_is_that_of_the_proto_file_and_every_method_is_served(tmp_path, pulumi):
    def without_json_names(messages):
        for message in messages:
            without_json_names(message.nested_type)
            for field in message.field:
                field.ClearField("json_name")

    pytest.importorskip("grpc_tools")
    protoc(f"--descriptor_set_out={tmp_path / 'set'}")
    [compiled] = descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    without_json_names(compiled.message_type)
    assert compiled == descriptor_pb2.FileDescriptorProto.FromString(pb.DESCRIPTOR.serialized_pb)
    automation = Automation(pulumi, grace=1)
    served = dict.fromkeys(automation.unary, False) | dict.fromkeys(automation.streaming, True)
    assert served == {method.name: method.server_streaming for method in SERVICE.methods}


def test_the_agent_loads_neither_the_runtime_nor_the_http_client():
    code = "import sys, upwell.operators.stack.agent.__main__; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert {"aiohttp", "click", "pulumi", "upwell.runtime", "upwell.operators.stack.kinds"}.isdisjoint(loaded)


async def test_a_branch_is_matched_exactly_and_any_commit_can_be_checked_out(tmp_path, pulumi):
    repository = Repository(tmp_path / "repo")
    first = repository.commit({"Pulumi.yaml": PROJECT})
    repository.git("tag", "--message=one", "v1")
    second = repository.commit({"Pulumi.yaml": PROJECT.replace("shop", "later")})
    remote = git.Remote(repository.path.as_uri())
    heads = [await git.head_of(remote, branch, env=ENV) for branch in ("main", "refs/tags/v1", "m*", "v1")]
    assert heads == [second, first, None, None]
    for ref, shallow, name in [(first, True, "shop"), (first[:8], True, "shop"), ("main", False, "later")]:
        source = pb.FetchRequest.Git(url=remote.url, ref=ref, shallow=shallow)
        assert (await fetch(pb.FetchRequest(git=source), pulumi)).info.name == name


@pytest.mark.parametrize("text", ["--upload-pack=touch {}", "ext::touch {}", "x; touch {}", "$(touch {})", "a\0{}"])
async def test_a_url_or_a_ref_is_never_an_option_or_a_command(tmp_path, pulumi, text):
    repository, text = Repository(tmp_path / "repo"), text.format(tmp_path / "ran")
    repository.commit({"Pulumi.yaml": PROJECT})
    with pytest.raises(git.GitError):
        await git.head_of(git.Remote(text), "main", env=ENV)
    for url, ref in [(text, "main"), (str(repository.path), text)]:
        with pytest.raises(PulumiError) as error:
            await fetch(pb.FetchRequest(git=pb.FetchRequest.Git(url=url, ref=ref)), pulumi)
        assert error.value.info.reason == "SourceUnavailable"
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("in_url", [False, True])
async def test_git_credentials_reach_the_server_and_no_argument(tmp_path, in_url):
    repository, password, arguments = Repository(tmp_path / "repo"), "pa$s 'w\\n%s`d`", []
    commit = repository.commit({"a": ""})

    async def answer(request):
        arguments.extend(word for child in psutil.Process().children(recursive=True) for word in cmdline(child))
        if request.headers.get("Authorization") != "Basic " + base64.b64encode(f"me:{password}".encode()).decode():
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        refs = f"{commit}\trefs/heads/main\n"
        return web.Response(text=refs if request.path.endswith("/info/refs") else "ref: refs/heads/main\n")

    async with serving(answer) as url:
        with pytest.raises(git.GitError, match="Authentication failed"):
            await git.head_of(git.Remote(f"{url}/r", "me", "wrong"), "main", env=ENV)
        escaped = "".join(f"%{byte:02x}" for byte in password.encode())
        remote = git.Remote(f"{url}/r".replace("//", f"//me:{escaped}@"))
        assert (
            await git.head_of(remote if in_url else git.Remote(f"{url}/r", "me", password + "\n"), "main", env=ENV)
            == commit
        )
    assert "ls-remote" in arguments
    assert [word for word in arguments if password in word or escaped in word] == []


def cmdline(process):
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:
        return []


@pytest.mark.parametrize(
    ("folder", "words"), [("..", "outside"), ("/", "outside"), ("link", "outside"), ("absent", "no Pulumi.yaml")]
)
async def test_a_project_is_looked_for_only_inside_its_source(tmp_path, pulumi, folder, words):
    (tmp_path / "Pulumi.yaml").write_text(PROJECT)
    repository = Repository(tmp_path / "repo")
    (repository.path / "link").symlink_to(tmp_path)
    source = pb.FetchRequest.Git(url=str(repository.path), ref=repository.commit({}), dir=folder)
    with pytest.raises(PulumiError, match=words) as error:
        await fetch(pb.FetchRequest(git=source), pulumi)
    assert error.value.info.reason == "ProjectInvalid"


@pytest.mark.parametrize(
    ("main", "name", "text"),
    [
        (".", "requirements.txt", "--no-index\n{}\n"),
        ("infra", "infra/pyproject.toml", '\ufeff[project]\r\nname = "p"\r\ndependencies = ["tiny @ {}"]\r\n'),
    ],
)
async def test_dependencies_go_into_the_projects_virtualenv_beside_the_sdk(tmp_path, pulumi, main, name, text):
    declared = f"\ufeffname: shop\r\nmain: {main}\r\nruntime:\r\n  name: python\r\n  options: {{virtualenv: venv}}\r\n"
    project = await fetch(files(**{"Pulumi.yaml": declared, name: text.format(tiny_wheel(tmp_path))}), pulumi)
    await install(project, pulumi)
    code = "import importlib.util as u; print(*(u.find_spec(name).origin for name in ('tiny', 'pulumi')))"
    found = await processes.run(
        [pulumi.environment["PULUMI_PYTHON_CMD"], "-c", code], cwd=tmp_path, env=ENV, timeout=60
    )
    assert [path.startswith(str(project.folder / "venv")) for path in found.stdout.split()] == [True, False]


@pytest.mark.parametrize("text", ["[project", "[project]\ndependencies = 'tiny'"])
async def test_a_broken_pyproject_is_named(pulumi, text):
    project = await fetch(files(**{"Pulumi.yaml": PROJECT, "pyproject.toml": text}), pulumi)
    with pytest.raises(PulumiError, match=r"^pyproject\.toml cannot be read"):
        await install(project, pulumi)


@pytest.mark.slow
async def test_another_runtime_or_toolchain_is_left_to_pulumi_install(tmp_path):
    pulumi = Pulumi(str(await program("pulumi")), tmp_path.resolve())
    for runtime, words in [
        ("cobol", "language plugin cobol"),
        ("{name: python, options: {toolchain: x}}", "toolchain"),
    ]:
        project = await fetch(files(**{"Pulumi.yaml": f"name: shop\nruntime: {runtime}\n"}), pulumi)
        with pytest.raises(PulumiError, match=words):
            await install(project, pulumi)


async def test_what_a_program_leaves_in_its_session_is_killed_and_cannot_hold_up_its_result(tmp_path):
    code = "import subprocess; print(subprocess.Popen(['sleep', '600'], process_group=0).pid)"
    ended = await processes.run([sys.executable, "-c", code], cwd=tmp_path, env=ENV, timeout=60)
    await eventually(lambda: not psutil.pid_exists(int(ended.stdout)) or has_ended(psutil.Process(int(ended.stdout))))
    with pytest.raises(processes.CannotRun, match="sleep did not finish within"):
        await processes.run(["sleep", "600"], cwd=tmp_path, env=ENV, timeout=0.1)


async def test_a_silent_run_is_interrupted_twice_and_names_the_steps_in_flight(tmp_path):
    # An injected fault: a CLI that hangs in a step, and gives it up at the second interrupt, as Pulumi does.
    event = '{"resourcePreEvent":{"metadata":{"op":"create","urn":"urn:pulumi:dev::shop::t::db"}}}'
    script = tmp_path / "hangs"
    script.write_text(f"#!/bin/sh\ntrap \"trap 'exit 255' INT\" INT\necho '{event}'\nwhile :; do sleep 0.1; done\n")
    script.chmod(0o700)
    request = pb.OperationRequest(stack="dev", idle_timeout_seconds=2)
    operation = Operation(Pulumi(str(script), tmp_path), "up", request, pb.OperationResult(), grace=1)
    async with asyncio.timeout(60):
        await operation.task
    error = operation.result.error
    assert (error.reason, error.exit_code) == ("IdleTimeout", 255)
    assert error.message == "no event for 2s while waiting for create urn:pulumi:dev::shop::t::db"
