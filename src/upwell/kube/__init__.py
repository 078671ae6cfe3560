"""An async Kubernetes client: credentials, discovery, requests and watches.

Names load on first use, so code that only handles an `ApiError` or an `ApiResource` never imports aiohttp.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
