import json
import sys

import pytest

from upwell import Failure
from upwell.operators.cluster.local.daemon import Daemon
from upwell.operators.cluster.local.state import StateFolder

# What the first release wrote. Every later one must still read it.
FORMAT_1 = """{
  "format": 1, "port": 6443, "etcdPort": 2379, "etcdPeerPort": 2380,
  "processes": {"etcd": {"pid": 7, "start_time": 1.5, "program": "etcd", "log": "etcd.log", "boot": "b"}},
  "settings": {"version": "1.33.4", "flags": {"v": "2"}},
  "trial": null,
  "refusal": {"settings": {"version": "1.34.3", "flags": {}}, "message": "no", "retryAt": null},
  "controllersVersion": "1.33.4",
  "groups": [{"name": "pool", "nodes": ["demo-pool-1"], "version": "1.33.4", "labels": {}}]
}"""


def test_format_1_is_read_whole(tmp_path):
    (tmp_path / "state.json").write_text(FORMAT_1)
    folder = StateFolder(tmp_path)
    folder.save(folder.load())
    saved, first = json.loads((tmp_path / "state.json").read_text()), json.loads(FORMAT_1)
    first["groups"][0] |= {"taints": [], "images": []}
    assert {key: saved[key] for key in first} == first


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b'{"format": 3, "port": "new"}', "StateFormatUnknown"),
        (b"", "StateDamaged"),
        (b'{"format": 1}', "StateDamaged"),
    ],
)
def test_state_that_cannot_be_trusted_is_refused_by_name(tmp_path, data, reason):
    (tmp_path / "state.json").write_bytes(data)
    with pytest.raises(Failure, match=r"state\.json") as caught:
        StateFolder(tmp_path).load()
    assert caught.value.reason == reason


def test_one_operator_at_a_time_manages_a_folder(tmp_path):
    first, second = StateFolder(tmp_path), StateFolder(tmp_path)
    first.lock()
    with pytest.raises(Failure, match="another operator"):
        second.lock()
    first.unlock()
    second.lock()
    second.unlock()


async def test_only_a_program_that_never_worked_is_a_fault_and_is_started_again_after_a_pause(tmp_path):
    daemon = Daemon(None)
    command = [sys.executable, "-c", "raise SystemExit('error: no disk')"]

    daemon.start(command, log=tmp_path / "log", keep=lambda _: None)
    await daemon.process.wait()
    assert not daemon.should_start()
    assert str(daemon.fault).endswith("exited with code 1: error: no disk")

    daemon.start(command, log=tmp_path / "log", keep=lambda _: None)
    assert daemon.fault is not None
    daemon.has_worked()
    await daemon.process.wait()
    assert (daemon.should_start(), daemon.fault) == (True, None)
