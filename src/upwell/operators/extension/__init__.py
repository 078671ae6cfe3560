"""Installs and upgrades operator bundles from catalogs, in phased revisions whose trouble reaches the extension."""

from upwell.operators.extension.handlers import operator
from upwell.operators.extension.kinds.catalog import ClusterCatalog
from upwell.operators.extension.kinds.extension import ClusterExtension
from upwell.operators.extension.kinds.revision import ClusterExtensionRevision
from upwell.operators.extension.options import ExtensionOptions

__all__ = ["ClusterCatalog", "ClusterExtension", "ClusterExtensionRevision", "ExtensionOptions", "operator"]
