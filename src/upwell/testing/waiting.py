"""Waiting on a condition, and saying what was seen when it never holds."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, fields
from typing import Any, TypeVar, get_args, overload

import yaml

from upwell.healthcheck import health
from upwell.healthcheck.verdict import Verdict
from upwell.kube import ApiError

T = TypeVar("T")

NOT_YET = (AssertionError, LookupError, AttributeError, ApiError)
"""What a check raises when it looks at something that is not there yet."""


@dataclass(frozen=True, kw_only=True)
class Expectation:
    """What an object's own status should say. None asks nothing."""

    ready: bool | None
    verdict: Verdict | None
    reason: str | None
    root_cause: str | None

    def __post_init__(self) -> None:
        if self.verdict is not None and self.verdict not in get_args(Verdict):
            raise ValueError(f"{self.verdict!r} is not a verdict: use one of {', '.join(get_args(Verdict))}")

    def is_met_by(self, obj: dict[str, Any]) -> bool:
        if _is_stale(obj):
            return False
        judged = health(obj)
        conditions = _status(obj).get("conditions") or ()
        reasons = {judged.reason, *(each.get("reason") for each in conditions if each.get("type") == "Ready")}
        root_causes = set()
        if judged.failure:
            reasons.add(judged.failure.reason)
            root_causes = {cause.reason for cause in judged.failure.root_causes}
        return (
            self.ready in (None, judged.verdict == "ready")
            and self.verdict in (None, judged.verdict)
            and self.reason in (None, *reasons)
            and self.root_cause in (None, *root_causes)
        )

    def __str__(self) -> str:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return ", ".join(f"{name}={value!r}" for name, value in values.items() if value is not None)


def describe(obj: dict[str, Any] | None) -> str:
    """Return an object's verdict and status, failure tree included, for the message of a failed test."""
    if obj is None:
        return "It does not exist."
    judged, metadata = health(obj), obj["metadata"]
    lines = [": ".join(filter(None, [f"It is {judged.verdict}", judged.reason, judged.message]))]
    if _is_stale(obj):
        lines.append(f"Its status is not of generation {metadata['generation']}. Is its operator running?")
    shown = {key: metadata[key] for key in ("deletionTimestamp", "finalizers") if key in metadata}
    lines.append(yaml.safe_dump(shown | {"status": obj.get("status")}, sort_keys=False, allow_unicode=True, width=120))
    return "\n".join(lines)


@overload
async def eventually(check: Callable[[], Awaitable[T]], *, timeout: float = 60) -> T: ...
@overload
async def eventually(check: Callable[[], T], *, timeout: float = 60) -> T: ...
async def eventually(check: Callable[[], Any], *, timeout: float = 60) -> Any:
    """Call `check`, async or not, until it returns something true, and return that.

    A failed assertion, a missing key or attribute and an `ApiError` count as "not yet".

    Args:
        check: Takes no arguments.
        timeout: Seconds to wait.

    Raises:
        AssertionError: The time ran out. The message has what `check` last returned or raised.
    """
    __tracebackhide__ = True
    last, cause, delay = "it never returned", None, 0.02
    try:
        async with asyncio.timeout(timeout) as deadline:
            while True:
                try:
                    result = check()
                    if result := (await result if inspect.isawaitable(result) else result):
                        return result
                    last, cause = f"it last returned {result!r}", None
                except NOT_YET as error:
                    last, cause = f"it last raised {error!r}", error
                await asyncio.sleep(delay)
                delay = min(delay * 1.3, 0.25)
    except TimeoutError:
        if not deadline.expired():
            raise
    raise AssertionError(f"{getattr(check, '__name__', check)} was not true within {timeout} s: {last}") from cause


def _status(obj: dict[str, Any]) -> dict[str, Any]:
    status = obj.get("status")
    return status if isinstance(status, dict) else {}


def _is_stale(obj: dict[str, Any]) -> bool:
    observed = _status(obj).get("observedGeneration")
    return isinstance(observed, int) and observed < obj["metadata"].get("generation", observed)
