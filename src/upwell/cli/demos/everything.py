"""A quota and a lock, below two operators, both rise to a third."""

from pathlib import Path

from upwell import Metadata
from upwell.cli.demos.extension import write_content
from upwell.cli.demos.release import manifest, write_payload
from upwell.cli.demos.shop import allow_no_pods, raise_the_quota
from upwell.cli.demos.stack import FIRST_RUN_SECONDS, PROGRAM_SPEC, stack_spec, write_lock
from upwell.cli.stage import Stage
from upwell.operators import extension, release, stack
from upwell.operators.release import ClusterVersion
from upwell.operators.release.kinds import ClusterVersionSpec, Update

_EXTENSIONS, _STACKS = "extension.upwell.dev/v1alpha1", "stack.upwell.dev/v1alpha1"
_TARGET = "clusterversion/version"
_QUOTA, _LOCKED = "FailedCreate", "StackLocked"


def _payload(state: Path) -> dict[str, object]:
    catalog = {"source": {"type": "Directory", "directory": {"path": "catalog"}}}
    greeter = {"namespace": "default", "source": {"catalog": {"packageName": "greeter", "version": "1.0.0"}}}
    return {
        "50_greeter_1_catalog": manifest(_EXTENSIONS, "ClusterCatalog", "demo", spec=catalog),
        "50_greeter_2_extension": manifest(_EXTENSIONS, "ClusterExtension", "greeter", spec=greeter),
        "50_nginx_1_program": manifest(_STACKS, "Program", "nginx", "default", spec=PROGRAM_SPEC),
        "50_nginx_2_stack": manifest(_STACKS, "Stack", "nginx", "default", spec=stack_spec(state)),
    }


async def _until_root_causes(stage: Stage, cluster: ClusterVersion, *reasons: str) -> None:
    def has_just_these(now: ClusterVersion) -> bool:
        leaves = now.status.failure.root_causes if now.status.failure else ()
        return tuple(leaf.reason for leaf in leaves) == reasons

    await stage.until(cluster, has_just_these, timeout=FIRST_RUN_SECONDS)


async def play(stage: Stage) -> None:
    state = stage.folder / "state"
    state.mkdir()
    write_content(stage.folder)
    write_payload(stage.folder, "1.0.0", _payload(state))
    options = [release.ReleaseOptions(release_dir=stage.folder), extension.ExtensionOptions(content_root=stage.folder)]
    await stage.serve(release.operator, extension.operator, stack.operator, options=options)

    stage.act("A release holds a ClusterExtension and a Stack. The namespace allows no pods, and the stack is locked.")
    await allow_no_pods(stage)
    lock = write_lock(state)
    spec = ClusterVersionSpec(desired_update=Update(image="1.0.0"))
    cluster = await stage.apply(ClusterVersion(metadata=Metadata(name="version"), spec=spec))

    stage.act("No operator knows another, yet both root causes reach the ClusterVersion, with their paths.")
    await _until_root_causes(stage, cluster, _QUOTA, _LOCKED)
    causes = ["exceeded quota: team", "robin@laptop"]
    paths = ["ClusterExtension/greeter", "ClusterExtensionRevision/greeter-1", "Deployment/greeter", "Stack/nginx"]
    await stage.upwell("wait", _TARGET, "--grace", "0", exits=1, shows=[*causes, *paths])

    stage.act("The quota is raised. That cause leaves, and the other stays.")
    await raise_the_quota(stage)
    await _until_root_causes(stage, cluster, _LOCKED)
    await stage.upwell("why", _TARGET, exits=1, shows=["robin@laptop"])

    stage.act("The lock is released, and the release completes.")
    lock.unlink()
    await stage.upwell("wait", _TARGET, "--grace", "never", shows=["is ready"])
