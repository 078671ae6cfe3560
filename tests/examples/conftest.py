"""A real PostgreSQL server on loopback, for root and for anyone else."""

import asyncio
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from upwell.local import program, reserve_port
from upwell.testing import Cluster


class Postgres:
    def __init__(self, programs, folder, port):
        self.login = {"host": "127.0.0.1", "port": str(port), "user": "postgres", "password": secrets.token_hex()}
        self.log = folder / "log"
        self._programs = programs
        self._process = None
        self._how = {"cwd": folder, "env": {}}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")  # PostgreSQL refuses to run as root.
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            self._how |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        options = ["--username=postgres", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync"]
        (folder / "password").write_text(self.login["password"])
        shutil.chown(folder / "password", folder.stat().st_uid)
        subprocess.run([self._programs / "initdb", *options, "--pwfile=password", "data"], check=True, **self._how)

    async def start(self):
        """Start the server unless it runs, and wait until it answers."""
        if self._process is None:
            self._process = self._spawn()
        await Cluster.eventually(self._answers)

    def stop(self):
        if self._process is not None:
            self._process.send_signal(signal.SIGINT)
            self._process.wait()
            self._process = None

    async def query(self, statement, *values, **login):
        """Return the rows of one statement, run as the administrator unless `login` says otherwise."""
        async with await psycopg.AsyncConnection.connect(**self.login | login, autocommit=True) as connection:
            cursor = await connection.execute(statement, values or None)
            return await cursor.fetchall() if cursor.description else []

    def _spawn(self):
        settings = ["--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--fsync=off", "--log_statement=ddl"]
        command = [self._programs / "postgres", "-D", "data", "-p", self.login["port"], *settings]
        with self.log.open("ab") as log:
            return subprocess.Popen(command, stderr=log, **self._how)

    async def _answers(self):
        if self._process.poll() is not None:
            pytest.fail(f"PostgreSQL exited:\n{self.log.read_text()}")
        try:
            return await self.query("SELECT 1")
        except psycopg.OperationalError:
            return False


@pytest.fixture(scope="module")
def postgres_server():
    # Not tmp_path, whose parents only the current user may enter.
    with tempfile.TemporaryDirectory(prefix="upwell-postgres-") as folder, reserve_port() as port:
        with pytest.MonkeyPatch.context() as patch:
            if os.geteuid() == 0:
                # `nobody` may not enter root's cache, and the programs do not work from a copy.
                patch.setenv("UPWELL_CACHE_DIR", f"{folder}/cache")
            programs = asyncio.run(program("postgres", "17", packages=["postgresql"])).resolve().parent
        server = Postgres(programs, Path(folder), port)
        yield server
        server.stop()


@pytest.fixture
async def postgres(postgres_server):
    await postgres_server.start()
    return postgres_server
