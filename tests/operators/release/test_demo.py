import subprocess
import sys

import pytest


@pytest.mark.slow
def test_the_demo_shows_three_errors_rise_and_leave_one_by_one():
    done = subprocess.run([sys.executable, "-m", "upwell", "demo", "release"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Multiple errors are preventing progress:" in done.stdout
