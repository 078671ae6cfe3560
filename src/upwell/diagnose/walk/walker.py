"""The walk: from one object, level by level along owner edges and references, to its root causes."""

from collections.abc import Sequence

from upwell.diagnose.diagnosis import Diagnosis
from upwell.diagnose.edges.owners import CRON_JOB, DEPLOYMENT, without_history
from upwell.diagnose.edges.references import Reference, mentions, owner_addresses, references
from upwell.diagnose.finding import RANK, Finding
from upwell.diagnose.sources.source import Address, Kind, Reader, Source
from upwell.diagnose.walk import remarks
from upwell.diagnose.walk.events import current_alarms
from upwell.diagnose.walk.graph import MAX_LEVELS, Graph, Identity, identity, says_nothing
from upwell.diagnose.walk.ranking import as_cause, failure_tree, root_causes, worst_below
from upwell.healthcheck import follows_contract, is_built_in
from upwell.objects.fields import Object, count_at, group_kind, list_at, text_at
from upwell.objects.selectors import selector_of
from upwell.status.bounds import MAX_MESSAGE_BYTES, bound
from upwell.status.cause import Cause, ObjectRef
from upwell.status.redaction import Redactor
from upwell.status.text import clip

_SERVICE = ("", "Service")
_NAMESPACE = ("", "Namespace")
_CLAIM = ("", "PersistentVolumeClaim")
_SECRET = ("", "Secret")


async def diagnose(obj: Object, source: Source, *, confined: bool = False, strict: bool = False) -> Diagnosis:
    """Return the verdict on `obj` and its root causes. What `source` cannot give is `unseen`, never an error.

    `strict` makes a failure that is hidden below a ready object count as that object's own.

    `confined` is for an operator, which looks with its own rights and writes where others read (guarantee 7). It
    follows only owner edges and references within a namespace, never to a Secret, and asks nothing about an object
    that is ready or keeps the contract. The result stays the same while a fault lasts. It is left for the caller to
    bound, since a secret that only the caller knows must be redacted before a message is cut.
    """
    walk = _Walk(obj, source.reader(confined=confined), confined)
    await walk.run()
    return walk.conclude(strict)


