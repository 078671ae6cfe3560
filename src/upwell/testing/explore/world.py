"""All that one trial acts on: a namespace, the operators in it, and the controllers of other people's kinds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime

from upwell.healthcheck import HealthRules, follows_contract, is_built_in
from upwell.healthcheck.verdict import Health, Options
from upwell.kube import ApiError
from upwell.local import ControlPlane
from upwell.model import Model
from upwell.objects.fields import Object, count_at, group_kind, map_at, maps_at, texts_at
from upwell.runtime.declare.reconciler import Reconciler
from upwell.runtime.declare.rights import kind_name, kind_of
from upwell.runtime.operator import Operator, reconcilers_of
from upwell.testing.cluster import Cluster
from upwell.testing.explore.attempts import Attempts
from upwell.testing.explore.record import Key, Record, is_terminating, uid
from upwell.testing.explore.traffic import Traffic, Write
from upwell.testing.running import Running
from upwell.testing.waiting import eventually

CRD = "apiextensions.k8s.io/v1/CustomResourceDefinition"
StatusOf = Callable[[Object, bool], Mapping[str, object] | None]


class HastyCluster(Cluster):
    _grace = 0  # A restart waits for no attempt.


class Process:
    """An operator behind a proxy of its own."""

    _running: Running

    def __init__(self, world: "World", operator: Operator, traffic: Traffic, options: Sequence[Model]) -> None:
        self._world = world
        self._options = options
        self.name = operator.name
        self.attempts = Attempts(operator, world.record)
        self.traffic = traffic
        self.is_up = False

    async def start(self) -> None:
        self.attempts.restarted()
        self.traffic.watched.clear()
        self._running = await self._world.cluster.run(
            self.attempts.operator,
            options=self._options,
            kubeconfig=self.traffic.kubeconfig,
            all_namespaces=self._world.is_cluster_wide,
            install_crds=False,
            check=False,
        )
        self.is_up = True

    def kill(self) -> None:
        """Cut the operator off and cancel it. `stop` waits for its end."""
        self.is_up = False
        self.traffic.refuse(503)
        self._running.kill()

    async def stop(self) -> None:
        self.is_up = False
        await self._running.stop()
        self.traffic.restore()

    async def cause_of_death(self) -> Exception | None:
        """Return the error with which the operator has ended by itself, if it has."""
        if self.is_up and self._running._task.done():
            try:
                await self.stop()
            except Exception as error:
                return error
        return None

    def writes_to(self, key: Key, *, since: float) -> Iterator[Write]:
        for write in self.traffic.granted:
            request = write.request
            if request.name == key.name and request.arrived >= since and self._world.record.key_of(request) == key:
                yield write


class World:
    """Is filled by `open`, and emptied when `stack` closes."""

    cluster: Cluster
    record: Record
    main: Process

    def __init__(self, plane: ControlPlane, stack: AsyncExitStack, status_of: StatusOf | None) -> None:
        self._plane = plane
        self._stack = stack
        self._status_of = status_of or ready_condition
        self.is_cluster_wide = False
        self.processes: list[Process] = []
        self.on_process: Callable[[Process], None] = lambda process: None
        self.examples: list[tuple[Key, Object]] = []
        self.applied: dict[Key, int] = {}
        """The index of the example that each object was last given."""
        self.has_status: dict[tuple[str, str], bool] = {}
        """For each kind that the operator reconciles, whether it is its own."""
        self.failed: dict[Key, Key | None] = {}
        """The children that were made to fail; a workload with the pod that was broken for that."""
        self.tampered: set[Key] = set()
        self.copies: set[Key] = set()
        self.orphaning: dict[str, float] = {}
        """The uids of the objects that were deleted with `--cascade=orphan`. An operator that started before the time
        that is given can know of that."""
        self._rules = HealthRules()
        self._reconcilers: dict[tuple[str, str], list[Reconciler]] = {}
        self._is_custom: dict[tuple[str, str], bool] = {}
        self._reported: dict[Key, tuple[str, int, bool]] = {}

    async def open(self, operator: Operator) -> None:
        self.cluster = await self._stack.enter_async_context(HastyCluster(self._plane))
        self.record = await self._stack.enter_async_context(Record(self.cluster.client))
        for reconciler in reconcilers_of(operator):
            scope = await self.record.follow(kind_name(reconciler.kind), self.cluster.namespace)
            self.has_status[scope[:2]] = reconciler.own_type is not None
            self._reconcilers.setdefault(scope[:2], []).append(reconciler)
            self._rules = reconciler.scope.rules
            self.is_cluster_wide |= not scope.namespace

    async def run(self, operator: Operator, options: Sequence[Model] = ()) -> Process:
        traffic = await self._stack.enter_async_context(Traffic(self._plane, self.cluster.kubeconfig))
        process = Process(self, operator, traffic, options)
        self.on_process(process)
        await process.start()
        self._stack.push_async_callback(process.stop)
        self.processes.append(process)
        return process

    async def add_example(self, manifest: Object) -> None:
        metadata = manifest["metadata"]
        namespace = metadata.get("namespace") or self.cluster.namespace
        self.examples.append((await self.record.follow(kind_of(manifest), namespace, metadata["name"]), manifest))

    async def apply_example(self, key: Key, index: int) -> None:
        """Give the object `key` the content of an example, which may have another name."""
        manifest = self.examples[index][1]
        where = {"name": key.name} | ({"namespace": key.namespace} if key.namespace else {})
        await self.cluster.apply(manifest | {"metadata": manifest["metadata"] | where})
        self.applied[key] = index

    def first_examples(self) -> dict[Key, int]:
        """Return the index of each object's first example."""
        keys = [key for key, _ in self.examples]
        return {key: keys.index(key) for key in keys}

    def parents(self) -> dict[Key, Object]:
        """Return the objects that the operator reconciles."""
        return {key: obj for key, obj in self.candidates().items() if self.reconcilers_for(key, obj)}

    def candidates(self) -> dict[Key, Object]:
        """Return the objects of the reconciled kinds, selected or not."""
        return {
            key: obj
            for key, obj in self.record.objects.items()
            if key[:2] in self.has_status and key.namespace in ("", self.cluster.namespace)
        }

    def has_left(self, parent: str, *, since: int = 0) -> bool:
        """Whether the object with this uid has been outside every selection after that revision."""
        for version, obj in self.record.versions.items():
            if version > since and uid(obj) == parent:
                reconcilers = self._reconcilers.get(group_kind(obj), ())
                if not any(_selects(each, obj) for each in reconcilers):
                    return True
        return False

    def reconcilers_for(self, key: Key, obj: Object, *, selecting: bool = True) -> list[Reconciler]:
        """Return the declarations whose selection holds `obj`, or else those of its kind whose selection does not."""
        return [each for each in self._reconcilers.get(key[:2], ()) if _selects(each, obj) == selecting]

    def expects_attempt(self, key: Key, obj: Object) -> bool:
        """Whether a handler is to be called for this object."""
        finalizers = texts_at(obj, "metadata", "finalizers")
        return any(not is_terminating(obj) or each.finalizer in finalizers for each in self.reconcilers_for(key, obj))

    def related(self) -> dict[Key, Key]:
        """Return what the latest attempts applied or read, if it exists, each with the object that they were at."""
        latest = (attempt for key in self.parents() if (attempt := self.main.attempts.latest.get(key)))
        return {key: attempt.key for attempt in latest for key in attempt.related if key in self.record.objects}

    def health_of(self, child: Object) -> Health:
        """Return the verdict on a child, under the operator's own rules if it has any."""
        return self._rules.judge(child, Options())

    def is_unready(self, child: Object | None) -> bool:
        """Whether a child is surely not ready. A custom object with no conditions may be ready by existing."""
        if child is None:
            return True
        verdict = self.health_of(child).verdict
        if verdict == "progressing":
            return bool(is_built_in(child) or follows_contract(child) or maps_at(child, "status", "conditions"))
        return verdict not in ("ready", "unknown")

    def label(self, key: Key) -> str:
        """Return how a script names an object, which is the same in every trial's namespace."""
        home = self.cluster.namespace
        parts = (key.kind, "" if key.namespace == home else key.namespace, key.name)
        return "/".join(filter(None, parts)).replace(home, "NAMESPACE")

    def is_simulated(self, key: Key) -> bool:
        """Whether no controller runs for this object, so that its status is ours to write."""
        return key in self._reported

    async def report_statuses(self) -> bool:
        """Write what the controllers of other people's custom kinds would, and return whether anything was due."""
        due = False
        for key in self.related():
            obj, resource = self.record.objects.get(key), self.record.resource(key)
            if obj is None or self.has_status.get(key[:2]) or "status" not in resource.subresources:
                continue
            if key[:2] not in self._is_custom:
                self._is_custom[key[:2]] = bool(await self.cluster.client.get(CRD, f"{resource.plural}.{key.group}"))
            state = uid(obj), count_at(obj, "metadata", "generation"), key not in self.failed
            if self._is_custom[key[:2]] and self._reported.get(key) != state:
                status = self._status_of(obj, state[2])
                if status is not None:
                    self._reported[key], due = state, True
                    await self._write_status(key, status)
        return due

    async def _write_status(self, key: Key, status: Mapping[str, object]) -> None:
        client, resource = self.cluster.client, self.record.resource(key)
        try:
            await client.patch(resource, key.name, {"status": status}, namespace=key.namespace, subresource="status")
        except ApiError as error:
            if error.code == 422:
                raise ValueError(
                    f"the status for {key} was refused; give explore a status= function: {error}"
                ) from None
            if error.code != 404:
                raise
        await eventually(lambda: self.record.has_caught_up(key))

    async def clean_up(self) -> bool:
        """Stop the operators, remove what the namespace would not take with it, and return whether there was any."""
        for process in self.processes:
            await process.stop()
        keys = {*self.applied, *self.copies, *(key for key in self.candidates() if key.namespace)}
        for process in self.processes:
            keys |= await self._created_by(process)
        for key in sorted(keys):
            with suppress(ApiError):
                await self._remove(key)
        return any(self.cluster.namespace not in f"{key.namespace}/{key.name}" for key in keys)

    async def _created_by(self, process: Process) -> set[Key]:
        created = (write for write in process.traffic.granted if write.request.code == 201)
        return {
            await self.record.follow(kind_of(write.answer), write.request.namespace, write.answer["metadata"]["name"])
            for write in created
            if write.request.namespace != self.cluster.namespace
        }

    async def _remove(self, key: Key) -> None:
        client, resource = self.cluster.client, self.record.resource(key)
        if key[:2] in self.has_status:
            await client.patch(resource, key.name, {"metadata": {"finalizers": None}}, namespace=key.namespace)
        if key.namespace != self.cluster.namespace:
            await client.delete(resource, key.name, namespace=key.namespace)

            async def the_next_trial_can_use_its_name() -> bool:
                return await self.record.fetch(key) is None

            await eventually(the_next_trial_can_use_its_name)


def _selects(reconciler: Reconciler, obj: Object) -> bool:
    kind, selection = reconciler.kind, reconciler.selection
    if not selection.has_labels(map_at(obj, "metadata", "labels")):
        return False
    try:
        return selection.when is None or selection.accepts(obj if isinstance(kind, str) else kind.from_dict(obj))
    except Exception:  # Then it is the handler's, and fails.
        return True


def ready_condition(obj: Object, healthy: bool) -> dict[str, object]:
    """Return a status in the shape that most controllers write."""
    generation = count_at(obj, "metadata", "generation")
    condition = {
        "type": "Ready",
        "status": str(healthy),
        "reason": "Succeeded" if healthy else "SimulatedFailure",
        "message": "" if healthy else "explore made it fail",
        "observedGeneration": generation,
        "lastTransitionTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
    }
    return {"observedGeneration": generation, "conditions": [condition]}
