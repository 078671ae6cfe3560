"""Deciding who may call the agent."""

from __future__ import annotations

import hmac
from typing import Any, Protocol

from grpc import StatusCode

import upwell
from upwell.operators.stack.agent.protocol import audience

_GROUP = "stack.upwell.dev"


class Refused(Exception):
    """The caller is not let in."""

    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code


class Guard(Protocol):
    """A way to check bearer tokens."""

    async def admit(self, token: str) -> None:
        """Return if `token` may use this agent, or raise `Refused`."""


class TokenGuard:
    """Admits whoever knows the token that this agent was started with."""

    def __init__(self, token: str) -> None:
        self._token = token.encode()

    async def admit(self, token: str) -> None:
        if not hmac.compare_digest(token.encode(), self._token):
            raise Refused(StatusCode.UNAUTHENTICATED, "the token is not this workspace's")


class KubeGuard:
    """Admits a service account whose token was made for this Workspace, and that may `use` its `rpc` subresource."""

    def __init__(self, client: upwell.Client, namespace: str, name: str) -> None:
        self._client = client
        self._namespace = namespace
        self._name = name

    async def admit(self, token: str) -> None:
        await self._authorize(await self._authenticate(token))

    async def _authenticate(self, token: str) -> dict[str, Any]:
        wanted = audience(self._namespace, self._name)
        status = await self._review("authentication.k8s.io/v1", "TokenReview", {"token": token, "audiences": [wanted]})
        # An authenticator that knows nothing of audiences accepts any token, and lists none.
        if not status.get("authenticated") or wanted not in status.get("audiences", ()):
            raise Refused(StatusCode.UNAUTHENTICATED, f"the token is not valid for the audience {wanted}")
        user: dict[str, Any] = status["user"]
        return user

    async def _authorize(self, user: dict[str, Any]) -> None:
        attributes = {"group": _GROUP, "resource": "workspaces", "subresource": "rpc", "verb": "use"}
        spec: dict[str, Any] = {
            "user": user["username"],
            "resourceAttributes": attributes | {"namespace": self._namespace, "name": self._name},
            **{key: user[key] for key in ("uid", "groups", "extra") if key in user},
        }
        if not (await self._review("authorization.k8s.io/v1", "SubjectAccessReview", spec)).get("allowed"):
            raise Refused(
                StatusCode.PERMISSION_DENIED,
                f"{user['username']} may not use this workspace; grant it the verb `use` on workspaces/rpc "
                f"in the API group {_GROUP}, in the namespace {self._namespace}",
            )

    async def _review(self, api_version: str, kind: str, spec: dict[str, Any]) -> dict[str, Any]:
        try:
            review = await self._client.create({"apiVersion": api_version, "kind": kind, "metadata": {}, "spec": spec})
        except upwell.ApiError as error:
            message = f"the agent cannot check its caller: {error.message}"
            if error.code not in (401, 403):
                raise Refused(StatusCode.UNAVAILABLE, message) from None
            advice = "bind the ClusterRole system:auth-delegator to the workspace's service account"
            raise Refused(StatusCode.UNAUTHENTICATED, f"{message}; {advice}") from None
        status: dict[str, Any] = review.get("status", {})
        return status
