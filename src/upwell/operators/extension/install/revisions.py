"""Making an extension's next revision."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from upwell import Cause, Context, Failure, Metadata, ObjectRef, OwnerReference, unsafe_changes
from upwell.operators._shared import digest_of
from upwell.operators.extension import keys
from upwell.operators.extension.bundle.phases import Phases
from upwell.operators.extension.bundle.render import Target
from upwell.operators.extension.install.history import History
from upwell.operators.extension.kinds import ClusterExtension, ClusterExtensionRevision
from upwell.operators.extension.kinds.extension import BundleId
from upwell.operators.extension.kinds.revision import Account, Protection, RevisionSpec, has_succeeded
from upwell.operators.extension.objects import CRD, controlled_by
from upwell.operators.extension.options import ExtensionOptions
from upwell.operators.extension.revision.storage import pack
from upwell.operators.extension.system import create_in_system_namespace


@dataclass(frozen=True, slots=True, kw_only=True)
class Draft:
    """What a revision is to hold."""

    bundle: BundleId
    phases: Phases
    protection: Protection = "Prevent"
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)


def target_of(extension: ClusterExtension, version: str) -> Target:
    """Return where the extension's objects go, and how they are marked."""
    annotations = {keys.PACKAGE_NAME: extension.spec.source.catalog.package_name, keys.BUNDLE_VERSION: version}
    labels = keys.owner_labels(extension.metadata.name)
    return Target(namespace=extension.spec.namespace, labels=labels, annotations=annotations)


def spec_digests(extension: ClusterExtension) -> dict[str, str]:
    """Return the annotations that record which spec a revision was made for."""
    spec = extension.spec
    return {keys.SOURCE_DIGEST: digest_of(spec.source), keys.CONFIG_DIGEST: digest_of(spec.config.inline)}


def protection_of(extension: ClusterExtension) -> Protection:
    """Return which existing objects the extension's next revision may take."""
    return extension.spec.install.collision_protection or "Prevent"


def has_wanted_protection(revision: ClusterExtensionRevision, extension: ClusterExtension) -> bool:
    """False if `revision` is unfinished, and its immutable collision protection is no longer the extension's."""
    return has_succeeded(revision) or revision.spec.collision_protection == protection_of(extension)


def account_of(extension: ClusterExtension) -> Account | None:
    """Return the ServiceAccount that the extension's revisions write as."""
    account = extension.spec.service_account
    return Account(name=account.name, namespace=extension.spec.namespace) if account else None


async def check_crds(draft: Draft, ctx: Context) -> None:
    """Raise `CRDUpgradeUnsafe` if a CRD of `draft` could lose or invalidate the objects of the live one."""
    causes: list[Cause] = []
    for crd in (obj for objects in draft.phases.values() for obj in objects if ObjectRef.of(obj).qualified_kind == CRD):
        if live := await ctx.get(CRD, crd["metadata"]["name"]):
            found = await ctx.run_blocking(unsafe_changes, live, crd)
            changes = [change for change in found if change.reason != "ServedVersionRemoved"]  # As in OLM.
            causes += [Cause(reason=change.reason, message=change.message, terminal=True) for change in changes]
    if causes:
        heading = f"{draft.bundle.name} changes CRDs unsafely, which crdUpgradeSafety.enforcement: None would allow"
        raise Failure.from_causes("CRDUpgradeUnsafe", causes, summary=heading)


async def create_revision(extension: ClusterExtension, draft: Draft, history: History, ctx: Context) -> None:
    """Store the objects of `draft`, create the revision that refers to them, and trim the history."""
    number = extension.status.last_revision + 1
    name, namespace = f"{extension.metadata.name}-{number}", ctx.options(ExtensionOptions).system_namespace
    with ctx.step("render"):
        packed = await ctx.run_blocking(pack, draft.phases, revision=name, extension=extension, namespace=namespace)
    for secret in packed.secrets:
        await create_in_system_namespace(secret, ctx)  # It is named after its content, so one that is there will do.
    target, owner = target_of(extension, draft.bundle.version), controlled_by(extension)
    annotations = {**target.annotations, keys.BUNDLE_NAME: draft.bundle.name, **spec_digests(extension)}
    metadata = Metadata(
        name=name,
        labels={**target.labels, **draft.labels},
        annotations={**annotations, **draft.annotations},
        finalizers=[keys.TEARDOWN],
        owner_references=[msgspec.convert(owner, OwnerReference)],
    )
    spec = RevisionSpec(
        revision=number,
        collision_protection=draft.protection,
        phases=packed.phases,
        service_account=account_of(extension),
        progress_deadline_minutes=extension.spec.progress_deadline_minutes,
    )
    await ctx.api.create(ClusterExtensionRevision(metadata=metadata, spec=spec))
    extension.status.last_revision = number
    for expired in history.expired:
        await ctx.api.delete(expired)
