import os
import subprocess
import sys

import psutil
import pytest


@pytest.mark.soak  # It takes minutes, and test_local.py makes the same upgrades.
@pytest.mark.timeout(900)
def test_the_demo_shows_a_failed_upgrade_and_a_mended_one_and_leaves_nothing(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "upwell", "demo", "cluster"],
        capture_output=True,
        text=True,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        check=False,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.index("locked to true") < done.stdout.index("Server Version: v1.34.3")
    assert list(tmp_path.iterdir()) == []
    assert not [each for each in psutil.process_iter(["cmdline"]) if f"={tmp_path}/" in str(each.info["cmdline"])]
