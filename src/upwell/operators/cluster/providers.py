"""The providers, by their name in `spec.provider`."""

from upwell.operators.cluster.capi.provider import CapiProvider
from upwell.operators.cluster.local.provider import LocalProvider
from upwell.operators.cluster.provider import Provider

PROVIDERS: dict[str, type[Provider]] = {"local": LocalProvider, "capi": CapiProvider}
