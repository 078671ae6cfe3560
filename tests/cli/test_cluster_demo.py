import os
import subprocess
import sys

import psutil
import pytest


@pytest.mark.soak  # It takes minutes, and the operator's own tests make the same upgrades.
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("flags", "failure", "success"),
    [
        ([], "locked to true", "Server Version: v1.34.3"),
        pytest.param(["--real-node"], "DrainBlocked", "runs Kubernetes 1.34.3", marks=pytest.mark.real_node),
    ],
    ids=["simulated", "real"],
)
def test_the_demo_shows_a_failed_upgrade_and_a_mended_one_and_leaves_nothing(tmp_path, flags, failure, success):
    done = subprocess.run(
        [sys.executable, "-m", "upwell", "demo", "cluster", *flags],
        capture_output=True,
        text=True,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        check=False,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.index(failure) < done.stdout.index(success)
    assert list(tmp_path.iterdir()) == []
    assert not [each for each in psutil.process_iter(["cmdline"]) if f"={tmp_path}/" in str(each.info["cmdline"])]
