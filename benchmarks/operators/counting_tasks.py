"""The workload's operator, which also prints its number of tasks every second."""

import asyncio
from collections.abc import AsyncIterator

from with_upwell import operator

from upwell import Host


@operator.service
async def counting(host: Host) -> AsyncIterator[None]:
    async def count() -> None:
        while True:
            print("tasks", len(asyncio.all_tasks()), flush=True)
            await asyncio.sleep(1)

    host.spawn(count())
    yield
