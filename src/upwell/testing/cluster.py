"""One test's view of a control plane."""

import os
import secrets
import sys
import tempfile
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from subprocess import CompletedProcess
from typing import TYPE_CHECKING, Self

from upwell.errors import SetupError
from upwell.kube import Client, load_config
from upwell.local import ControlPlane, NodeSimulator, program
from upwell.local.ports import LOOPBACK, reserve_port
from upwell.local.workspace import Workspace
from upwell.model import Model, Resource
from upwell.testing.account import Account, Rules, open_account
from upwell.testing.audit import AuditLog
from upwell.testing.commands import UPWELL, Spawned, run_command
from upwell.testing.contract import Contract, TrackingClient
from upwell.testing.kubeconfigs import derive_kubeconfig
from upwell.testing.objects import Objects
from upwell.testing.proxy import Proxy
from upwell.testing.relay import Relay
from upwell.testing.request import Request
from upwell.testing.running import Running

if TYPE_CHECKING:
    from upwell.runtime.operator import Operator


class Cluster(Objects):
    """A fresh namespace on a running control plane, for use in `async with`; the `cluster` fixture is one.

    Whatever it starts is stopped when the block ends, and the control plane is left healthy for the next test.

    Args:
        plane: A control plane that is running.

    Raises:
        AssertionError: At the end of the block, if the status contract was breached.
    """

    kubeconfig: Path
    """The administrator's, with the test's namespace as its default."""

    contract: Contract
    """Checks each status that the test's operators write. A breach fails the test when the block ends."""

    _grace: float = 5

    def __init__(self, plane: ControlPlane) -> None:
        self.plane = plane
        self.namespace = f"test-{secrets.token_hex(4)}"
        self._kubectl: Path | None = None
        self._may_have_webhooks = False

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=self.plane.folder)))
            self.kubeconfig = derive_kubeconfig(self.plane.kubeconfig, self._folder, namespace=self.namespace)
            self.client = await stack.enter_async_context(TrackingClient(load_config(self.kubeconfig)))
            self.contract = await stack.enter_async_context(Contract(self.client))
            self._audit = AuditLog(self.plane.audit_log, self.client) if self.plane.audit_log else None
            await self.client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}})
            stack.push_async_callback(self._delete_namespace)
            stack.push_async_callback(self._forget_webhooks)
            # Pods are refused until this exists, and the controller manager would be a moment late with it.
            await self.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        __tracebackhide__ = True
        async with self._stack:
            await self.plane.start_api_server()  # The test may have ended with it stopped.
            if error_type is None:
                await self.contract.verify()

    @property
    def node(self) -> NodeSimulator:
        """The simulated nodes. What a test tells them is undone when it ends. Raises under `real_node`."""
        return self.plane.node

    async def install(self, *kinds: type[Resource]) -> None:
        """Install the CRDs of `kinds`, and wait until they are served. They stay for later tests.

        Args:
            *kinds: `Resource` classes. Of several versions of one kind, the first is stored.

        Raises:
            SetupError: A class has no CRD, or the API server refuses it.
        """
        from upwell.runtime.process.crds import install_crds

        await install_crds(self.client, kinds)

    async def run(
        self,
        *operators: "Operator",
        options: Iterable[Model] = (),
        kubeconfig: Path | None = None,
        all_namespaces: bool = False,
        install_crds: bool = True,
        check: bool = True,
    ) -> Running:
        """Run operators in this process, on the test's namespace, and return once they are watching.

        Args:
            *operators: They share one client and one cache.
            options: Instances of their option models.
            kubeconfig: Gives the identity and the server to use, such as an account's or a proxy's. By default the
                administrator's.
            all_namespaces: Watch every namespace.
            install_crds: Install their CRDs first, with the administrator's rights whatever `kubeconfig` is.
            check: Have `contract` watch their kinds.

        Raises:
            SetupError: They cannot start.

        Example:
            ```python
            running = await cluster.run(operator)
            await running.stop()
            ```
        """
        from upwell.runtime.declare.webhooks import Webhooks
        from upwell.runtime.operator import hooks_of, reconcilers_of
        from upwell.runtime.process.serve import serve

        if install_crds:
            await self.install(*(kind for operator in operators for kind in operator.kinds))
        user_agent = f"upwell-test-operator/{secrets.token_hex(4)}"
        namespace, flags = None if all_namespaces else self.namespace, tuple(options)
        if check:
            kinds = (each.own_type for operator in operators for each in reconcilers_of(operator))
            await self.contract._watch_operated(filter(None, kinds), namespace)
        kubeconfig = await self._route(kubeconfig)
        webhooks = None
        if hooks_of(operators):
            webhooks = Webhooks(host=LOOPBACK, listen=self._webhook_address(), registrar=load_config(self.kubeconfig))

        @asynccontextmanager
        async def serving() -> AsyncIterator[None]:
            async with (
                Client(load_config(kubeconfig or self.kubeconfig), user_agent=user_agent) as client,
                serve(
                    *operators, client=client, namespace=namespace, options=flags, webhooks=webhooks, grace=self._grace
                ),
            ):
                yield

        running = Running(serving, partial(self.requests, user_agent=user_agent))
        self._started(running, kubeconfig)
        self._stack.push_async_callback(running.stop)
        await running._wait_until_started()
        return running

    async def spawn(
        self,
        *run_args: str | Path,
        kubeconfig: Path | None = None,
        env: Mapping[str, str] | None = None,
        check: bool = True,
    ) -> Spawned:
        """Start `upwell run` with these arguments, and return at once. Its log is shown if the test fails.

        Args:
            *run_args: What follows `upwell run`.
            kubeconfig: Gives the identity and the server to use, such as an account's or a proxy's. By default the
                administrator's.
            env: Variables to add to this process's.
            check: Have `contract` watch every kind whose CRD upwell generated.
        """
        from upwell.runtime.declare.webhooks import HOST_VARIABLE, LISTEN_VARIABLE

        if check:
            await self.contract._watch_generated_kinds()
        kubeconfig = await self._route(kubeconfig)
        workspace = self._stack.enter_context(Workspace())
        if not any(str(argument).startswith("--webhook-") for argument in run_args):
            env = {HOST_VARIABLE: LOOPBACK, LISTEN_VARIABLE: self._webhook_address(), **(env or {})}
        process = Spawned(partial(workspace.start, [*UPWELL, "run", *run_args], env=self._environment(kubeconfig, env)))
        self._started(process, kubeconfig)
        self._stack.callback(lambda: print(f"upwell run, pid {process.pid}:\n{process.log}", file=sys.stderr))
        return process

    async def upwell(
        self,
        *args: str | Path,
        kubeconfig: Path | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str = "",
        timeout: float = 120,
    ) -> CompletedProcess[str]:
        """Run the `upwell` command against this cluster and namespace. A failure is in `returncode`, not raised.

        Args:
            *args: The command's arguments.
            kubeconfig: Gives the identity and the server to use, such as an account's or a proxy's. By default the
                administrator's.
            env: Variables to add to this process's.
            stdin: Its input.
            timeout: Seconds until it is killed.

        Raises:
            AssertionError: It did not end in time.
        """
        return await run_command([*UPWELL, *args], env=self._environment(kubeconfig, env), stdin=stdin, timeout=timeout)

    async def kubectl(
        self,
        *args: str | Path,
        kubeconfig: Path | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str = "",
        timeout: float = 120,
    ) -> CompletedProcess[str]:
        """Run a kubectl of the API server's minor version, with the arguments and the errors of `upwell`."""
        self._kubectl = self._kubectl or await program("kubectl", self.plane.version.rpartition(".")[0])
        command = [self._kubectl, *args]
        return await run_command(command, env=self._environment(kubeconfig, env), stdin=stdin, timeout=timeout)

    async def account(self, rules: Rules, *, namespaced: bool = False) -> Account:
        """Return a ServiceAccount with just these RBAC rules, once they are in force.

        Args:
            rules: As in a Role, or from `rbac_rules`.
            namespaced: Grant them only in the test's namespace.

        Raises:
            ApiError: A rule is malformed.
        """
        account = open_account(self.client, self.kubeconfig, rules, namespaced=namespaced)
        return await self._stack.enter_async_context(account)

    async def relay(self, *, kubeconfig: Path | None = None) -> Relay:
        """Return a TCP relay to the API server that can be made to fail.

        Args:
            kubeconfig: Gives its clients' identity. By default the administrator's.
        """
        return await self._stack.enter_async_context(Relay(self.plane.server, kubeconfig or self.kubeconfig))

    async def proxy(self, *, kubeconfig: Path | None = None) -> Proxy:
        """Return a proxy to the API server that records requests and fails chosen ones.

        Args:
            kubeconfig: Gives its clients' rights. By default the administrator's.
        """
        return await self._stack.enter_async_context(Proxy(self.plane, kubeconfig or self.kubeconfig))

    async def requests(self, *, user_agent: str | None = None, user: str | None = None) -> list[Request]:
        """Return what the API server's audit log recorded during this test.

        Args:
            user_agent: Only the requests whose user agent starts with this.
            user: Only this user's.

        Raises:
            SetupError: The control plane has no audit log.
        """
        if self._audit is None:
            raise SetupError("this control plane records no requests: start it with audit=True")
        return [
            request
            for request in await self._audit.read()
            if request.user_agent.startswith(user_agent or "") and user in (None, request.user)
        ]

    async def _route(self, kubeconfig: Path | None) -> Path | None:
        """Return the kubeconfig that an operator gets. A sweep puts its proxy in between."""
        return kubeconfig

    def _started(self, operator: Running | Spawned, kubeconfig: Path | None) -> None:
        """Called before an operator can make its first request. A sweep arranges its crash here."""

    def _environment(self, kubeconfig: Path | None, extra: Mapping[str, str] | None) -> dict[str, str]:
        ours = {"KUBECONFIG": str(kubeconfig or self.kubeconfig), "KUBECACHEDIR": str(self._folder / "kubectl")}
        return {**os.environ, "PYTHONUNBUFFERED": "1", **ours, **(extra or {})}

    def _webhook_address(self) -> str:
        """Return a new loopback address that the API server can call, even from a real node's seal."""
        self._may_have_webhooks = True
        port = self._stack.enter_context(reserve_port())
        self.plane.allow_port(port)
        return f"{LOOPBACK}:{port}"

    async def _forget_webhooks(self) -> None:
        """Leave no webhook that nobody answers: it would hold up later tests, and the deletion of namespaces."""
        if self._may_have_webhooks:
            from upwell.runtime.webhooks.direct import forget_registrations

            await forget_registrations(self.client)

    async def _delete_namespace(self) -> None:
        await self.client.delete("v1/Namespace", self.namespace)
        # The namespace takes seconds to go. Its pods go now, and nothing can replace them in a terminating namespace.
        pods = (await self.client.resolve("v1/Pod")).path(self.namespace)
        await self.client.request("DELETE", pods, params={"gracePeriodSeconds": "0"})
        if self.plane.has_controllers and not self.plane.has_real_node:
            self.node.reset()
