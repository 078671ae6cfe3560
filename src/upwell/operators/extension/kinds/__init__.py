"""The three kinds of `extension.upwell.dev`."""

from upwell.operators.extension.kinds.catalog import ClusterCatalog
from upwell.operators.extension.kinds.extension import ClusterExtension
from upwell.operators.extension.kinds.revision import ClusterExtensionRevision

__all__ = ["ClusterCatalog", "ClusterExtension", "ClusterExtensionRevision"]
