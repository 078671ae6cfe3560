"""A real registry on loopback: crane's, which needs no root."""

import os

import aiohttp
from aiohttp import web

from tests.content.files import tar
from upwell.local import Process, wait_until_listening
from upwell.operators.extension.catalog.parse import FOLDER_LABEL
from upwell.testing.commands import run_command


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


class Front:
    """Stands before the registry and adds what crane's lacks: a login, a strict Accept, and damage in transit."""

    TOKEN = "a-token-for-pulls"

    def __init__(self, registry):
        self.host = None
        self.challenge = None
        self.login = None
        self.corrupts = False
        self.answers_with = None  # The tag to serve, whichever manifest is asked for.
        self.paths = []
        self.app = web.Application()
        self.app.add_routes(
            [web.get("/token", self._token), web.post("/token", self._refresh), web.get("/v2/{rest:.*}", self._relay)]
        )
        self._registry = registry

    async def _token(self, request):
        if request.headers.get("Authorization") != self.login or not request.query["scope"].endswith(":pull"):
            return web.json_response({"errors": [{"message": "wrong login"}]}, status=401)
        return web.json_response({"token": self.TOKEN})

    async def _refresh(self, request):
        form = await request.post()
        if (form["grant_type"], form["refresh_token"], form["service"]) != ("refresh_token", self.login, "front"):
            return web.json_response({"error": "invalid_grant"}, status=401)
        return web.json_response({"access_token": self.TOKEN})

    async def _relay(self, request):
        self.paths.append(request.path)
        expected = {"Basic": self.login, "Bearer": f"Bearer {self.TOKEN}"}.get(self.challenge)
        if expected and request.headers.get("Authorization") != expected:
            challenge = f'{self.challenge} realm="http://{self.host}/token",service="front"'
            return web.Response(status=401, headers={"WWW-Authenticate": challenge})
        path = f"{request.path.rpartition('/')[0]}/{self.answers_with}" if self.answers_with else request.path
        async with aiohttp.request("GET", f"http://{self._registry.host}{path}") as answer:
            body = await answer.read()
        if "/manifests/" in request.path and answer.ok and answer.content_type not in request.headers["Accept"]:
            return web.Response(status=404)
        if self.corrupts and body.startswith(b"\x1f\x8b"):
            body = body[:-1] + bytes([body[-1] ^ 1])
        return web.Response(body=body, status=answer.status, content_type=answer.content_type)
