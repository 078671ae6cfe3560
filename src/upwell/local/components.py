"""The keys, kubeconfigs and command lines of a control plane that lives in one folder."""

import asyncio
import base64
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from upwell.certificates import Authority, KeyPair
from upwell.errors import SetupError
from upwell.kube import ApiError, Client, load_config
from upwell.local.ports import LOOPBACK
from upwell.local.processes import Process, last_error_line

SERVICE_RANGE = "127.77.0.0/24"
"""Within loopback, so that a webhook or an APIService cannot make the API server dial another host."""

ADMIN = "admin"
CONTROLLER_MANAGER = "system:kube-controller-manager"
SCHEDULER = "system:kube-scheduler"
NODE_SIMULATOR = "upwell:node-simulator"

_HOSTS = ("localhost", LOOPBACK)
_START_SECONDS = 120
_POLL_SECONDS = 0.05

Flags = Mapping[str, object]


@dataclass(frozen=True, kw_only=True)
class Components:
    """Where a control plane keeps its state, and which loopback ports it uses.

    Each command line takes the program's path, and `flags` (without dashes) that add to ours or replace them.
    """

    folder: Path
    port: int
    etcd_port: int
    etcd_peer_port: int

    @property
    def server(self) -> str:
        """The API server's URL."""
        return f"https://{LOOPBACK}:{self.port}"

    @property
    def kubeconfig(self) -> Path:
        """The administrator's kubeconfig, with its certificates embedded."""
        return self.kubeconfig_of(ADMIN)

    @property
    def etcd_data(self) -> Path:
        return self.folder / "etcd"

    def kubeconfig_of(self, user: str) -> Path:
        return self.folder / ("kubeconfig" if user == ADMIN else f"{user.partition(':')[2]}.kubeconfig")

    def client(self) -> Client:
        """Return a new client with the administrator's rights."""
        return Client(load_config(self.kubeconfig))

    def prepare(self) -> None:
        """Write whatever keys and kubeconfigs the folder lacks. Keys that are there are kept."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        authority = Authority(self._keep("ca", Authority.create("upwell").pair))
        # etcd trusts an authority of its own, or every user's certificate would get past RBAC to the data.
        etcd_authority = Authority(self._keep("etcd-ca", Authority.create("upwell-etcd").pair))
        self._keep("etcd", etcd_authority.issue("etcd", hosts=_HOSTS))
        self._keep("etcd-client", etcd_authority.issue("kube-apiserver"))
        self._keep("apiserver", authority.issue("kube-apiserver", hosts=_HOSTS))
        self._keep("service-accounts", authority.issue("service-accounts"))
        for user in (ADMIN, CONTROLLER_MANAGER, SCHEDULER, NODE_SIMULATOR):
            pair = self._keep(user.rpartition(":")[2], authority.issue(user, group="system:masters"))
            write_privately(self.kubeconfig_of(user), kubeconfig(self.server, authority, user, pair))

    def etcd(self, program: Path, flags: Flags | None = None) -> list[str]:
        clients, peers = f"https://{LOOPBACK}:{self.etcd_port}", f"https://{LOOPBACK}:{self.etcd_peer_port}"
        tls = {
            "cert-file": self.folder / "etcd.crt",
            "key-file": self.folder / "etcd.key",
            "trusted-ca-file": self.folder / "etcd-ca.crt",
            "client-cert-auth": "true",
        }
        ours = {
            "name": "upwell",
            "data-dir": self.etcd_data,
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"upwell={peers}",
            # A lone member waits out an election before it serves, and can never lose one.
            "heartbeat-interval": 50,
            "election-timeout": 250,
            **tls,
            **{f"peer-{name}": value for name, value in tls.items()},
        }
        return _command(program, ours, flags)

    def api_server(self, program: Path, flags: Flags | None = None) -> list[str]:
        ours = {
            "bind-address": LOOPBACK,
            "advertise-address": LOOPBACK,
            "secure-port": self.port,
            "tls-cert-file": self.folder / "apiserver.crt",
            "tls-private-key-file": self.folder / "apiserver.key",
            "client-ca-file": self.folder / "ca.crt",
            "authorization-mode": "RBAC",
            "etcd-servers": f"https://{LOOPBACK}:{self.etcd_port}",
            "etcd-cafile": self.folder / "etcd-ca.crt",
            "etcd-certfile": self.folder / "etcd-client.crt",
            "etcd-keyfile": self.folder / "etcd-client.key",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": self.folder / "service-accounts.key",
            "service-account-signing-key-file": self.folder / "service-accounts.key",
            "service-cluster-ip-range": SERVICE_RANGE,
            "endpoint-reconciler-type": "none",  # Endpoints may not hold a loopback address.
            "allow-privileged": "true",
            "shutdown-watch-termination-grace-period": "2s",  # Open watches would hold up a stop for a minute.
        }
        return _command(program, ours, flags)

    def controller_manager(self, program: Path, flags: Flags | None = None) -> list[str]:
        ours = {
            **self._client_flags(CONTROLLER_MANAGER),
            "root-ca-file": self.folder / "ca.crt",
            "service-account-private-key-file": self.folder / "service-accounts.key",
            # No node has volumes. This controller polls ten times a second, and creates a folder under /usr.
            "controllers": "*,-attachdetach",
            "flex-volume-plugin-dir": self.folder / "volume-plugins",
        }
        return _command(program, ours, flags)

    def scheduler(self, program: Path, flags: Flags | None = None) -> list[str]:
        return _command(program, self._client_flags(SCHEDULER), flags)

    def _client_flags(self, user: str) -> Flags:
        return {
            "kubeconfig": self.kubeconfig_of(user),
            "secure-port": 0,
            "leader-elect": "false",
            "kube-api-qps": 1000,
            "kube-api-burst": 2000,
        }

    def _keep(self, name: str, new: KeyPair) -> KeyPair:
        certificate, key = self.folder / f"{name}.crt", self.folder / f"{name}.key"
        if not (certificate.exists() and key.exists()):
            write_privately(key, new.key)
            write_privately(certificate, new.certificate)
        return KeyPair(certificate.read_bytes(), key.read_bytes())


@asynccontextmanager
async def starting(process: Process) -> AsyncIterator[None]:
    """Bound the wait for a program to start. Past it, raise a `SetupError` with the last error in its log."""
    try:
        async with asyncio.timeout(_START_SECONDS):
            yield
    except TimeoutError:
        raise SetupError(
            f"{process.record.program} was not ready after {_START_SECONDS} s; the machine may be overloaded. "
            f"Its log says: {last_error_line(Path(process.record.log))}"
        ) from None


async def wait_until_listening(process: Process, port: int) -> None:
    """Wait until a loopback port accepts connections, for however long that takes.

    Args:
        process: The server.
        port: Where it will listen.

    Raises:
        ProcessExited: If `process` ends first.

    Example:
        ```python
        import asyncio

        from upwell.local import Process, wait_until_listening


        async def until_up(server: Process, port: int) -> None:
            async with asyncio.timeout(30):
                await wait_until_listening(server, port)
        ```
    """
    while True:
        process.check()
        try:
            _, writer = await asyncio.open_connection(LOOPBACK, port)
        except OSError:
            await asyncio.sleep(_POLL_SECONDS)
        else:
            writer.close()
            return


async def wait_until_ready(process: Process, client: Client) -> None:
    """Wait until an API server passes `/readyz`. Raises `ProcessExited` if `process` ends first."""
    while True:
        process.check()
        try:
            await client.request("GET", "/readyz", timeout=3)
        except ApiError:
            await asyncio.sleep(_POLL_SECONDS)
        else:
            return


def _command(program: Path, ours: Flags, theirs: Flags | None) -> list[str]:
    return [str(program), *(f"--{name}={value}" for name, value in {**ours, **(theirs or {})}.items())]


def kubeconfig(server: str, authority: Authority, user: str, pair: KeyPair) -> bytes:
    """Return a kubeconfig for `user`, with the certificates embedded."""

    def embedded(pem: bytes) -> str:
        return base64.b64encode(pem).decode()

    cluster = {"server": server, "certificate-authority-data": embedded(authority.pair.certificate)}
    credentials = {"client-certificate-data": embedded(pair.certificate), "client-key-data": embedded(pair.key)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "upwell", "cluster": cluster}],
        "users": [{"name": user, "user": credentials}],
        "contexts": [{"name": "upwell", "context": {"cluster": "upwell", "user": user}}],
        "current-context": "upwell",
    }
    return yaml.safe_dump(config, sort_keys=False).encode()


def write_privately(path: Path, data: bytes) -> None:
    draft = path.with_name(f"{path.name}.new")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(data)
    draft.replace(path)
