"""An upgrade from Kubernetes 1.33 to 1.34 fails for a real reason, and the CLI says so."""

import contextlib
import os
from pathlib import Path

import click
import yaml

from upwell.cli.stage import Stage
from upwell.operators.cluster import operator
from upwell.operators.cluster.local.state import state_root

# 1.33 lets this feature be turned off. In 1.34 it is stable, and locked.
_OLD_FLAGS = {"feature-gates": "StructuredAuthenticationConfiguration=false"}
_INSIDE = ("--kubeconfig", "demo.kubeconfig")


def _write_file(version: str, flags: dict[str, str]) -> None:
    spec: dict[str, object] = {"kubernetesVersion": version}
    if flags:
        spec["controlPlaneConfiguration"] = {"apiServerExtraArgs": flags}
    manifest = {"apiVersion": "cluster.upwell.dev/v1alpha1", "kind": "Cluster", "metadata": {"name": "demo"}}
    text = yaml.safe_dump(manifest | {"spec": spec}, sort_keys=False)
    Path("cluster.yaml").write_text(text)
    click.echo(f"\n# cluster.yaml\n{text.rstrip()}")


def _check_nothing_is_left() -> None:
    if left := list(state_root().glob("*")):
        raise AssertionError(f"{left[0]} was left behind")


async def play(stage: Stage) -> None:
    os.environ.update(stage.plane.tether)
    stage.stack.enter_context(contextlib.chdir(stage.folder))
    await stage.serve(operator)

    stage.act("A second, real control plane is created at 1.33, with a feature turned off. It is given an object.")
    _write_file("1.33", _OLD_FLAGS)
    await stage.upwell("cluster", "create", "-f", "cluster.yaml", "--write-kubeconfig", _INSIDE[1], shows=["1.33.4"])
    note = ("configmap", "note", "-o", "jsonpath={.data.text} {.metadata.uid}")
    stored = await stage.kubectl(*_INSIDE, "create", *note, "--from-literal=text=precious", shows=["precious"])

    stage.act("1.34 no longer lets that feature be turned off. The upgrade fails, though the cluster looks healthy.")
    failure = ["ControlPlaneConfigInvalid", "locked to true"]
    await stage.upwell("cluster", "upgrade", "demo", "--kubernetes-version", "1.34", exits=1, shows=failure)
    await stage.kubectl("get", "ucl", shows=["1.33.4 False"])
    await stage.kubectl(*_INSIDE, "version", shows=["Server Version: v1.33.4"])

    stage.act("The flag is removed. The upgrade succeeds, the failure leaves, and the object is still there.")
    _write_file("1.34", {})
    await stage.upwell("cluster", "upgrade", "-f", "cluster.yaml", shows=["runs Kubernetes 1.34.3"])
    await stage.kubectl("get", "ucl", shows=["1.34.3 True"])
    await stage.kubectl(*_INSIDE, "version", shows=["Server Version: v1.34.3"])
    await stage.kubectl(*_INSIDE, "get", *note, shows=[stored])

    stage.act("The cluster is deleted, with its processes and its data.")
    await stage.upwell("cluster", "delete", "demo", shows=["is gone"])
    _check_nothing_is_left()