class _Walk:
    def __init__(self, target: Object, reader: Reader, confined: bool) -> None:
        self._reader = reader
        self._confined = confined
        self._graph = Graph(target, steady=confined)
        self._top = self._graph.top
        self._seeks_hidden = not confined and _may_hide_failure(self._top)
        self._redactor = Redactor()
        self._unchecked: list[tuple[Finding, Reference]] = []
        self._missing: list[tuple[Finding, Reference]] = []

    async def run(self) -> None:
        while level := self._graph.take_fresh():
            for finding in level:
                await self._reconsider(finding)
            level = [finding for finding in level if self._goes_on(finding)]
            storing = [finding for finding in level if _stores_causes(finding)]
            level = [finding for finding in level if not _stores_causes(finding)]
            if storing and not self._confined:
                await self._deepen_stored(storing)
            if level:
                await self._read_events(level)
                await self._follow_owned(level)
                await self._follow_references(level)
                for finding in level:
                    await self._follow_special(finding)
        await self._blame_missing()

    def _goes_on(self, finding: Finding) -> bool:
        if finding.verdict == "ready":
            return self._seeks_hidden and _may_hide_failure(finding)
        if finding.verdict == "suspended" or finding.reason == "GenerationNotObserved":
            return False
        if follows_contract(finding.obj):
            # Its tree is all that fails. Only the objects that the tree names can add depth.
            return not self._confined and (finding.verdict != "failing" or bool(finding.below))
        return True

    async def _reconsider(self, finding: Finding) -> None:
        """Correct the verdicts that an object alone cannot get right."""
        if finding.reason == "NoStatus" and not is_built_in(finding.obj):
            if not await self._reader.expects_status(finding.obj):
                finding.verdict, finding.reason, finding.message = "ready", "", ""
                self._seeks_hidden |= finding is self._top and not self._confined
        elif _must_serve(finding) and not self._confined:
            await self._follow_service(finding)

    async def _follow_service(self, service: Finding) -> None:
        selector = selector_of(service.obj)
        if not selector or service.verdict == "terminating" or text_at(service.obj, "spec", "type") == "ExternalName":
            return
        pods = await self._reader.pods(service.object.namespace or "", selector)
        if pods is None:
            return
        pods = [pod for pod in pods if text_at(pod, "status", "phase") not in ("Succeeded", "Failed")]
        if any(self._graph.judge(pod).verdict == "ready" for pod in pods):
            return
        if service.verdict == "ready":
            lack = "is ready among those that match" if pods else "matches"
            service.verdict, service.reason = "progressing", "NoReadyPods"
            service.message = f"no pod {lack} its selector {selector}"
        self._add_all(service, pods)

    async def _read_events(self, level: Sequence[Finding]) -> None:
        wanted = ("progressing", "unknown") if self._confined else ("progressing", "unknown", "failing", "terminating")
        level = [each for each in level if each.verdict in wanted and not follows_contract(each.obj)]
        for finding, events in zip(level, await self._reader.events([each.obj for each in level]), strict=True):
            if events:
                alarms = current_alarms(finding.obj, events, self._reader.now)
                remarks.apply_alarms(finding, alarms, steady=self._confined)
                if group_kind(finding.obj) == _CLAIM and not self._confined:
                    remarks.note_binding(finding, events)

    async def _follow_owned(self, level: Sequence[Finding]) -> None:
        for owner, children in zip(level, await self._reader.owned([each.obj for each in level]), strict=True):
            self._add_all(owner, without_history(owner.obj, children, owner_fails=owner.verdict == "failing"))

    async def _follow_references(self, level: Sequence[Finding]) -> None:
        catalog = await self._reader.catalog()
        edges: list[tuple[Finding, Reference]] = []
        for finding in level:
            named = references(finding.obj, catalog)
            if not self._confined and not is_built_in(finding.obj):
                named += mentions(finding.obj, finding.message, catalog)
            for reference in named:
                if self._may_follow(finding, reference.address):
                    (edges if reference.address.kind.has_status else self._unchecked).append((finding, reference))
        found = await self._reader.fetch({reference.address for _, reference in edges})
        for finding, reference in edges:
            if obj := found.get(reference.address):
                await self._add_referenced(finding, obj)
            elif reference.address in found:
                self._missing.append((finding, reference))

    def _may_follow(self, referrer: Finding, address: Address) -> bool:
        if not self._confined:
            return True
        is_secret = (address.kind.group, address.kind.name) == _SECRET
        return not is_secret and address.namespace is not None and address.namespace == referrer.object.namespace

    async def _add_referenced(self, referrer: Finding, obj: Object) -> None:
        if group_kind(obj) == _SECRET:
            self._redactor.add_secret(obj)
            return
        state = self._graph.judge(obj)
        if says_nothing(state) and not is_built_in(obj):
            return
        ends_here = state.verdict == "ready" and not self._seeks_hidden
        # A pod's node is below it even if it owns the pod, as it does a static one.
        if ends_here or group_kind(obj) == ("", "Node") or identity(obj) not in await self._owners(referrer):
            self._graph.add(referrer, obj)

    async def _owners(self, finding: Finding) -> set[Identity]:
        """Return the owners of `finding` at any distance, as far as they can be read."""
        catalog, owners, generation = await self._reader.catalog(), set[Identity](), [finding.obj]
        for _ in range(MAX_LEVELS):
            addresses = {address for obj in generation for address in owner_addresses(obj, catalog)}
            found = await self._reader.fetch([each for each in addresses if self._may_follow(finding, each)])
            generation = [obj for obj in found.values() if obj and identity(obj) not in owners]
            if not generation:
                break
            owners.update(map(identity, generation))
        return owners

    async def _follow_special(self, finding: Finding) -> None:
        """Follow the edges of built-in kinds that neither an owner nor a name expresses."""
        kind, namespace = group_kind(finding.obj), finding.object.namespace or ""
        if kind == ("", "Pod"):
            remarks.note_blocked_update(finding)
        elif kind == DEPLOYMENT and text_at(finding.obj, "spec", "strategy", "type") == "Recreate":
            await self._follow_leaving_pods(finding)
        elif kind == _NAMESPACE:
            if not self._confined:
                self._add_all(finding, await self._reader.contents(finding.object.name))
            if all(each.rank < finding.rank for each in finding.below):
                remarks.explain_namespace(finding)
        elif self._confined:
            return
        elif kind == _CLAIM and finding.verdict == "terminating":
            remarks.note_claim_users(finding, await self._reader.pods(namespace, "") or ())
        elif kind == ("policy", "PodDisruptionBudget") and (selector := selector_of(finding.obj)):
            self._add_all(finding, await self._reader.pods(namespace, selector) or ())

    async def _follow_leaving_pods(self, deployment: Finding) -> None:
        """A Recreate waits for the old pods to go, and their ReplicaSet has already stopped counting them."""
        if all(each.verdict == "ready" for each in deployment.below):
            emptied = [each.obj for each in deployment.below if count_at(each.obj, "spec", "replicas", default=1) == 0]
            pods = [pod for pods in await self._reader.owned(emptied) for pod in pods]
            self._add_all(deployment, [pod for pod in pods if text_at(pod, "metadata", "deletionTimestamp")])

    async def _deepen_stored(self, level: Sequence[Finding]) -> None:
        leaves = {
            leaf: _address(leaf.object)
            for finding in level
            for leaf in finding.reachable()
            # A leaf that only inherits its object is already that object's own word.
            if not leaf.below and leaf.stored and leaf.stored.object not in (None, finding.object)
        }
        found = await self._reader.fetch([each for each in leaves.values() if each.kind.name != "Secret"])
        for leaf, address in leaves.items():
            if obj := found.get(address):
                self._graph.deepen(leaf, obj)

    async def _blame_missing(self) -> None:
        """Make a cause of each required object that does not exist, if nothing else is failing."""
        unchecked = [edge for edge in self._unchecked if self._would_miss(*edge)]
        missing = [edge for edge in self._missing if self._would_miss(*edge)]
        if not (unchecked or missing) or any(each.verdict == "failing" for each in self._top.reachable()):
            return
        found = await self._reader.fetch({reference.address for _, reference in unchecked})
        missing += [edge for edge in unchecked if found.get(edge[1].address, True) is None]
        blamed: dict[Address, Finding] = {}
        for referrer, (address, field, _) in missing:
            ref = _ref(address)
            message = f'{ref.kind} "{ref.name}" does not exist, and {referrer.object} names it in {field}'
            fresh = Finding(ref, "failing", "NotFound", message, parent=referrer, depth=referrer.depth + 1)
            referrer.below.append(blamed.setdefault(address, fresh))

    def _would_miss(self, referrer: Finding, reference: Reference) -> bool:
        if reference.need == "optional" or referrer.verdict == "ready" or group_kind(self._top.obj) == _NAMESPACE:
            return False
        if is_built_in(referrer.obj) and (self._confined or referrer.verdict == "terminating"):
            return False  # Its controller says so in an Event; or it is going, and needs nothing more.
        return reference.need == "required" or all(each.verdict == "ready" for each in referrer.below)

    def _add_all(self, parent: Finding, objects: Sequence[Object]) -> None:
        for obj in sorted(objects, key=lambda each: (text_at(each, "kind"), text_at(each, "metadata", "name"))):
            self._graph.add(parent, obj)

    def conclude(self, strict: bool) -> Diagnosis:
        top = self._top
        _respect_contract(top)
        culprits = root_causes(top, in_stored_order=top.stored is not None)
        fails = bool(culprits) and culprits[0].verdict == "failing"
        if top.verdict == "ready" and not fails:
            culprits = []
        for finding in {each for culprit in culprits for each in culprit.path()}:
            self._redact(finding)
        causes = tuple(map(as_cause, culprits))
        rises = fails and top.verdict in ("progressing", "unknown", "ready" if strict else "")
        verdict = "failing" if rises else top.verdict
        return Diagnosis(
            verdict=verdict,
            object=top.object,
            terminal=top.terminal,
            failure=self._failure(culprits) if verdict == "failing" else None,
            root_causes=() if verdict == "ready" else causes,
            hidden=causes if top.verdict == "ready" else (),
            unseen=(*self._reader.unseen, *self._graph.limits),
            absent=tuple(self._reader.absent),
            _top=top,
            _culprits=tuple(culprits),
        )

    def _redact(self, finding: Finding) -> None:
        finding.message, *finding.notes = map(self._redactor.text, (finding.message, *finding.notes))
        if not self._confined:
            texts = (clip(text, max_bytes=MAX_MESSAGE_BYTES) for text in (finding.message, *finding.notes))
            finding.message, *finding.notes = texts

    def _failure(self, culprits: Sequence[Finding]) -> Cause:
        failure = failure_tree(self._top, culprits)
        if any(each.stored for culprit in culprits for each in culprit.path()):
            failure = self._redactor.tree(failure)
        return failure if self._confined else bound(failure)


