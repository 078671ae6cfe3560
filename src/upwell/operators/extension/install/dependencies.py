"""Holding a bundle back until the cluster has what it depends on. Nothing is installed on its behalf."""

from semver import Version

from upwell import Cause, Context, Failure, KindNotServed, Stalled
from upwell.operators._shared import Object, dig
from upwell.operators.extension.catalog.index import Bundle
from upwell.operators.extension.catalog.requirements import Api, Provided
from upwell.operators.extension.kinds import ClusterExtension
from upwell.operators.extension.objects import API_SERVICE, CRD, CRD_KIND, group_kind

DEPENDENCY_MISSING = "DependencyMissing"


async def check_dependencies(bundle: Bundle, manifests: list[Object], ctx: Context) -> None:
    """Raise `DependencyMissing`, with a cause for each need that is not met. A change of those starts an attempt."""
    if not bundle.needs:
        return
    if not all(need.is_supported for need in bundle.needs):
        raise Stalled("UnsupportedBundle", f"{bundle.name} has an olm.constraint in CEL, which is not supported")
    own = [obj for obj in manifests if group_kind(obj) == CRD_KIND]
    mentioned = {api for need in bundle.needs for api in need.apis()}
    apis = {api for api in mentioned if any(_defines(crd, api) for crd in own) or await _is_served(api, ctx)}
    provided = Provided(apis, await _installed_packages(ctx))
    unmet = dict.fromkeys(provided.describe_unmet(need) for need in bundle.needs if not provided.meets(need))
    if causes := [Cause(reason=DEPENDENCY_MISSING, message=message, terminal=False) for message in unmet]:
        raise Failure.from_causes(DEPENDENCY_MISSING, causes, summary=bundle.name)


async def _installed_packages(ctx: Context) -> dict[str, list[Version]]:
    packages: dict[str, list[Version]] = {}
    for each in await ctx.list(ClusterExtension):
        if each.status.install and each.metadata.deletion_timestamp is None:
            version = Version.parse(each.status.install.bundle.version)
            packages.setdefault(each.spec.source.catalog.package_name, []).append(version)
    return packages


async def _is_served(api: Api, ctx: Context) -> bool:
    try:
        resource = await ctx.api.resolve(str(api))
    except KindNotServed:
        return any(_defines(crd, api) for crd in await ctx.list(CRD))  # Without its plural, its CRD has no name.
    if crd := await ctx.get(CRD, f"{resource.plural}.{api.group}"):
        return _defines(crd, api)
    # The kind is built in or aggregated, unless discovery still remembers a CRD that was deleted.
    service = await ctx.get(API_SERVICE, f"{api.version}.{api.group}")
    return bool(service) and dig(service, "metadata", "labels", "kube-aggregator.kubernetes.io/automanaged") != "true"


def _defines(crd: Object, api: Api) -> bool:
    return (
        (dig(crd, "spec", "group"), dig(crd, "spec", "names", "kind")) == (api.group, api.kind)
        and any(each["name"] == api.version and each.get("served") for each in dig(crd, "spec", "versions") or ())
        and not dig(crd, "metadata", "deletionTimestamp")
    )
