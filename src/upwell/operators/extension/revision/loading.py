"""Reading a revision's objects, and making sure that they are what they were."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from upwell import Cause, Context, Failure, ObjectRef, Stalled, controller_of
from upwell.operators._shared import Object, controller_uid, digest_of, identity
from upwell.operators.extension import keys
from upwell.operators.extension.kinds import ClusterExtensionRevision
from upwell.operators.extension.kinds.revision import ObservedPhase, Protection, SecretKey
from upwell.operators.extension.objects import SECRET, controlled_by, describe, shape_problem
from upwell.operators.extension.options import ExtensionOptions
from upwell.operators.extension.revision.storage import unpack

RETRY_SECONDS = 10
"""For errors that need a person, and whose fix may cause no watch event."""

_INVALID = "RevisionValidationFailure"

_Secrets = Mapping[tuple[str | None, str], Object]


@dataclass(frozen=True, slots=True)
class Wanted:
    """One object of a revision."""

    manifest: Object
    protection: Protection

    @property
    def ref(self) -> ObjectRef:
        return ObjectRef.of(self.manifest)


Loaded = dict[str, list[Wanted]]


async def load(revision: ClusterExtensionRevision, ctx: Context) -> Loaded:
    """Return the revision's objects by phase. They are on record in its status by then."""
    refs = [entry.ref for phase in revision.spec.phases for entry in phase.objects if entry.ref]
    names = dict.fromkeys((ref.namespace, ref.name) for ref in refs)
    secrets = {name: await _read_secret(*name, revision, ctx) for name in names}
    phases, observed = await ctx.run_blocking(_resolve, revision, secrets)
    if revision.status.observed_phases:
        _check_unchanged(revision.status.observed_phases, observed)
    elif observed:
        revision.status.observed_phases = observed
        await ctx.save()  # Before anything is applied, so that a teardown knows of all that may exist.
    return phases


async def _read_secret(namespace: str | None, name: str, revision: ClusterExtensionRevision, ctx: Context) -> Object:
    namespace = namespace or ctx.options(ExtensionOptions).system_namespace
    secret = await ctx.get(SECRET, name, namespace=namespace)
    if secret is None:
        raise _unavailable(f"the Secret {name} in {namespace}, which holds objects, does not exist")
    if not secret.get("immutable"):
        message = f"the Secret {name} in {namespace} could change; set `immutable: true` on it"
        raise Stalled("ObjectSourceMutable", message, step="load")
    holder = controller_of(secret)
    if secret.get("type") == keys.OBJECT_DATA and holder and holder.uid == controller_uid(revision):
        # The extension made it before there was a revision to own it.
        await ctx.api.patch(secret, {"metadata": {"ownerReferences": [controlled_by(revision)]}})
    return secret


def _resolve(revision: ClusterExtensionRevision, secrets: _Secrets) -> tuple[Loaded, list[ObservedPhase]]:
    phases = {
        phase.name: [
            Wanted(
                _stored_object(entry.ref, secrets) if entry.ref else entry.object or {},
                entry.collision_protection or phase.collision_protection or revision.spec.collision_protection,
            )
            for entry in phase.objects
        ]
        for phase in revision.spec.phases
    }
    if causes := [Cause(reason=_INVALID, message=problem, terminal=False) for problem in _problems(phases)]:
        raise Failure.from_causes(
            _INVALID, causes, summary="the revision is invalid", step="validate", after=RETRY_SECONDS
        )
    return phases, [
        ObservedPhase(name=name, digest=digest_of([w.manifest for w in members]), objects=[w.ref for w in members])
        for name, members in phases.items()
    ]


def _stored_object(ref: SecretKey, secrets: _Secrets) -> Object:
    value = (secrets[ref.namespace, ref.name].get("data") or {}).get(ref.key)
    if value is None:
        raise _unavailable(f"the Secret {ref.name} has no key {ref.key}")
    try:
        return unpack(value)
    except (ValueError, RecursionError) as error:
        raise _unavailable(f"the key {ref.key} of the Secret {ref.name} holds no object: {error}") from None


def _problems(phases: Loaded) -> Iterator[str]:
    refs = []
    for name, members in phases.items():
        for number, wanted in enumerate(members, 1):
            if problem := shape_problem(wanted.manifest):
                yield f"object {number} of the phase {name}: {problem}"
            else:
                refs.append(wanted.ref)
    counts = Counter(map(identity, refs))
    for ref in refs:
        if (count := counts.pop(identity(ref), 1)) > 1:
            yield f"{describe(ref)} is listed {count} times"


def _check_unchanged(before: list[ObservedPhase], now: list[ObservedPhase]) -> None:
    digests = {phase.name: phase.digest for phase in before}
    for phase in now:
        if digests.get(phase.name) != phase.digest:
            message = (
                f"the objects of the phase {phase.name} have changed; restore their Secret, or make a new revision"
            )
            raise Stalled("ObjectSourceChanged", message, step="load")


def _unavailable(message: str) -> Failure:
    return Failure("ObjectSourceUnavailable", message, step="load")
