"""The gRPC client of an agent."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message

from upwell import Api, ApiError, Cause, Failure, ObjectRef
from upwell.operators.stack.agent.agent_pb2 import Progress, PulumiErrorInfo
from upwell.operators.stack.agent.agent_pb2 import ProjectInfo as Project
from upwell.operators.stack.agent.protocol import KEEPALIVE_MS, MESSAGE_LIMIT, SERVICE, audience, message_class
from upwell.operators.stack.kinds.common import ProjectInfo
from upwell.operators.stack.retries import Retry, retry_class

AGENT_HOST = "agent.stack.upwell.dev"
"""The name in every agent's certificate. Each Workspace has an authority of its own, which tells them apart."""

M = TypeVar("M", bound=Message)

_OPTIONS = (
    MESSAGE_LIMIT,
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # A new channel must not inherit the backoff of an old one.
    # A run can be silent for a long time, and a node can vanish without closing its connections.
    ("grpc.keepalive_time_ms", KEEPALIVE_MS),
    ("grpc.http2.max_pings_without_data", 0),
)
_REASONS = {grpc.StatusCode.UNAUTHENTICATED: "Unauthenticated", grpc.StatusCode.PERMISSION_DENIED: "PermissionDenied"}
_TOKEN_SECONDS = 600  # The shortest life that Kubernetes gives a token.


@dataclass(frozen=True, slots=True)
class Endpoint:
    """How to reach one agent."""

    address: str
    instance: str
    """Differs for every process."""
    token: Callable[[], Awaitable[str]] = field(compare=False)
    is_gone: Callable[[], bool] = field(compare=False, default=lambda: False)
    """Whether it is known that the agent has exited."""
    authority: str | None = None
    """What signed the agent's certificate, as PEM. Without one there is no TLS, as on loopback."""
    log_file: str | None = None


class CallFailed(Failure):
    """The agent was not reached, or refused its caller."""

    def __init__(self, code: grpc.StatusCode, details: str | None) -> None:
        # gRPC's own words for a lost connection differ from try to try, which would keep the status changing.
        lost = code is grpc.StatusCode.UNAVAILABLE and "cannot check its caller" not in (details or "")
        message = "the workspace's agent cannot be reached" if lost else details or code.name
        if lost and re.search("(?i)(ssl|tls) handshake|certificate", details or ""):
            message = "the workspace's agent does not show its certificate; is it of the operator's release?"
        super().__init__(_REASONS.get(code, "ConnectionFailed"), message)
        self.code = code


class Connection:
    """Calls by the names in `agent.proto`. Both methods raise `CallFailed`."""

    def __init__(self, channel: grpc.aio.Channel, endpoint: Endpoint) -> None:
        self._channel = channel
        self._endpoint = endpoint

    async def call(self, method: str, request: Message, result: type[M], *, timeout: float) -> M:
        """Return the agent's result, which may hold an `error`."""
        assert result is message_class(SERVICE.methods_by_name[method].output_type)
        stub = self._channel.unary_unary(_path(method), type(request).SerializeToString, result.FromString)
        try:
            return await stub(request, metadata=await self._metadata(), timeout=timeout)
        except grpc.aio.AioRpcError as error:
            raise CallFailed(error.code(), error.details()) from None

    async def stream(self, method: str, request: Message) -> AsyncIterator[Progress]:
        """Yield an operation's events, and then its result."""
        stub = self._channel.unary_stream(_path(method), type(request).SerializeToString, Progress.FromString)
        try:
            async for progress in stub(request, metadata=await self._metadata()):
                yield progress
        except grpc.aio.AioRpcError as error:
            raise CallFailed(error.code(), error.details()) from None

    async def _metadata(self) -> tuple[tuple[str, str]]:
        return (("authorization", f"Bearer {await self._endpoint.token()}"),)


@asynccontextmanager
async def connect(endpoint: Endpoint) -> AsyncIterator[Connection]:
    """Open a channel for the length of the block."""
    if endpoint.authority:
        trusted = grpc.ssl_channel_credentials(endpoint.authority.encode())
        options = (*_OPTIONS, ("grpc.ssl_target_name_override", AGENT_HOST))
        channel = grpc.aio.secure_channel(endpoint.address, trusted, options)
    else:
        channel = grpc.aio.insecure_channel(endpoint.address, _OPTIONS)
    async with channel:
        yield Connection(channel, endpoint)


def project_from(project: Project) -> ProjectInfo:
    """Return what the agent says of its project, for a status."""
    return ProjectInfo(name=project.name, runtime=project.runtime, backend=project.backend or None)


def cause_from(error: PulumiErrorInfo) -> Cause:
    """Return the agent's error as a tree, which is terminal if the class of its reason is."""
    terminal = retry_class(error.reason) is Retry.NEVER
    causes = tuple(
        Cause(
            reason=cause.reason,
            message=f"{cause.op} {cause.urn}: {cause.message}" if cause.urn else cause.message,
            terminal=terminal,
        )
        for cause in error.causes
    )
    return Cause(reason=error.reason, message=error.message, terminal=terminal, causes=causes)


class MintedToken:
    """Tokens of the operator's own service account that only one Workspace's agent accepts."""

    def __init__(self, api: Api, workspace: ObjectRef) -> None:
        self._api = api
        self._audience = audience(workspace.namespace or "", workspace.name)
        self._token = ""
        self._renew_at = 0.0
        self._minting = asyncio.Lock()

    async def __call__(self) -> str:
        async with self._minting:
            if not self._token or time.monotonic() > self._renew_at:
                try:
                    self._token = await self._mint()
                except ApiError as error:
                    reason = "Unauthenticated" if error.code in (401, 403) else "ConnectionFailed"
                    raise Failure(reason, f"cannot make a token for the workspace's agent: {error.message}") from None
                self._renew_at = time.monotonic() + _TOKEN_SECONDS / 2
        return self._token

    async def _mint(self) -> str:
        review = await self._api.create({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"})
        user = review["status"]["userInfo"]["username"]
        match user.split(":"):
            case ["system", "serviceaccount", namespace, name]:
                account = ObjectRef(api_version="v1", kind="ServiceAccount", namespace=namespace, name=name)
            case _:
                raise Failure("Unauthenticated", f"the operator runs as {user}; this agent wants a service account")
        spec: dict[str, Any] = {"audiences": [self._audience], "expirationSeconds": _TOKEN_SECONDS}
        return str((await self._api.post(account, "token", {"spec": spec}))["status"]["token"])


def _path(method: str) -> str:
    return f"/{SERVICE.full_name}/{method}"
