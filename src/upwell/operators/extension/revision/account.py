"""Finding all that a revision's ServiceAccount lacks at once, where the API server would name one thing at a time."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from upwell import Cause, Context, Failure, KindNotServed, ObjectRef, cause_of
from upwell.operators._shared import Object, dig, identity
from upwell.operators.extension import keys
from upwell.operators.extension.bundle.phases import RBAC
from upwell.operators.extension.kinds import ClusterExtensionRevision
from upwell.operators.extension.kinds.revision import Account, has_succeeded
from upwell.operators.extension.objects import CRD_KIND, SERVICE_ACCOUNT, group_kind
from upwell.operators.extension.revision.live import find
from upwell.operators.extension.revision.loading import RETRY_SECONDS, Loaded
from upwell.operators.extension.revision.rules import Permission, as_rules, describe_rule, granted_by

MISSING_PERMISSIONS = "MissingPermissions"

_AT_ONCE = 8


@dataclass
class _Reviewed:
    """The account that was last found to lack nothing. A review can take a thousand requests."""

    account: Account | None = None


@asynccontextmanager
async def reviewing_account(revision: ClusterExtensionRevision, phases: Loaded, ctx: Context) -> AsyncIterator[None]:
    """Raise `MissingPermissions` before a first rollout begins, and in place of a refusal in the block."""
    account, reviewed = revision.spec.service_account, ctx.memory(_Reviewed)
    if account and await ctx.get(SERVICE_ACCOUNT, account.name, namespace=account.namespace) is None:
        message = f"the ServiceAccount {account.name} does not exist in {account.namespace}; create it"
        raise Failure("ServiceAccountNotFound", message, step="authorize")
    if account and account != reviewed.account and not has_succeeded(revision):
        await _Review(revision, account, phases, ctx).run()
        reviewed.account = account
    revision.status.missing_rules = None
    try:
        yield
    except Failure as error:
        if account and any(cause.reason == "Forbidden" for cause in cause_of(error).root_causes):
            await _Review(revision, account, phases, ctx).run()
        raise


class _Review:
    def __init__(self, revision: ClusterExtensionRevision, account: Account, phases: Loaded, ctx: Context) -> None:
        self._revision = revision
        self._account = account
        self._objects = {identity(each.ref): each.manifest for members in phases.values() for each in members}
        self._ctx = ctx
        self._limit = asyncio.Semaphore(_AT_ONCE)

    async def run(self) -> None:
        # To name the revision as an object's owner.
        needed = {Permission("update", keys.GROUP, "clusterextensionrevisions/finalizers")}
        for obj in self._objects.values():
            needed.update(await self._to_write(obj))
        if rules := as_rules(await self._lacking(needed)):
            self._revision.status.missing_rules = rules
            lines = [describe_rule(rule) for rule in rules]
            message = (
                f"the ServiceAccount {self._account} lacks {len(rules)} rule{'s' * (len(rules) > 1)}, "
                f"all in status.missingRules of {self._revision.ref}: {'; '.join(lines)}"
            )
            causes = [Cause(reason="Forbidden", message=f"it may not {line}", terminal=False) for line in lines]
            raise Failure(MISSING_PERMISSIONS, message, causes=causes, step="authorize", after=RETRY_SECONDS)

    async def _to_write(self, obj: Object) -> list[Permission]:
        ref = ObjectRef.of(obj)
        if (resource := await self._resource_of(ref)) is None:
            return []  # Its phase will say so, or find it served by then.
        plural, is_namespaced = resource
        namespace = (ref.namespace or "") if is_namespaced else ""
        this = Permission("", ref.group, plural, ref.name, namespace)
        # `delete`, because the revision will delete what it has been allowed to take.
        needed = [this._replace(verb=verb) for verb in ("patch", "delete")] + [this._replace(verb="create", name="")]
        if ref.group == RBAC and ref.kind in ("Role", "ClusterRole"):
            needed += await self._unless(this._replace(verb="escalate"), None if obj.get("aggregationRule") else obj)
        elif ref.group == RBAC:
            kind, name = str(dig(obj, "roleRef", "kind")), str(dig(obj, "roleRef", "name"))
            role = ObjectRef(
                api_version=f"{RBAC}/v1", kind=kind, name=name, namespace=namespace if kind == "Role" else None
            )
            bind = Permission("bind", RBAC, f"{kind.lower()}s", name, namespace)
            needed += await self._unless(bind, self._objects.get(identity(role)) or await find(role, self._ctx))
        return needed

    async def _resource_of(self, ref: ObjectRef) -> tuple[str, bool] | None:
        """Return the plural of a kind that is served or that the revision defines, and whether it is namespaced."""
        for spec in (obj.get("spec") for obj in self._objects.values() if group_kind(obj) == CRD_KIND):
            if (dig(spec, "group"), dig(spec, "names", "kind")) == (ref.group, ref.kind):
                return str(dig(spec, "names", "plural")), dig(spec, "scope") == "Namespaced"
        try:
            resource = await self._ctx.api.resolve(ref.qualified_kind)
        except KindNotServed:
            return None
        return resource.plural, resource.namespaced

    async def _unless(self, exemption: Permission, role: Object | None) -> Iterator[Permission]:
        """Nobody may grant more than they hold, unless they have the `exemption`."""
        if role is None or await self._allows(exemption):
            return iter([exemption])
        return granted_by(role, exemption.namespace)

    async def _lacking(self, needed: Iterable[Permission]) -> list[Permission]:
        asked = list(needed)
        answers = await self._ctx.gather(*map(self._allows, asked))
        return [permission for permission, allowed in zip(asked, answers, strict=True) if not allowed]

    async def _allows(self, permission: Permission) -> bool:
        namespace = self._account.namespace
        subject = {
            "user": self._account.user,
            "groups": ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}"],
        }
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview"}
        async with self._limit:
            answer = await self._ctx.api.create(review | {"spec": subject | permission.attributes})
        return bool(answer["status"]["allowed"])
