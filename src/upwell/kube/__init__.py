"""An async Kubernetes client: credentials, discovery, requests and watches.

Names load on first use, so code that only handles an `ApiError` or an `ApiResource` never imports aiohttp.
"""

from typing import TYPE_CHECKING

from upwell._lazy import lazy_exports

if TYPE_CHECKING:
    from upwell.kube.client import Client as Client
    from upwell.kube.config import Config as Config
    from upwell.kube.errors import ApiError as ApiError
    from upwell.kube.errors import KindNotServed as KindNotServed
    from upwell.kube.kubeconfig import load_config as load_config
    from upwell.kube.resources import ApiResource as ApiResource
else:
    __all__, __getattr__ = lazy_exports(
        __name__,
        {
            "client": ["Client"],
            "config": ["Config"],
            "errors": ["ApiError", "KindNotServed"],
            "kubeconfig": ["load_config"],
            "resources": ["ApiResource"],
        },
    )
