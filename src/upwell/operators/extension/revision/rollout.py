"""One pass over a revision's phases: check all of a phase, apply it, probe it, and only then go on."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal

from upwell import ApiError, Cause, Context, Failure, KindNotServed, ObjectRef, controller_of
from upwell.operators._leniency import without_unknown_fields
from upwell.operators._shared import Object, canonical, dig, identity, some_of
from upwell.operators.extension import keys
from upwell.operators.extension.bundle.phases import is_sample
from upwell.operators.extension.failures import classifying_errors
from upwell.operators.extension.kinds import ClusterExtension, ClusterExtensionRevision
from upwell.operators.extension.kinds.revision import extension_name, has_succeeded, inventory_of
from upwell.operators.extension.objects import NAMESPACE, describe
from upwell.operators.extension.revision.injection import Injector
from upwell.operators.extension.revision.live import active_siblings, controlling_revision, find
from upwell.operators.extension.revision.loading import RETRY_SECONDS, Loaded, Wanted
from upwell.operators.extension.revision.ownership import (
    Holder,
    collides,
    controls,
    demoted_owners,
    describe_collision,
    holder_of,
    holds_data,
)
from upwell.operators.extension.revision.probes import probe

_COLLISION = "Collision"
_RACES = 3
_INSTALLERS = re.compile(r"helm|catalog|operator-controller|olm([.-].*)?")
"""The field managers of Helm, and of OLM v0 and v1."""


@dataclass(frozen=True, slots=True)
class FailedProbe:
    """A probe that fails."""

    phase: str
    ref: ObjectRef
    assertion: str
    live: Object | None
    handed_over: bool
    """Whether the object now belongs to another revision."""

    @property
    def message(self) -> str:
        return f"phase {self.phase}: {describe(self.ref)}: {self.assertion}"


@dataclass(frozen=True, slots=True)
class _Plan:
    wanted: Wanted
    live: Object | None = None
    action: Literal["apply", "force", "leave", "skip"] = "leave"
    """`force` first demotes the object's present controller. `leave` still probes it, and `skip` does not."""
    rejection: Cause | None = None


@dataclass
class _Reported:
    """The warnings that have had their Event."""

    messages: set[str] = field(default_factory=set)


