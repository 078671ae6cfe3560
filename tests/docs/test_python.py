"""Every Python sample passes mypy --strict, and those that need no cluster are run too."""

import os
import subprocess
import sys

import pytest

from tests.docs.python_samples import execute, for_mypy, module_name, only_declares
from tests.docs.samples import ROOT, Sample, blocks, docstring_examples
from upwell import Resource
from upwell.model import kind_info
from upwell.model.crd import crd_for

SAMPLES = [*blocks("python"), *docstring_examples()]
MISTAKES = {
    Sample("README.md", 1000, "python", "async def test(cluster):\n    await cluster.untill(1)\n"): '"untill"',
    Sample("README.md", 2000, "python", "await ctx.event('A', 'b', warn=True)\n"): '"warn"',
    Sample("README.md", 3000, "python", "raise Stuck()\n"): '"Stuck" is not defined',
    Sample("README.md", 4000, "python", "from upwell import Opperator\n"): '"Opperator"',
}


@pytest.fixture(scope="module")
def complaints(tmp_path_factory):
    """What mypy says of each sample. It runs once, with the cache that `make lint` has filled."""
    folder = tmp_path_factory.mktemp("samples")
    files = {sample: folder / f"{module_name(sample)}.py" for sample in [*SAMPLES, *MISTAKES]}
    for sample, file in files.items():
        file.write_text(for_mypy(sample), encoding="utf-8")
    command = [sys.executable, "-m", "mypy", "--strict", "--explicit-package-bases", *files.values()]
    environment = {**os.environ, "MYPYPATH": os.pathsep.join([str(folder), "src", "examples"])}
    mypy = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert mypy.returncode == 1, mypy.stdout + mypy.stderr  # 2 means that it checked nothing.
    lines = mypy.stdout.splitlines()
    assert [line for line in lines if line.startswith("tests/docs/")] == []
    return {
        sample: [sample.page + line.partition(file.name)[2] for line in lines if f"/{file.name}:" in line]
        for sample, file in files.items()
    }


@pytest.mark.parametrize("sample", SAMPLES, ids=str)
def test_a_sample_uses_only_names_and_arguments_that_exist(sample, complaints):
    assert not complaints[sample], "\n".join(complaints[sample])


@pytest.mark.parametrize("mistake", MISTAKES, ids=MISTAKES.values())
def test_a_mistake_in_a_sample_would_be_found_on_its_line(mistake, complaints):
    (complaint,) = (line for line in complaints[mistake] if ": error: " in line)
    assert complaint.startswith(f"README.md:{mistake.line + mistake.text.count(chr(10)) - 1}:")
    assert MISTAKES[mistake] in complaint


@pytest.mark.parametrize("sample", list(filter(only_declares, SAMPLES)), ids=str)
def test_a_sample_runs_and_its_kinds_have_crds(sample, monkeypatch, tmp_path):
    if "healthCheckExprs" in sample.text:
        pytest.importorskip("cel_expr_python")
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    for value in execute(sample).values():
        if isinstance(value, type) and issubclass(value, Resource) and value.__kind__ and not kind_info(value).external:
            assert crd_for(value)["spec"]["names"]["kind"] == kind_info(value).kind
