"""Who may call an agent, and agents in pods."""

import os
from dataclasses import replace

import grpc
import pytest

from tests.operators.stack.cloud import STACK, Cloud, serving
from tests.operators.stack.pods import AUTH_DELEGATOR, agent_process, in_a_pod, pod_with, running_pod
from tests.operators.stack.rig import LOCKED, SLOW, literal, words
from upwell.certificates import Authority
from upwell.manifests.rbac import rbac_rules
from upwell.operators.stack import operator
from upwell.operators.stack.agent import agent_pb2 as pb
from upwell.operators.stack.agent.protocol import SERVICE, message_class
from upwell.operators.stack.connection import CallFailed, Endpoint, connect

EXPORTS_THE_PRICE = """
import pulumi
pulumi.export("price", os.environ["PRICE"])
pulumi.export("currency", os.environ["CURRENCY"])
"""


def rules_without_use():
    return [rule for rule in rbac_rules(operator) if "use" not in rule["verbs"]]


def with_token(address, token):
    async def given():
        return token

    return Endpoint(address, "", given)


async def refusals(address, token):
    """Call every method, and return the status codes."""
    codes = set()
    async with connect(with_token(address, token)) as agent:
        for method in SERVICE.methods:
            request = message_class(method.input_type)()
            if method.server_streaming:
                call = anext(agent.stream(method.name, request))
            else:
                call = agent.call(method.name, request, message_class(method.output_type), timeout=SLOW)
            with pytest.raises(CallFailed) as refused:
                await call
            codes.add(refused.value.code)
    return codes


async def test_a_409_is_a_result_and_only_the_agents_own_token_runs_anything(tmp_path):
    async with serving(Cloud().answer) as url:
        env = {"PATH": os.environ["PATH"], "PULUMI_BACKEND_URL": url, "PULUMI_ACCESS_TOKEN": "pul-made-up"}
        arguments, home = ["-m", "upwell.operators.stack.agent"], tmp_path / "agent"
        async with agent_process(arguments, home, env | {"HOME": str(home)}, stdin="its-own\n") as port:
            address = f"127.0.0.1:{port}"
            for token in ("", "another-workspaces"):
                assert await refusals(address, token) == {grpc.StatusCode.UNAUTHENTICATED}
            assert list(home.iterdir()) == []

            async with connect(with_token(address, "its-own")) as agent:
                project = pb.FetchRequest(project=pb.ProjectInfo(name="app", runtime="python"))
                await agent.call("Fetch", project, pb.FetchResult, timeout=SLOW)
                stream = [each async for each in agent.stream("Up", pb.OperationRequest(id="1", stack=STACK))]
                error = stream[-1].result.error
                assert (error.code, error.reason, error.message, error.exit_code) == (409, "StackLocked", LOCKED, 255)
                assert [each async for each in agent.stream("Attach", pb.OperationId(id="1"))] == stream[-1:]
                with pytest.raises(CallFailed) as unknown:
                    await anext(agent.stream("Attach", pb.OperationId(id="2")))
                assert unknown.value.code is grpc.StatusCode.NOT_FOUND


async def test_each_missing_grant_is_named_and_none_costs_the_agent(cluster, rig):
    workspace_account, own_account = await cluster.account([]), await cluster.account(rules_without_use())
    await rig.start(kubeconfig=own_account.kubeconfig, agent_kubeconfig=workspace_account.kubeconfig)
    await rig.program()
    stack = await rig.until(await rig.stack(), root_cause="Unauthenticated")
    assert stack.status.failure.step == "connect"
    assert workspace_account.user in words(stack, "Reconciling")[2]
    assert "system:auth-delegator" in words(stack, "Reconciling")[2]
    agent = await rig.agent()

    await workspace_account.grant(AUTH_DELEGATOR)
    message = words(await rig.until(stack, root_cause="PermissionDenied"), "Reconciling")[2]
    assert message.startswith(
        f"{own_account.user} may not use this workspace; grant it the verb `use` on workspaces/rpc"
    )

    await own_account.grant(rbac_rules(operator))
    await rig.until(stack, ready=True)
    assert await rig.agent() == agent

    account, address = own_account.user.rpartition(":")[2], (await rig.workspace()).status.address
    minted = await cluster.kubectl("create", "token", account, f"--audience=other.{cluster.namespace}")
    assert await refusals(address, minted.stdout.strip()) == {grpc.StatusCode.UNAUTHENTICATED}


