"""The content that this process serves."""

import asyncio
from dataclasses import dataclass, field

from upwell.operators.extension.catalog.index import Index
from upwell.operators.extension.catalog.parse import CATALOG
from upwell.operators.extension.fetch import Fetcher
from upwell.operators.extension.kinds.catalog import ResolvedSource


@dataclass(frozen=True, slots=True)
class Content:
    """A catalog's packages, and where they came from."""

    source: ResolvedSource
    index: Index


@dataclass(slots=True)
class CatalogCache:
    """The `ctx.memory` of one ClusterCatalog."""

    content: Content | None = None
    """The last that was good."""
    saved: ResolvedSource | None = None
    """The source of the content that has been backed up."""
    tried: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once a load has ended, well or badly."""
    fetcher: Fetcher[Index] = field(default_factory=lambda: Fetcher(CATALOG, size=1))

    def clear(self) -> None:
        """Free the content, and release any extension that waits for its first load."""
        self.tried.set()
        self.content = self.saved = None
        self.tried, self.fetcher = asyncio.Event(), Fetcher(CATALOG, size=1)
