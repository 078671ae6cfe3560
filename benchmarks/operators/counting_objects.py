"""The workload's operator, which prints how many objects it has cached when it stops."""

import gc
from collections.abc import AsyncIterator

from with_upwell import operator

from upwell import Host
from upwell.runtime.cache.store import Store


@operator.service
async def counting(host: Host) -> AsyncIterator[None]:
    yield
    print("objects", sum(len(each.entries) for each in gc.get_objects() if isinstance(each, Store)), flush=True)
