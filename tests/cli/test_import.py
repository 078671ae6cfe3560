"""`upwell import` on files."""

import json
import subprocess
import sys

import pytest
import yaml
from click.testing import CliRunner

from tests.model.test_importing import POOL, SPEC
from upwell import SetupError
from upwell.cli.commands.import_ import command

OTHER = POOL | {"spec": POOL["spec"] | {"names": {"kind": "Lake", "plural": "lakes"}}}
OPERATOR = """
from upwell import Operator

operator = Operator("pools")


@operator.reconcile(Pool)
async def reconcile(pool, ctx): ...
"""


def test_import_and_then_manifests_give_the_crd_back(tmp_path):
    def upwell(*words):
        return subprocess.run([sys.executable, "-m", "upwell", *words], capture_output=True, check=True, cwd=tmp_path)

    (tmp_path / "install.yaml").write_text(yaml.safe_dump_all([OTHER, POOL]), encoding="utf-16", newline="\r\n")
    (tmp_path / "pools.py").write_bytes(upwell("import", "install.yaml", "--kind", "pool").stdout + OPERATOR.encode())
    (version,) = yaml.safe_load(upwell("manifests", "pools.py", "--only", "crds").stdout)["spec"]["versions"]
    assert (
        version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["mode"] == SPEC["properties"]["mode"]
    )


@pytest.mark.parametrize(
    ("words", "content", "problem"),
    [
        (["-"], {"kind": "List", "items": [POOL, OTHER]}, "has several CRDs; give --kind one of Pool, Lake"),
        (["-", "--kind", "Sea"], POOL, "has no kind Sea; give --kind one of Pool"),
        (["-"], ["text"], "standard input has no CustomResourceDefinition"),
        (["missing.yaml"], None, "cannot read missing.yaml"),
    ],
)
def test_a_file_without_one_crd_is_refused(words, content, problem):
    with pytest.raises(SetupError, match=problem):
        CliRunner().invoke(command, words, input=json.dumps(content), catch_exceptions=False)
