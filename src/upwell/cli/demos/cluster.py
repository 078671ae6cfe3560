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
_LEDGER = """\
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: ledger}
spec:
  selector: {matchLabels: {app: ledger}}
  template:
    metadata: {labels: {app: ledger}}
    spec:
      containers:
        - name: ledger
          image: upwell.test/shell
          command: [sh, -c, 'echo "opened on $NODE" >> /data/ledger; trap exit TERM; sleep 1000000 & wait']
          env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: ledger}
spec: {maxUnavailable: 0, selector: {matchLabels: {app: ledger}}}
"""

BRINGS_ITS_NODES = True


def _write_file(version: str, flags: dict[str, str], **more: object) -> None:
    spec: dict[str, object] = {"kubernetesVersion": version, **more}
    if flags:
        spec["controlPlaneConfiguration"] = {"apiServerExtraArgs": flags}
    manifest = {"apiVersion": "cluster.upwell.dev/v1alpha1", "kind": "Cluster", "metadata": {"name": "demo"}}
    text = yaml.safe_dump(manifest | {"spec": spec}, sort_keys=False)
    Path("cluster.yaml").write_text(text)
    click.echo(f"\n# cluster.yaml\n{text.rstrip()}")


async def _set_up(stage: Stage) -> None:
    os.environ.update(stage.plane.tether)
    stage.stack.enter_context(contextlib.chdir(stage.folder))
    await stage.serve(operator)


async def _delete(stage: Stage) -> None:
    stage.act("The cluster is deleted, with its processes and its data.")
    await stage.upwell("cluster", "delete", "demo", shows=["is gone"])
    if left := list(state_root().glob("*")):
        raise AssertionError(f"{left[0]} was left behind")


async def play(stage: Stage) -> None:
    await _set_up(stage)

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
    await _delete(stage)


async def play_on_a_real_node(stage: Stage) -> None:
    await _set_up(stage)

    stage.act("A second cluster is created at 1.33, with two real kubelets and no route out.")
    _write_file("1.33", {}, realNodes=True, workerNodeGroupConfigurations=[{"name": "pool", "count": 2}])
    await stage.upwell("cluster", "create", "-f", "cluster.yaml", "--write-kubeconfig", _INSIDE[1], shows=["1.33.4"])

    stage.act("It runs a ledger on a volume, whose PodDisruptionBudget allows no disruption.")
    Path("ledger.yaml").write_text(_LEDGER)  # noqa: ASYNC240
    await stage.kubectl(*_INSIDE, "apply", "-f", "ledger.yaml")
    await stage.upwell("wait", *_INSIDE, "statefulset/ledger")
    read = (*_INSIDE, "exec", "ledger-0", "--", "cat", "/data/ledger")
    written = await stage.kubectl(*read, shows=["opened on"])

    stage.act("The control plane goes to 1.34. The ledger's node cannot be drained, and that fails the upgrade.")
    upgrade = ("cluster", "upgrade", "demo", "--kubernetes-version", "1.34")
    await stage.upwell(*upgrade, "--grace", "5s", exits=1, shows=["DrainBlocked", "PodDisruptionBudget ledger"])
    await stage.kubectl("get", "ucl", shows=["False DrainBlocked"])
    await stage.kubectl(*_INSIDE, "get", "nodes", shows=["SchedulingDisabled", "v1.33.4"])

    stage.act("The budget is raised. The failure leaves, the ledger moves, and what it wrote is still there.")
    await stage.kubectl(*_INSIDE, "patch", "pdb/ledger", "-p", '{"spec": {"maxUnavailable": 1}}')
    await stage.upwell(*upgrade, shows=["runs Kubernetes 1.34.3"])
    if "v1.33" in await stage.kubectl(*_INSIDE, "get", "nodes", shows=["v1.34.3"]):
        raise AssertionError("a node was not upgraded")
    await stage.upwell("wait", *_INSIDE, "statefulset/ledger")
    await stage.kubectl(*read, shows=[f"{written}opened on"])
    await _delete(stage)