class Rollout:
    """Serves one attempt at an Active revision."""

    def __init__(self, revision: ClusterExtensionRevision, ctx: Context, *, probe_only: bool = False) -> None:
        self._revision = revision
        self._ctx = ctx
        self._probe_only = probe_only
        account = revision.spec.service_account
        self._is_from_a_bundle = keys.BUNDLE_REFERENCE in revision.metadata.annotations
        self._user = account.user if account else None

    async def run(self, phases: Loaded) -> list[FailedProbe]:
        """Return the probes that fail. Until the revision has succeeded once, they hold back the later phases."""
        unmet: list[FailedProbe] = []
        injector = Injector(phases, self._ctx)
        for name, members in phases.items():
            with classifying_errors(f"phase {name}", step=name):
                filled = members if self._probe_only else [await injector.filled(wanted) for wanted in members]
                for plan in await self._converge(name, filled):
                    if assertion := probe(plan.live, self._revision.spec.progression_probes):
                        unmet.append(FailedProbe(name, plan.wanted.ref, assertion, plan.live, plan.action == "leave"))
            if unmet and not has_succeeded(self._revision):
                break
        return unmet

    async def _converge(self, phase: str, members: list[Wanted]) -> list[_Plan]:
        if self._probe_only:
            return [_Plan(wanted, await find(wanted.ref, self._ctx)) for wanted in members]
        races = 0
        while True:
            plans = await self._ctx.gather(*map(self._plan, members))
            if rejections := [plan.rejection for plan in plans if plan.rejection]:
                raise _refusal(phase, rejections)
            try:
                return [await self._execute(plan) for plan in plans if plan.action != "skip"]
            except Failure as error:
                races += 1  # An object changed hands after its plan was made.
                if error.reason != "AlreadyExists" or races > _RACES:
                    raise

    async def _plan(self, wanted: Wanted) -> _Plan:
        ref = wanted.ref
        try:
            resource = await self._ctx.api.resolve(ref.qualified_kind)
        except KindNotServed as error:
            return _rejected(wanted, error.reason, error.message)
        if resource.namespaced and not ref.namespace:
            return _rejected(wanted, "Invalid", "its kind is namespaced; set metadata.namespace")
        live = await find(ref, self._ctx)
        other = await controlling_revision(live, self._ctx) if live and not controls(self._revision, live) else None
        holder = holder_of(live, self._revision, other)
        if live and collides(holder, wanted.protection):
            collision = Cause(object=ref, reason=_COLLISION, message=describe_collision(live, other), terminal=False)
            return _Plan(wanted, rejection=collision)
        if await self._is_handed_over(ref, live, holder):
            return _Plan(wanted, live)
        return await self._dry_run(_Plan(wanted, live, "force" if holder is Holder.OTHER_CONTROLLER else "apply"))

    async def _is_handed_over(self, ref: ObjectRef, live: Object | None, holder: Holder) -> bool:
        if live is None:
            siblings, number = await active_siblings(self._revision, self._ctx), self._revision.spec.revision
            newer = (sibling for sibling in siblings if sibling.spec.revision > number)
            return any(identity(ref) in map(identity, inventory_of(each)) for each in newer)
        if holder is Holder.OLDER_SIBLING and not controller_of(live) and (name := extension_name(self._revision)):
            # A newer revision that was deleted may have left it. Taking it back would be a rollback, of a CRD too,
            # that no preflight has seen; the extension makes a new revision for it.
            extension = await self._ctx.get(ClusterExtension, name)
            return extension is not None and extension.status.last_revision > self._revision.spec.revision
        return holder is Holder.NEWER_SIBLING

    async def _dry_run(self, plan: _Plan) -> _Plan:
        wanted, manifest = plan.wanted, plan.wanted.manifest
        if plan.action == "force" and plan.live:
            manifest = manifest | {"metadata": manifest["metadata"] | {"ownerReferences": demoted_owners(plan.live)}}
        try:
            await self._ctx.apply(
                manifest, adopt=lambda _: True, owned=not holds_data(wanted.ref), dry_run=True, as_user=self._user
            )
        except ApiError as error:
            if error.code == 404 and error.details.get("kind") == "namespaces" and wanted.ref.namespace:
                await self._ctx.get(NAMESPACE, wanted.ref.namespace)  # So that its creation starts an attempt.
                message = f"the namespace {wanted.ref.namespace} does not exist; create it"
                return _rejected(wanted, "NamespaceNotFound", message)
            if pruned := await self._without_unknown_fields(wanted, error):
                return await self._dry_run(replace(plan, wanted=pruned))
            reason = _reason_for_refusal(error)
            if reason == "Invalid" and self._is_from_a_bundle and is_sample(wanted.ref):
                await self._warn("SampleSkipped", f"the sample {wanted.ref} is left out: {error.message}")
                return replace(plan, action="skip")
            if reason:
                return _rejected(wanted, reason, error.message)
            raise
        return plan

    async def _without_unknown_fields(self, wanted: Wanted, refusal: ApiError) -> Wanted | None:
        """Drop a bundle's misplaced fields, as OLM does. A slip in the administrator's own config stays an error."""
        manifest, paths = without_unknown_fields(wanted.manifest, refusal.message)
        name = extension_name(self._revision)
        if not (paths and name and self._is_from_a_bundle):
            return None
        extension = await self._ctx.api.get(ClusterExtension, name)
        config = canonical(extension.spec.config.inline if extension else {})
        if any(canonical(path.rpartition(".")[2]) + b":" in config for path in paths):
            return None
        message = f"{wanted.ref} is written without {some_of(paths)}, which its kind does not have"
        await self._warn("UnknownFieldsDropped", message)
        return replace(wanted, manifest=manifest)

    async def _warn(self, reason: str, message: str) -> None:
        if message not in (reported := self._ctx.memory(_Reported).messages):
            reported.add(message)
            await self._ctx.event(reason, message, warning=True)

    async def _execute(self, plan: _Plan) -> _Plan:
        if plan.action == "leave":
            return plan
        ref = plan.wanted.ref
        if plan.live and await find(ref, self._ctx) is None and await self._is_handed_over(ref, None, Holder.ABSENT):
            return _Plan(plan.wanted)  # It was deleted after the plan was made, and an apply would create it.
        seen = _ownership(plan.live) if plan.live else None
        unchanged = {seen}
        if plan.action == "force" and plan.live:
            await self._ctx.api.modify(plan.live, lambda live: _demotion(live) if _ownership(live) == seen else None)
            unchanged.add((plan.live["metadata"]["uid"], None))
        live = await self._ctx.apply(
            plan.wanted.manifest,
            adopt=lambda live: _ownership(live) in unchanged,
            owned=not holds_data(ref),
            as_user=self._user,
            judge=False,  # The revision's own probes decide, as in OLM: an object that has none passes.
        )
        await self._ctx.api.modify(live, self._cleanup_patch)
        return replace(plan, live=live)

    def _cleanup_patch(self, live: Object) -> Object | None:
        """Return the patch that removes the labels and field managers of former owners, as an apply cannot."""
        if not controls(self._revision, live):
            return None
        change: Object = {}
        if dig(live, "metadata", "labels", keys.RETAINED_BY):
            change["labels"] = {keys.RETAINED_BY: None}
        # While the former installer shares a field, it would stay when a later revision drops it.
        managers = dig(live, "metadata", "managedFields") or []
        kept = [entry for entry in managers if not _INSTALLERS.fullmatch(entry.get("manager") or "")]
        if self._revision.spec.collision_protection != "Prevent" and kept != managers:
            change["managedFields"] = kept
        return {"metadata": change} if change else None


def _ownership(live: Object) -> tuple[str, str | None]:
    """Return what a plan rests on: the uids of the object and of its controller."""
    controller = controller_of(live)
    return live["metadata"]["uid"], controller.uid if controller else None


def _demotion(live: Object) -> Object | None:
    owners = demoted_owners(live)
    return {"metadata": {"ownerReferences": owners}} if owners != live["metadata"].get("ownerReferences", []) else None


def _reason_for_refusal(error: ApiError) -> str | None:
    """Return the reason if the server refused this object, and None if the server itself is failing."""
    if error.code == 404:
        return "KindNotServed"
    return error.reason if error.reason == "Invalid" or error.code in (400, 403, 405, 413) else None


def _rejected(wanted: Wanted, reason: str, problem: str) -> _Plan:
    ref = wanted.ref
    return _Plan(wanted, rejection=Cause(object=ref, reason=reason, message=f"{ref}: {problem}", terminal=False))


def _refusal(phase: str, rejections: list[Cause]) -> Failure:
    only_collisions = all(rejection.reason == _COLLISION for rejection in rejections)
    reason = "ObjectCollisions" if only_collisions else "PhaseValidationError"
    return Failure.from_causes(reason, rejections, summary=f"phase {phase}", step=phase, after=RETRY_SECONDS)
