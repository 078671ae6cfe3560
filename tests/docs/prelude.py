"""What a Python sample may use without an import, besides upwell's names and the standard library's modules."""

from collections.abc import AsyncIterator, Callable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from upwell import Model, Operator, Resource, Status
from upwell.examples.shop import Shop

__all__ = ["Annotated", "Any", "AsyncIterator", "Builds", "Certificate", "Literal", "Path", "Website", "WebsiteSpec"]
__all__ += ["database", "deployment_for", "dns", "operator", "run_the_rest", "services", "shop"]


class WebsiteSpec(Model):
    image: str


class WebsiteStatus(Status):
    expires: datetime | None = None


class Website(Resource, group="example.com", version="v1"):
    spec: WebsiteSpec
    status: WebsiteStatus = WebsiteStatus()


class Certificate:
    not_after: datetime


class Builds:
    def __init__(self, on_exit: Callable[[Website], None]) -> None: ...
    async def watch(self) -> None: ...
    async def close(self) -> None: ...
    def is_done(self, site: Website) -> bool:
        raise NotImplementedError


class Dns:
    def delete_record(self, name: str) -> None: ...


def deployment_for(site: Website) -> dict[str, Any]:
    raise NotImplementedError


def services(site: Website) -> list[dict[str, Any]]:
    raise NotImplementedError


def shop(**images: str) -> Shop:
    raise NotImplementedError


async def run_the_rest() -> None: ...


database = deployment_for
dns = Dns()
operator = Operator("website")
