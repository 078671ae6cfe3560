import asyncio
import sys

import pytest
from msgspec.structs import replace

from upwell.local import Process, is_port_free, reserve_port

SLEEP = [sys.executable, "-c", "import time; print('running', flush=True); time.sleep(300)"]


async def test_a_program_whose_record_could_not_be_kept_never_runs(tmp_path):
    records = []

    def keep(record):
        records.append(record)
        raise OSError("the disk is full")

    with pytest.raises(OSError, match="full"):
        Process.start(SLEEP, log=tmp_path / "log", keep=keep)

    async with asyncio.timeout(60):
        assert await Process(records[0]).wait() == 0
    assert (tmp_path / "log").read_text() == ""


async def test_the_kept_record_is_that_of_the_program_itself(tmp_path):
    records = []
    command = [sys.executable, "-c", "import os; print(os.getpid()); raise SystemExit(7)"]
    process = Process.start(command, log=tmp_path / "log", keep=records.append)

    async with asyncio.timeout(60):
        assert await process.wait() == 7
    assert records == [process.record]
    assert int((tmp_path / "log").read_text()) == process.pid


async def test_a_tethered_program_is_killed_when_its_file_goes(tmp_path):
    tether, log = tmp_path / "tether", tmp_path / "log"
    tether.touch()
    process = Process.start(SLEEP, log=log, tether=tether)
    try:
        async with asyncio.timeout(60):
            while "running" not in log.read_text():  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            assert process.running
            tether.unlink()
            assert await process.wait() == -9
    finally:
        await process.stop(grace=0)


async def test_a_port_is_free_until_something_listens_on_it():
    with reserve_port() as port:
        assert is_port_free(port)
        async with await asyncio.start_server(lambda *_: None, "127.0.0.1", port):
            assert not is_port_free(port)


async def test_a_record_from_before_a_reboot_matches_no_process(tmp_path):
    process = Process.start(SLEEP, log=tmp_path / "log")
    try:
        assert Process(process.record).running
        assert not Process(replace(process.record, boot="an earlier one")).running
    finally:
        await process.stop(grace=0)
