"""An async Kubernetes client: credentials, discovery, requests and watches.

Names load on first use, so code that only handles an `ApiError` or an `ApiResource` never imports aiohttp.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from upwell.kube.client import Client
    from upwell.kube.config import Config
    from upwell.kube.encoding import APPLY_PATCH, JSON_PATCH, MERGE_PATCH, encode_apply
    from upwell.kube.errors import ApiError, KindNotServed
    from upwell.kube.kubeconfig import load_config
    from upwell.kube.resources import ApiResource

__all__ = [
    "APPLY_PATCH",
    "JSON_PATCH",
    "MERGE_PATCH",
    "ApiError",
    "ApiResource",
    "Client",
    "Config",
    "KindNotServed",
    "encode_apply",
    "load_config",
]

_MODULES = {
    "APPLY_PATCH": "encoding",
    "JSON_PATCH": "encoding",
    "MERGE_PATCH": "encoding",
    "ApiError": "errors",
    "ApiResource": "resources",
    "Client": "client",
    "Config": "config",
    "KindNotServed": "errors",
    "encode_apply": "encoding",
    "load_config": "kubeconfig",
}

if not TYPE_CHECKING:  # Seen by a type checker, this would make every misspelt name valid.

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
