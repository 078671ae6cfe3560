"""The operator: which function handles which kind, and with what rights."""

from upwell import Operator
from upwell.operators.extension import keys
from upwell.operators.extension.catalog.conditions import project_catalog
from upwell.operators.extension.catalog.reconcile import finalize_catalog, reconcile_catalog
from upwell.operators.extension.install.conditions import project_extension
from upwell.operators.extension.install.reconcile import finalize_extension, reconcile_extension
from upwell.operators.extension.install.upgrade import bundles
from upwell.operators.extension.kinds import ClusterCatalog, ClusterExtension, ClusterExtensionRevision
from upwell.operators.extension.objects import API_SERVICE, CONFIG_MAP, CRD, NAMESPACE, SECRET, SERVICE_ACCOUNT
from upwell.operators.extension.options import ExtensionOptions
from upwell.operators.extension.revision.conditions import project_revision
from upwell.operators.extension.revision.reconcile import finalize_revision, reconcile_revision

# No watch event says that a registry or a folder is fixed, so the backoff stays short.
_BACKOFF = (1, 20)

operator = Operator("upwell-extension", options=ExtensionOptions)
operator.service(bundles)

operator.reconcile(
    ClusterCatalog,
    uses={CONFIG_MAP: ["get", "create", "patch", "delete"], NAMESPACE: ["create"]},
    timeout=900,
    resync=None,
    backoff=_BACKOFF,
    concurrency=4,
)(reconcile_catalog)
operator.finalize(ClusterCatalog, name=keys.TEARDOWN)(finalize_catalog)
operator.project(ClusterCatalog)(project_catalog)

operator.reconcile(
    ClusterExtension,
    reads=[ClusterCatalog, ClusterExtensionRevision, CRD, API_SERVICE],
    uses={
        ClusterExtensionRevision: ["create", "patch", "delete"],
        SECRET: ["create", "list", "patch"],
        NAMESPACE: ["create"],
    },
    deadline=None,  # spec.progressDeadlineMinutes is kept by each revision.
    backoff=_BACKOFF,
)(reconcile_extension)
operator.finalize(ClusterExtension, name=keys.TEARDOWN)(finalize_extension)
operator.project(ClusterExtension)(project_extension)

# A revision may hold objects of any kind, and has a deadline of its own.
operator.reconcile(
    ClusterExtensionRevision, owns=["*"], uses={SERVICE_ACCOUNT: ["impersonate"]}, deadline=None, backoff=_BACKOFF
)(reconcile_revision)
operator.finalize(ClusterExtensionRevision, name=keys.TEARDOWN)(finalize_revision)
operator.project(ClusterExtensionRevision)(project_revision)
