"""A real registry on loopback: crane's, which needs no root."""

import os

from upwell.local import Process, wait_until_listening
from upwell.operators.extension.catalog.parse import FOLDER_LABEL
from upwell.testing.commands import run_command

from tests.operators.extension.content import tar


class Registry:
    """It keeps its images in memory, so they go when it stops."""

    def __init__(self, crane, port, folder):
        self.host = f"127.0.0.1:{port}"
        self._crane, self._port, self._folder = crane, port, folder
        self._process = None

    async def start(self):
        command = [self._crane, "registry", "serve", "--address", self.host]
        self._process = Process.start(command, log=self._folder / "registry.log")
        await wait_until_listening(self._process, self._port)

    async def stop(self):
        await self._process.stop(grace=0)

    async def crane(self, *args):
        env = {"DOCKER_CONFIG": str(self._folder), "PATH": os.defpath}
        done = await run_command([self._crane, *args], env=env, stdin="", timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    async def push(self, name, *layers, oci=False):
        """Push an image of these layers, and return its reference by digest."""
        arguments = ["--oci-empty-base"] if oci else []
        for number, layer in enumerate(layers):
            (self._folder / f"{number}.tar").write_bytes(layer)
            arguments += ["-f", self._folder / f"{number}.tar"]
        return await self.crane("append", *arguments, "-t", f"{self.host}/{name}")

    async def push_catalog(self, name, files, *more_layers, oci=False):
        # Under another tag first, so that `name` never stands for an image without the label.
        draft = await self.push(f"{name}-draft", tar(files, "configs/"), *more_layers, oci=oci)
        return await self.crane("mutate", draft, "--label", f"{FOLDER_LABEL}=/configs", "-t", f"{self.host}/{name}")
