import subprocess
import sys

TWO_TESTS = """
import logging

from upwell.runtime.telemetry.logs import hide_secrets_in_all_records
from upwell.runtime.telemetry.secrets import SharedRedactor


def test_first(caplog):
    hide_secrets_in_all_records()
    SharedRedactor().add("orders")
    logging.warning("connected to orders")
    assert caplog.messages == ["connected to [secret]"]


def test_second(caplog):
    logging.warning("2 orders")
    assert caplog.messages == ["2 orders"]
"""


def test_the_secret_of_one_test_is_an_ordinary_word_in_the_next(tmp_path):
    (tmp_path / "test_two.py").write_text(TWO_TESTS)
    run = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert "2 passed" in run.stdout, run.stdout
