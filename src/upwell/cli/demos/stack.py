"""Someone else holds the lock of a Pulumi stack."""

import json
from pathlib import Path

from upwell.cli.stage import Stage
from upwell.operators.stack import Stack, operator
from upwell.operators.stack.kinds.common import REQUEST_ANNOTATION

API_VERSION = "stack.upwell.dev/v1alpha1"
_SOURCE = """\
import pulumi

pulumi.export("availableReplicas", pulumi.Config().require_int("replicas"))
"""
_LOCK = {"pid": 4242, "username": "robin", "hostname": "laptop", "timestamp": "2026-01-01T09:30:00Z"}
_LOCKED = "Another update is currently in progress"
FIRST_RUN_SECONDS = 900  # It may have to download Pulumi.
PROGRAM_SPEC = {"files": {"__main__.py": _SOURCE}}


def stack_spec(state: Path) -> dict[str, object]:
    """Return the spec of a Stack that runs the Program `nginx`, and keeps its state in a folder."""
    return {
        "stack": "dev",
        "backend": state.as_uri(),
        "programRef": {"name": "nginx"},
        "config": {"replicas": 1},
        "envRefs": {"PULUMI_CONFIG_PASSPHRASE": {"type": "Literal", "literal": {"value": "only-a-demo"}}},
        "retryMaxBackoffDurationSeconds": 3,
    }


def write_lock(state: Path) -> Path:
    """Lock that stack, as someone else's `pulumi up` does."""
    lock = state / ".pulumi" / "locks" / "organization" / "nginx" / "dev" / "robin.json"
    lock.parent.mkdir(parents=True, exist_ok=True)
    lock.write_text(json.dumps(_LOCK))
    return lock


def _failed_twice(stack: Stack) -> bool:
    return stack.status.last_update is not None and stack.status.last_update.failures >= 2


async def play(stage: Stage) -> None:
    await stage.serve(operator)
    state = stage.folder / "state"
    state.mkdir()

    stage.act("A Stack deploys a Program with the real Pulumi CLI, and keeps its state in a folder.")
    await stage.apply(
        {"apiVersion": API_VERSION, "kind": "Program", "metadata": {"name": "nginx"}, "spec": PROGRAM_SPEC}
    )
    stack = await stage.apply(Stack.from_dict({"metadata": {"name": "nginx-stack"}, "spec": stack_spec(state)}))
    await stage.until(stack, ready=True, timeout=FIRST_RUN_SECONDS)
    await stage.kubectl("get", "stacks", shows=["succeeded", "True"])
    await stage.kubectl("get", "stack/nginx-stack", "-o=jsonpath={.status.outputs}", shows=['"availableReplicas":1'])

    stage.act("A lock appears in the state, as `pulumi up` on Robin's laptop would leave it. The Stack runs again.")
    lock = write_lock(state)
    await stage.kubectl("annotate", "stack/nginx-stack", f"{REQUEST_ANNOTATION}=again")
    await stage.until(stack, _failed_twice, root_cause="StackLocked", timeout=120)
    await stage.kubectl("get", "stacks", shows=["failed", "RetryingAfterFailure", _LOCKED])
    columns = "FAILURES:.status.lastUpdate.failures,HOLDER:.status.failure.causes[0].causes[0].message"
    await stage.kubectl("get", "stacks", f"-o=custom-columns={columns}", shows=["robin@laptop (pid 4242)"])
    await stage.upwell("why", "stack/nginx-stack", exits=1, shows=["StackLocked", "robin@laptop (pid 4242)"])

    stage.act("The operator has left the lock alone. Robin's run ends, and the Stack recovers by itself.")
    if not lock.exists():
        raise AssertionError("the lock was removed")
    lock.unlink()
    await stage.until(stack, lambda now: now.status.failure is None, ready=True, timeout=120)
    await stage.kubectl("get", "stacks", shows=["succeeded", "True"])
    await stage.kubectl("get", "updates", shows=["nginx-stack-"])
    await stage.upwell("why", "stack/nginx-stack", shows=["ready"])
