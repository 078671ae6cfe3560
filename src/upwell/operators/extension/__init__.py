"""Installs and upgrades operator bundles from catalogs, in phased revisions whose failures reach the extension."""

from upwell._exports import set_public_module
from upwell.operators.extension.kinds import ClusterCatalog, ClusterExtension, ClusterExtensionRevision
from upwell.operators.extension.options import ExtensionOptions
from upwell.operators.extension.wiring import operator

__all__ = ["ClusterCatalog", "ClusterExtension", "ClusterExtensionRevision", "ExtensionOptions", "operator"]

set_public_module(__name__)
