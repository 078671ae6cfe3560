import subprocess
import sys

import pytest


@pytest.mark.timeout(1200)
@pytest.mark.slow
def test_a_quota_and_a_lock_cross_three_operators_and_each_clears_alone():
    done = subprocess.run(
        [sys.executable, "-m", "upwell", "demo", "everything"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr

    both, _, rest = done.stdout.partition("The quota is raised")
    lock_alone, _, mended = rest.partition("The lock is released")
    assert [("exceeded quota" in part, "robin@laptop" in part) for part in (both, lock_alone)] == [
        (True, True),
        (False, True),
    ]
    assert "ClusterVersion/version is ready" in mended