def _stores_causes(finding: Finding) -> bool:
    return bool(finding.below) and finding.below[0].stored is not None and not finding.below[0].obj


def _must_serve(finding: Finding) -> bool:
    """Whether `finding` is a Service that is of no use here without a ready pod."""
    asked_for = not finding.parent or finding.parent.object.kind == "APIService"
    return asked_for and group_kind(finding.obj) == _SERVICE


def _may_hide_failure(finding: Finding) -> bool:
    if finding.verdict != "ready":
        return False
    if group_kind(finding.obj) == CRON_JOB:
        return bool(list_at(finding.obj, "status", "active"))  # A run that can never start is active for ever.
    return not is_built_in(finding.obj) and not follows_contract(finding.obj)


def _respect_contract(top: Finding) -> None:
    """Drop the failures below an object that keeps the contract and reports none: it has judged them itself."""
    keepers = [each for each in top.reachable() if each.below and not each.stored and follows_contract(each.obj)]
    for keeper in reversed(keepers):
        worst = worst_below(keeper)
        keeper.below = [each for each in keeper.below if max(each.rank, worst[each]) < RANK["failing"]]
    if keepers:
        _reattach(top)


def _reattach(top: Finding) -> None:
    """Give a new parent to each finding that is still reached, though no longer by the way that it was found."""
    placed, queue = {top}, [top]
    for parent in queue:
        for child in parent.below:
            if child not in placed:
                child.parent, child.depth = parent, parent.depth + 1
                placed.add(child)
                queue.append(child)


def _address(ref: ObjectRef) -> Address:
    return Address(Kind(ref.api_version, ref.kind, ref.namespace is not None), ref.namespace, ref.name)


def _ref(address: Address) -> ObjectRef:
    kind, namespace, name = address
    return ObjectRef(api_version=kind.api_version, kind=kind.name, namespace=namespace, name=name)
