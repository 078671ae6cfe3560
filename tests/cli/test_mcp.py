"""`upwell mcp`, as an agent's host runs it: with the SDK's own client, over stdio."""

import json
import subprocess
import sys

from mcp import Client, StdioServerParameters

from tests.diagnose.live import deployment
from tests.diagnose.objects import rollout
from upwell.cli.mcp_server import make_server


def in_process():
    return Client(make_server(rules=None, logs=True, kubeconfig="/no/such", context=None))


async def test_an_agent_waits_for_a_rollout_and_learns_why_it_fails(cluster):
    cluster.node.fail_pull("web:typo")
    await cluster.apply(deployment("web", "web:typo"))
    arguments = ["-m", "upwell", "mcp", "--kubeconfig", str(cluster.kubeconfig)]

    async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as agent:
        tools = (await agent.list_tools()).tools
        assert {tool.name: tool.annotations.read_only_hint for tool in tools} == {"why": True, "wait": True}

        failed = await agent.call_tool("wait", {"targets": ["deploy/web"], "grace": 0})
        assert (failed.is_error, failed.structured_content["outcome"]) == (False, "failed")
        assert 'cannot pull image "web:typo"' in (await agent.call_tool("why", {})).content[0].text

        await cluster.apply(deployment("web", "web:1"))
        reached = await agent.call_tool("wait", {"targets": ["deploy/web"], "grace": 600, "timeout": 120})
        assert reached.structured_content["outcome"] == "reached"


async def test_a_dump_is_read_and_what_is_ready_is_only_counted(tmp_path):
    (tmp_path / "dump.json").write_text(json.dumps([*rollout("crashing"), *rollout("ready", name="api")]))
    async with in_process() as agent:
        found = (await agent.call_tool("why", {"files": [str(tmp_path)]})).structured_content
    assert (found["rootCauses"][0]["reason"], found["others"], found["othersLeftOut"]) == ("CrashLoopBackOff", [], 1)


async def test_a_mistake_is_an_error_that_names_its_cause_and_the_server_goes_on():
    async with in_process() as agent:
        for tool, arguments, says in (
            ("why", {"files": ["-"]}, "- is no file or folder"),
            ("why", {"targets": ["deploy/"]}, "write it like deployment/web"),
            ("why", {}, "/no/such"),
            ("wait", {"targets": ["deploy/web"], "timeout": 9999}, "600"),
        ):
            result = await agent.call_tool(tool, arguments)
            assert result.is_error
            assert says in result.content[0].text


def test_without_the_extra_it_says_what_to_install():
    program = "import sys; sys.modules['mcp'] = None; from upwell.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "mcp"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "upwell[mcp]" in done.stderr
