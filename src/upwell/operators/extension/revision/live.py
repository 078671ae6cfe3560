"""Reading the live objects of a revision."""

from upwell import ApiError, Context, KindNotServed, ObjectRef, controller_of
from upwell.operators._shared import Object
from upwell.operators.extension import keys
from upwell.operators.extension.kinds import ClusterExtensionRevision
from upwell.operators.extension.kinds.revision import extension_name, is_active
from upwell.operators.extension.revision.ownership import is_revision


async def find(ref: ObjectRef, ctx: Context) -> Object | None:
    """Return the object, from the cache. One that cannot exist, such as one of a kind that is not served, is None."""
    try:
        if (await ctx.api.resolve(ref.qualified_kind)).namespaced and not ref.namespace:
            return None
        return await ctx.get(ref.qualified_kind, ref.name, namespace=ref.namespace)
    except ApiError as error:
        if isinstance(error, KindNotServed) or error.code == 404:
            return None
        raise


async def refreshed(live: Object, ctx: Context) -> Object | None:
    """Return the object as the server has it now."""
    ref = ObjectRef.of(live)
    return await ctx.api.get(ref.qualified_kind, ref.name, namespace=ref.namespace)


async def active_siblings(revision: ClusterExtensionRevision, ctx: Context) -> list[ClusterExtensionRevision]:
    """Return the Active revisions of the same extension, as they are now."""
    name = extension_name(revision)
    family = await ctx.list(ClusterExtensionRevision, labels={keys.OWNER_NAME: name}) if name else []
    return [sibling for sibling in family if is_active(sibling)]


async def controlling_revision(live: Object, ctx: Context) -> ClusterExtensionRevision | None:
    """Return the revision that controls the object, if one does and it still exists."""
    controller = controller_of(live)
    if controller is None or not is_revision(controller):
        return None
    revision = await ctx.get(ClusterExtensionRevision, controller.name)
    return revision if revision and revision.metadata.uid == controller.uid else None
