"""The system namespace, where the operator keeps its own data."""

from upwell import ApiError, Context
from upwell.operators._shared import Object


async def create_in_system_namespace(obj: Object, ctx: Context) -> bool:
    """Create `obj`, and first its namespace if that is missing. Return False if `obj` was there already."""
    try:
        return await _create_if_absent(obj, ctx)
    except ApiError as error:
        if error.code != 404:
            raise
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": obj["metadata"]["namespace"]}}
    await _create_if_absent(namespace, ctx)
    return await _create_if_absent(obj, ctx)


async def _create_if_absent(obj: Object, ctx: Context) -> bool:
    try:
        await ctx.api.create(obj)
    except ApiError as error:
        if error.reason != "AlreadyExists":
            raise
        return False
    return True
