import json
import subprocess
import sys


def test_a_short_flag_takes_its_value_after_an_equals_sign():
    dump = json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": "ops"}})
    command = [sys.executable, "-m", "upwell", "why", "-f=-", "-n=ops", "-o=json", "cm/a"]
    done = subprocess.run(command, input=dump, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["object"]["namespace"] == "ops"