async def test_a_pods_certificate_is_never_someone_elses_and_a_damaged_one_says_what_to_do(cluster, rig):
    account, theirs = await cluster.account(rbac_rules(operator)), await rig.secret("app-workspace-tls", mine="yes")
    await rig.start(kubeconfig=account.kubeconfig, workspace_runtime="pod")
    await rig.program()
    stack = await rig.until(await rig.stack(workspaceTemplate=in_a_pod("agent:1")), root_cause="AlreadyExists")
    assert await cluster.get(theirs) == theirs
    await cluster.delete(theirs)
    first = await pod_with(cluster, "agent:1")

    ours = await cluster.patch(await cluster.client.get("v1/Secret", "app-workspace-tls"), {"data": {"tls.crt": ""}})
    stack = await rig.until(stack, root_cause="ConnectionFailed")
    assert "Secret/app-workspace-tls holds no valid certificate; delete it" in stack.status.message
    await cluster.delete(ours)
    await pod_with(cluster, "agent:1", after=first)


async def test_a_bad_image_rises_from_the_pod_and_a_run_in_the_next_pod_outlives_the_operator(cluster, rig):
    workspace_account, own_account = await cluster.account(AUTH_DELEGATOR), await cluster.account(rbac_rules(operator))
    running = await rig.start(kubeconfig=own_account.kubeconfig, workspace_runtime="pod")
    await rig.program(rig.waits("app") + EXPORTS_THE_PRICE)
    spec = {"env": {"PRICE": literal("$(HOME)")}}
    stack = await rig.stack(workspaceTemplate=in_a_pod("agent:typo"), **spec)
    pod = await pod_with(cluster, "agent:typo")
    waiting = {"reason": "ImagePullBackOff", "message": 'Back-off pulling image "agent:typo"'}
    container = {"name": "pulumi", "image": "agent:typo", "imageID": "", "ready": False, "restartCount": 0}
    await cluster.patch(pod, {"status": {"containerStatuses": [container | {"state": {"waiting": waiting}}]}}, "status")
    failure = (await rig.until(stack, root_cause="ImagePullBackOff")).status.failure
    assert [node.object.kind for node in failure.walk() if node.object] == ["Workspace", "StatefulSet", "Pod"]
    assert (failure.reason, failure.step, failure.terminal) == ("WorkspaceFailed", "start", False)

    service = {"metadata": {"annotations": {"mesh": "off"}, "labels": {"team": "a"}}}
    stack = await rig.stack(workspaceTemplate=in_a_pod("agent:1", serviceTemplate=service), **spec)
    pod = await pod_with(cluster, "agent:1")
    await rig.until(stack, lambda now: now.status.failure is None)
    service = (await cluster.client.get("v1/Service", "app-workspace"))["metadata"]
    assert (service["annotations"]["mesh"], service["labels"]["team"]) == ("off", "a")

    (rig.folder / "env").write_text("# From an init container.\nexport CURRENCY='an euro'\n")
    async with running_pod(rig, pod, workspace_account) as address:
        await rig.until_held("app")
        stranger = Authority.create("stranger").pair.certificate.decode()
        for authority, said in [(None, "cannot be reached"), (stranger, "does not show its certificate")]:
            async with connect(replace(with_token(address, "any"), authority=authority)) as agent:
                with pytest.raises(CallFailed, match=said):
                    await agent.call("PulumiVersion", pb.Empty(), pb.VersionResult, timeout=SLOW)
        await running.stop()
        running = await rig.start(kubeconfig=own_account.kubeconfig, workspace_runtime="pod")
        rig.release("app")
        assert (await rig.until(stack, ready=True)).status.outputs == {"price": "$(HOME)", "currency": "[secret]"}
        assert len(await rig.updates()) == 1
        await running.stop()
