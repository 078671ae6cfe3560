"""A loopback stand-in for Pulumi Cloud, whose one stack is always locked."""

from contextlib import asynccontextmanager

from aiohttp import web

STACK = "acme/app/dev"


class Cloud:
    accepts_tokens = True

    async def answer(self, request):
        names = {"orgName": "acme", "projectName": "app", "stackName": "dev"}
        if not self.accepts_tokens:
            return web.json_response({"code": 401, "message": "Unauthorized"}, status=401)
        answers = {
            "/api/user": (200, {"githubLogin": "acme"}),
            "/api/user/stacks": (200, {"stacks": [names]}),
            f"/api/stacks/{STACK}": (200, names),
            f"/api/stacks/{STACK}/export": (200, {"version": 3, "deployment": {}}),
            f"/api/stacks/{STACK}/update": (
                409,
                {"code": 409, "message": "Conflict: Another update is currently in progress."},
            ),
        }
        status, body = answers.get(request.path, (404, {"code": 404, "message": "Not Found"}))
        return web.json_response(body, status=status)


@asynccontextmanager
async def serving(handler):
    """Yield the URL of a loopback server that gives every request to `handler`."""
    runner = web.ServerRunner(web.Server(handler))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
