"""Taking over from Helm, with no object made anew and no pod restarted."""

from upwell import Context, Failure, KindNotServed, ObjectRef
from upwell.operators._shared import Object, identity
from upwell.operators.extension import keys
from upwell.operators.extension.bundle.phases import into_phases
from upwell.operators.extension.bundle.render import marked, placed
from upwell.operators.extension.install.catalogs import SelectedCatalogs
from upwell.operators.extension.install.helm import MIGRATION_FAILED, deployed_release
from upwell.operators.extension.install.revisions import Draft, target_of
from upwell.operators.extension.kinds import ClusterExtension, ClusterExtensionRevision
from upwell.operators.extension.kinds.common import AVAILABLE
from upwell.operators.extension.kinds.extension import BundleId
from upwell.operators.extension.kinds.revision import is_migrated
from upwell.operators.extension.objects import CRD, SECRET


async def draft_from_helm(extension: ClusterExtension, name: str, catalogs: SelectedCatalogs, ctx: Context) -> Draft:
    """Return the first revision of `extension`, made of what the Helm release `name` has deployed."""
    namespace = extension.spec.namespace
    release = await ctx.run_blocking(deployed_release, name, namespace, await _secrets(extension, name, ctx))
    catalogs.require_all()
    bundles = (bundle for offer in catalogs.offers for bundle in offer.package.bundles.values())
    listed = next((bundle.name for bundle in bundles if bundle.version == release.version), None)
    bundle = BundleId(name=listed or f"{catalogs.wanted.package_name}.v{release.version}", version=str(release.version))
    crds = [placed(live, None) for crd in release.crd_names if (live := await ctx.get(CRD, crd))]
    objects = [*crds, *[await _in_its_namespace(obj, namespace, ctx) for obj in release.objects]]
    distinct = {identity(ObjectRef.of(obj)): obj for obj in objects}.values()
    target = target_of(extension, bundle.version)
    return Draft(
        bundle=bundle,
        phases=into_phases(marked(obj, target) for obj in distinct),
        protection="IfNoController",
        labels={keys.MIGRATED: "true"},
        annotations={keys.MIGRATE_FROM_HELM: name},
    )


async def hide_from_helm(extension: ClusterExtension, revision: ClusterExtensionRevision, ctx: Context) -> bool:
    """Relabel the release once `revision` has its objects, or `helm uninstall` would delete them. True if it is done.

    The revision's annotation names the release until then.
    """
    name = revision.metadata.annotations.get(keys.MIGRATE_FROM_HELM)
    if not name or not is_migrated(revision):
        return True
    available = revision.status.condition(AVAILABLE)
    if available is None or available.status == "Unknown":
        return False
    for secret in await _secrets(extension, name, ctx):
        await ctx.api.patch(secret, {"metadata": {"labels": {"owner": "upwell-migrated"}}})
    await ctx.api.patch(revision, {"metadata": {"annotations": {keys.MIGRATE_FROM_HELM: None}}})
    return True


async def _secrets(extension: ClusterExtension, release: str, ctx: Context) -> list[Object]:
    # The name is anyone's text, so it is compared here and never goes into a selector.
    secrets = await ctx.api.list(SECRET, labels={"owner": "helm"}, namespace=extension.spec.namespace)
    return [secret for secret in secrets if secret["metadata"]["labels"].get("name") == release]


async def _in_its_namespace(obj: Object, default: str, ctx: Context) -> Object:
    ref = ObjectRef.of(obj)
    try:
        resource = await ctx.api.resolve(ref.qualified_kind)
    except KindNotServed as error:
        raise Failure(MIGRATION_FAILED, f"the release holds {ref}: {error.message}") from None
    return placed(obj, (ref.namespace or default) if resource.namespaced else None)
