"""An identity with chosen rights, to test an operator that is refused something."""

import secrets
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import msgspec

from upwell.kube import Client
from upwell.testing.kubeconfigs import derive_kubeconfig
from upwell.testing.waiting import eventually

Rules = Iterable[Mapping[str, Any]]

_RBAC = "rbac.authorization.k8s.io"
_MARKER_GROUP = "testing.upwell.dev"
_TOKEN_SECONDS = 24 * 3600


class Account:
    """A ServiceAccount. `kubeconfig` signs in as it, and `user` is its name in the audit log."""

    def __init__(self, client: Client, name: str, role_kind: str, kubeconfig: Path) -> None:
        self._client = client
        self._name = name
        self._role_kind = role_kind
        self.kubeconfig = kubeconfig
        self.user = f"system:serviceaccount:{client.namespace}:{name}"

    async def grant(self, rules: Rules) -> None:
        """Replace the account's RBAC rules, and wait until the API server enforces the new ones.

        Args:
            rules: As in a Role, or from `rbac_rules`.

        Raises:
            ApiError: A rule is malformed.
        """
        # The Role also gets a rule on a made-up resource. Once that is in force, the whole update is.
        marker = secrets.token_hex(8)
        rules = [*rules, {"apiGroups": [_MARKER_GROUP], "resources": [marker], "verbs": ["get"]}]
        await self._client.apply(_rbac(self._role_kind, self._name, rules=rules), manager="upwell-test")
        attributes = {"namespace": self._client.namespace, "group": _MARKER_GROUP, "resource": marker, "verb": "get"}
        review = {
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {"user": self.user, "resourceAttributes": attributes},
        }

        async def rules_are_in_force() -> bool:
            return bool((await self._client.create(review))["status"]["allowed"])

        await eventually(rules_are_in_force)


@asynccontextmanager
async def open_account(client: Client, kubeconfig: Path, rules: Rules, *, namespaced: bool) -> AsyncIterator[Account]:
    """Yield a new account in the client's namespace, and take its rights away afterwards."""
    name = f"account-{secrets.token_hex(4)}"
    kind = "Role" if namespaced else "ClusterRole"
    await client.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
    own_kubeconfig = derive_kubeconfig(kubeconfig, kubeconfig.parent, token=await _token(client, name))
    subject = {"kind": "ServiceAccount", "name": name, "namespace": client.namespace}
    role = {"apiGroup": _RBAC, "kind": kind, "name": name}
    await client.create(_rbac(f"{kind}Binding", name, roleRef=role, subjects=[subject]))
    try:
        account = Account(client, name, kind, own_kubeconfig)
        await account.grant(rules)
        yield account
    finally:
        await client.delete(f"{_RBAC}/v1/{kind}Binding", name)
        await client.delete(f"{_RBAC}/v1/{kind}", name)


async def _token(client: Client, name: str) -> str:
    path = (await client.resolve("v1/ServiceAccount")).path(client.namespace, name, "token")
    reply = await client.request(
        "POST", path, body=msgspec.json.encode({"spec": {"expirationSeconds": _TOKEN_SECONDS}})
    )
    return str(msgspec.json.decode(reply)["status"]["token"])


def _rbac(kind: str, name: str, **content: object) -> dict[str, Any]:
    return {"apiVersion": f"{_RBAC}/v1", "kind": kind, "metadata": {"name": name}, **content}
