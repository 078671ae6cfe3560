import json

import pytest
import yaml

from upwell.cli.arguments.cluster_file import read_cluster
from upwell.errors import SetupError
from upwell.operators.cluster.versions import wanted_release

FILE = """\
apiVersion: cluster.upwell.dev/v1alpha1
kind: Cluster
metadata:
  name: demo
spec:
  kubernetesVersion: "1.30.2"
  workerNodeGroupConfigurations:
    - name: pool
      count: 2
"""


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "c.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_cluster(str(tmp_path / "c.yaml"))

    return read


@pytest.mark.parametrize(
    "content",
    [
        FILE.replace("\n", "\r\n"),
        FILE.encode("utf-8-sig"),
        FILE.replace("\n", "\r\n").encode("utf-16"),
        f"---\n# ours\n{FILE}---\n",
        FILE.replace('"1.30.2"', "1.30.2"),
        FILE.replace('"1.30.2"', "v1.30.2"),
        FILE + "  controlPlaneConfiguration:\n",
        FILE.replace("name: demo", "name: demo\n  uid: x\n  resourceVersion: '7'\n  managedFields: []")
        + "status: {a: b}",
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [yaml.safe_load(FILE)]}),
    ],
    ids=["crlf", "bom", "utf-16", "markers", "unquoted", "v", "empty-field", "from-kubectl", "json-list"],
)
def test_a_file_means_the_same_however_it_was_saved(read, content):
    cluster, plain = read(content), read(FILE)
    assert wanted_release(cluster.spec) == "1.30.2"
    cluster.spec.kubernetes_version = plain.spec.kubernetes_version
    assert cluster == plain


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"1.30.2"', "1.30", "spec.kubernetesVersion is read as the number 1.3, as YAML takes 1.30 for 1.3; put it in"),
        ("count: 2", "kubernetesVersion: 1.30", "spec.workerNodeGroupConfigurations[0].kubernetesVersion is read as"),
        ("count: 2", "labels: {gpu: yes}", "labels.gpu must be text, and is read as true; put it in quotes"),
        ("kubernetesVersion", "kubernetesVerison", "no field spec.kubernetesVerison; did you mean kubernetesVersion?"),
        ("count", "replicas", "no field spec.workerNodeGroupConfigurations[0].replicas; the fields there are name, "),
        ("spec:", "Spec:", "no field Spec; did you mean spec?"),
        ("name: demo", "name: demo\n  namspace: x", "no field metadata.namspace; did you mean namespace?"),
        ("count: 2", "count: two", "spec.workerNodeGroupConfigurations[0].count: expected `int`, got `str`"),
        ("count: 2", "count: -1", "spec.workerNodeGroupConfigurations[0].count: expected `int` >= 0"),
        ('  kubernetesVersion: "1.30.2"\n', "", "spec: object missing required field `kubernetesVersion`"),
        ("spec:", "spec:\n  provider: aws", "spec.provider cannot be 'aws'; choose capi or local"),
        ("cluster.upwell.dev/v1alpha1", "cluster.x-k8s.io/v1beta2", "write `apiVersion: cluster.upwell.dev/v1alpha1`"),
        ("  name: demo\n", "", "metadata.name is missing"),
        ("count: 2", f"count: 2\n---\n{FILE}", "it holds 2 objects"),
        (FILE, "", "it holds no Cluster"),
        (FILE, "- 1", "it holds no Cluster"),
    ],
)
def test_a_mistake_is_named_with_its_place(read, old, new, message):
    with pytest.raises(SetupError, match=r"c\.yaml: ") as caught:
        read(FILE.replace(old, new))
    assert message in str(caught.value)


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    with pytest.raises(SetupError, match=r"cannot read .*none\.yaml: No such file"):
        read_cluster(str(tmp_path / "none.yaml"))
