import subprocess
import sys
from pathlib import Path

import pytest

from upwell import Metadata
from upwell.operators.extension import ClusterExtension

EXAMPLES = Path(__file__).parents[3] / "examples" / "extension"


@pytest.mark.slow
def test_the_demo_shows_retrying_rise_to_the_extension_and_clear():
    done = subprocess.run([sys.executable, "-m", "upwell", "demo", "extension"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "NamespaceNotFound" in done.stdout


async def test_the_examples_work_with_the_command_line_of_the_docs(rig):
    cluster = rig.cluster
    process = await cluster.spawn("extension", "--content-root", EXAMPLES / "content")
    try:
        applied = await cluster.kubectl("apply", "-f", EXAMPLES)
        assert applied.returncode == 0, applied.stderr
        extension = ClusterExtension(metadata=Metadata(name="greeter"), spec=None)
        await rig.until_risen(extension, "greeter-1", "True/Retrying", "PhaseValidationError")
        await rig.create_namespace("greeter")
        await rig.until_installed(extension, "1.0.0")
        await rig.want(extension, version="1.1.0")
        await rig.until_installed(extension, "1.1.0")
        assert await cluster.client.list("v1/Secret", namespace="upwell-system")
    finally:
        assert await process.stop() == 0
