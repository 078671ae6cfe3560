"""Remembering what the API server answered, so that many askers cost one request."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from upwell.kube.errors import ApiError

_T = TypeVar("_T")
_PENDING: Any = object()


@dataclass(slots=True)
class _Entry:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    answer: object = _PENDING


class Answers:
    """Answers by question. An `ApiError` is an answer too, and is returned."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry] = {}

    async def get(
        self,
        question: Hashable,
        ask: Callable[[], Awaitable[_T | ApiError]],
        keep: Callable[[_T | ApiError], float] = lambda _: math.inf,
    ) -> _T | ApiError:
        """Return the answer, asking only if there is none. `keep` gives the seconds that it lasts."""
        entry = self._entries.setdefault(question, _Entry())
        # A lock and no shared task: if the one who asks is cancelled, the next in line asks, and nothing is left over.
        async with entry.lock:
            if entry.answer is _PENDING:
                try:
                    answer = await ask()
                except ApiError as error:
                    answer = error.with_traceback(None)
                entry.answer = answer
                if (seconds := keep(answer)) == 0:
                    del self._entries[question]
                elif seconds < math.inf:
                    asyncio.get_running_loop().call_later(seconds, self._entries.pop, question)
        return cast("_T | ApiError", entry.answer)
