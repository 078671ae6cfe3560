"""The operator: which function handles which kind, and with what rights."""

from upwell import Operator
from upwell.operators.extension import keys
from upwell.operators.extension.catalog import handler as catalog
from upwell.operators.extension.catalog.shelf import shelf
from upwell.operators.extension.content.fetch import fetcher
from upwell.operators.extension.install import conditions as extension_conditions
from upwell.operators.extension.install import handler as extension
from upwell.operators.extension.install.upgrade import bundles
from upwell.operators.extension.kinds.catalog import ClusterCatalog
from upwell.operators.extension.kinds.extension import ClusterExtension
from upwell.operators.extension.kinds.revision import ClusterExtensionRevision
from upwell.operators.extension.objects import CRD, NAMESPACE, SECRET
from upwell.operators.extension.options import ExtensionOptions
from upwell.operators.extension.revision import conditions as revision_conditions
from upwell.operators.extension.revision import handler as revision

# Nothing tells us when a registry or a folder is mended, so a retry is never far off.
_BACKOFF = (1, 20)

operator = Operator("upwell-extension", options=ExtensionOptions)
operator.service(fetcher)
operator.service(shelf)
operator.service(bundles)

operator.reconcile(ClusterCatalog, timeout=900, resync=None, backoff=_BACKOFF, concurrency=4)(catalog.reconcile)
operator.finalize(ClusterCatalog, name=keys.TEARDOWN)(catalog.finalize)
operator.project(ClusterCatalog)(catalog.project)

operator.reconcile(
    ClusterExtension,
    reads=[ClusterCatalog, ClusterExtensionRevision, CRD],
    uses={
        ClusterExtensionRevision: ["create", "patch", "delete"],
        SECRET: ["create", "list", "patch"],
        NAMESPACE: ["create"],
    },
    backoff=_BACKOFF,
)(extension.reconcile)
operator.finalize(ClusterExtension, name=keys.TEARDOWN)(extension.finalize)
operator.project(ClusterExtension)(extension_conditions.project)

# A revision may hold objects of any kind, and has a deadline of its own.
operator.reconcile(ClusterExtensionRevision, owns=["*"], deadline=None, backoff=_BACKOFF)(revision.reconcile)
operator.finalize(ClusterExtensionRevision, name=keys.TEARDOWN)(revision.finalize)
operator.project(ClusterExtensionRevision)(revision_conditions.project)
