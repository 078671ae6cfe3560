"""`/healthz`, `/readyz` and `/metrics`."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from upwell.errors import SetupError
from upwell.runtime.cache.feed import Feed
from upwell.runtime.declare.addresses import host_and_port


@asynccontextmanager
async def listening(
    address: str, feeds: Callable[[], Iterable[Feed]], started: Callable[[], bool]
) -> AsyncIterator[None]:
    """Serve the three endpoints at HOST:PORT. They run on the handlers' loop, so a blocked one fails its probes too."""

    def down(*, ignoring: tuple[int, ...]) -> list[str]:
        broken = ((feed, feed.error) for feed in feeds() if feed.error and feed.error.code not in ignoring)
        return [f"the watch of {feed.resource.kind} is down: {error.reason}" for feed, error in broken]

    async def healthz(_: web.Request) -> web.Response:
        return _verdict(down(ignoring=(403, 404)))  # A restart brings neither a permission nor a CRD.

    async def readyz(_: web.Request) -> web.Response:
        return _verdict(down(ignoring=(404,)) if started() else ["the caches are still loading"])

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    host, port = host_and_port(address)
    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise SetupError(f"cannot listen on {address}: {error.strerror}; choose another address") from None
        yield
    finally:
        await runner.cleanup()


def _verdict(problems: list[str]) -> web.Response:
    return web.Response(status=503 if problems else 200, text="\n".join(problems or ["ok"]) + "\n")
