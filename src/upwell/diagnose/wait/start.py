"""`wait`: from what a caller asks for to the targets and policies of a wait."""

import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from upwell.diagnose.options import configured
from upwell.diagnose.rules import Rules
from upwell.diagnose.targets import Target, Wanted, connected, locate, parse_target
from upwell.diagnose.wait.awaited import Awaited, Selection
from upwell.diagnose.wait.loop import Progress, Wait, WaitResult
from upwell.diagnose.wait.policy import Policy, UntilCondition, UntilDeleted, UntilReady
from upwell.diagnose.walk.scope import USER
from upwell.errors import SetupError
from upwell.healthcheck.heuristics.pause import pause_requested
from upwell.kube import Client
from upwell.objects.fields import int_at
from upwell.objects.selectors import parse_selector
from upwell.status.cause import ObjectRef

_CONDITION = re.compile(r"condition=([\w./-]+)(?:=(true|false|unknown))?", re.IGNORECASE)


async def wait(
    *targets: Target,
    namespace: str | None = None,
    selector: str | None = None,
    all_namespaces: bool = False,
    until: str = "ready",
    timeout: float = 300,
    grace: float = 60,
    settle: float = 5,
    strict: bool = False,
    logs: bool = True,
    rules: Rules | None = None,
    observer: Callable[[Progress], None] | None = None,
    client: Client | None = None,
    kubeconfig: str | Path | None = None,
    context: str | None = None,
) -> WaitResult:
    """Wait until all `targets` are ready at once, or deleted, and stop early if one fails. It only reads.

    How it ended is the result, not an exception. After the start, a lost connection is retried until the `timeout`.

    Args:
        targets: `KIND/NAME` as kubectl reads it, an object, or a reference. One that does not exist yet is awaited.
            An object counts as a manifest: if it asks to be suspended or to have no replicas, that satisfies the wait.
        namespace: For targets that name none; by default the context's.
        selector: With kinds as targets (`pods`, `deploy,sts`): wait for whatever has these labels. "" selects all.
        all_namespaces: Select in every namespace.
        until: `ready`, `deleted`, or `condition=TYPE[=STATUS]` as for kubectl.
        timeout: The seconds to wait. 0 looks once.
        grace: The seconds that a failure may last. A terminal one ends the wait at once.
        settle: The seconds for which a container with no readiness probe must have been up, and for which an object
            that is assumed to get no status must have existed. None with a `timeout` of 0.
        strict: Count a failure that is hidden below a ready object, and never assume that a status will not come.
        logs: Add the telling lines of a failed container's log to its root cause.
        rules: Your own health rules and ignore list: the path of a rules file, or a dict of its content.
        observer: Is told of each change.
        client: An open client, in place of `kubeconfig` and `context`.
        kubeconfig: The file to read, in place of kubectl's.
        context: Its context, in place of the current one.

    Raises:
        SetupError: A target is malformed or of an unknown kind, or the cluster gives no answer at the start.
        ApiError: A target cannot be read at the start.

    Example:
        ```python
        result = await wait("deployment/web", namespace="shop", timeout=600)
        if result.outcome != "reached":
            print(result.diagnosis.root_causes[0].message)
        ```
    """
    wanted = [parse_target(target, namespace) for target in targets]
    _check(wanted, namespace, selector, all_namespaces)
    policy = _policies(until, grace, settle if timeout else 0)
    scope = configured(USER if strict else USER.assuming_ready(), rules=rules, logs=logs)
    async with connected(client, kubeconfig, context) as client:
        named = await _named(client, [*zip(targets, wanted, strict=True)], policy) if selector is None else []
        selections = []
        for kind in dict.fromkeys(kind for each in wanted if not each.name for kind in each.by_kind()):
            resource, ref = await locate(client, kind)
            where, leaving = None if all_namespaces else ref.namespace, until == "deleted"
            selections.append(Selection(resource, where, selector or "", lambda: policy(None), leaving=leaving))
        return await Wait(client, named, selections, scope=scope, strict=strict, observer=observer).run(timeout)


async def wait_by(
    policy: Policy, target: Target, *, timeout: float, observer: Callable[[Progress], None], client: Client
) -> WaitResult:
    """Like `wait`, for one target whose end `policy` decides."""
    awaited = Awaited(*await locate(client, parse_target(target, None)), policy)
    return await Wait(client, [awaited], scope=USER, observer=observer).run(timeout)


def _check(wanted: Collection[Wanted], namespace: str | None, selector: str | None, all_namespaces: bool) -> None:
    if not wanted:
        how = (
            "name an object like deployment/web, or a manifest with -f"
            if selector is None
            else "give a kind, like pods"
        )
        raise SetupError(f"there is nothing to wait for; {how}")
    if release := next((each for each in wanted if each.kind == "helm"), None):
        manifest = f"helm get manifest {release.name or 'NAME'}"
        raise SetupError(f"a Helm release is awaited by its objects; pipe `{manifest}` into `upwell wait -f -`")
    if namespace and all_namespaces:
        raise SetupError("a namespace and all namespaces were both asked for; give -n or -A")
    if selector is not None:
        parse_selector(selector)
        if named := next((each for each in wanted if each.name), None):
            raise SetupError(f"{named.kind}/{named.name} is one object; give only a kind with -l or --all")
    elif nameless := next((each for each in wanted if not each.name), None):
        raise SetupError(f"{nameless.kind!r} does not name an object; write it like deployment/web, or add -l or --all")
    elif all_namespaces:
        raise SetupError("-A needs -l or --all; for a named object give its namespace with -n")


_Policies = Callable[[Collection[ObjectRef] | None], Policy]
"""Makes one target's policy, given what the manifests ask to be idle if the target comes from one."""


def _policies(until: str, grace: float, settle: float) -> _Policies:
    if until == "ready":
        return lambda idle: UntilReady(grace, settle=settle, idle=idle)
    if until == "deleted":
        return lambda _: UntilDeleted(grace)
    if not (condition := _CONDITION.fullmatch(until)):
        raise SetupError(f"cannot wait until {until!r}; choose ready, deleted, or condition=TYPE[=True|False|Unknown]")
    type, status = condition[1], (condition[2] or "true").title()
    return lambda _: UntilCondition(type, status, grace, settle=settle)


async def _named(client: Client, targets: Collection[tuple[Target, Wanted]], policy: _Policies) -> list[Awaited]:
    located = [(await locate(client, wanted), target) for target, wanted in targets]
    manifests = {ref: dict(target) for (_, ref), target in located if isinstance(target, Mapping)}
    idle = [ref for ref, obj in manifests.items() if pause_requested(obj) or int_at(obj, "spec", "replicas") == 0]
    unique = dict.fromkeys(place for place, _ in located)
    return [Awaited(resource, ref, policy(idle if ref in manifests else None)) for resource, ref in unique]
