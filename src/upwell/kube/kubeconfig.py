"""Finding the cluster and the credentials as kubectl does."""

import base64
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, unquote, urlsplit

from upwell.documents.encoding import to_text
from upwell.errors import SetupError
from upwell.kube.config import Config, ExecPlugin
from upwell.kube.kubeconfig_file import Cluster, Exec, Kubeconfig, User, read_kubeconfig
from upwell.kube.proxy import proxy_for
from upwell.objects.fields import text_at

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
EXEC_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")

_T = TypeVar("_T")

log = logging.getLogger("upwell.kube")


def load_config(path: str | Path | None = None, context: str | None = None) -> Config:
    """Return the configuration in `path`, else in the files of `KUBECONFIG`, else in `~/.kube/config`, else the pod's.

    Args:
        path: A kubeconfig file.
        context: The context to use in place of the current one.

    Raises:
        SetupError: There is nothing to connect with, or a file cannot be read or is malformed.

    Example:
        ```python
        async with Client(load_config(context="staging")) as client:
            print(client.server)
        ```
    """
    listed = [Path(entry).expanduser() for entry in os.environ.get("KUBECONFIG", "").split(os.pathsep) if entry]
    candidates = [Path(path).expanduser()] if path else listed or [Path("~/.kube/config").expanduser()]
    files = {file.absolute(): read_kubeconfig(file) for file in candidates if path or os.path.exists(file)}  # noqa: PTH110
    has_contexts = any(file.contexts for file in files.values())
    has_choice = path or context or (has_contexts and any(file.current_context for file in files.values()))
    if not has_choice and os.environ.get("KUBERNETES_SERVICE_HOST"):
        return _in_cluster()
    if has_contexts:
        return _from_files(files, context)
    problem = "no context in the kubeconfig" if files else "no kubeconfig at"
    raise SetupError(
        f"{problem} {', '.join(map(str, files or candidates))}; set KUBECONFIG or pass --kubeconfig, "
        "or start a local control plane with `upwell dev`"
    )


def _from_files(files: Mapping[Path, Kubeconfig], name: str | None) -> Config:
    # Read backwards, so that the first file to define a name wins. Paths are relative to the file that holds them.
    backwards = list(files.items())[::-1]
    contexts = {entry.name: entry.context for _, file in backwards for entry in file.contexts}
    clusters = {entry.name: (entry.cluster, path.parent) for path, file in backwards for entry in file.clusters}
    users = {entry.name: (entry.user, path.parent) for path, file in backwards for entry in file.users}
    where = ", ".join(map(str, files))
    name = name or next((file.current_context for file in files.values() if file.current_context), None)
    if not name:
        raise SetupError(f"{where} sets no current-context; pass --context with one of: {_names(contexts)}")
    context = _named(contexts, "context", name, where)
    cluster, cluster_folder = _named(clusters, "cluster", context.cluster, where)
    user, user_folder = users.get(context.user) or (User(), Path())
    try:
        has_authority = cluster.certificate_authority or cluster.certificate_authority_data
        has_certificate = user.client_certificate or user.client_certificate_data
        server, login = _server(
            cluster.server, tls=bool(has_authority or has_certificate or cluster.insecure_skip_tls_verify)
        )
        impersonation = _impersonation(user)
        if server.startswith("http:"):  # As in kubectl, no credential is read for a connection that cannot keep it.
            user = User()
        elif context.user and context.user not in users:
            log.warning("no user named %r in %s, so the context %r has no credentials", context.user, where, name)
        _refuse_unsupported(cluster, user)
        certificate = _inline_or_path(
            "client-certificate", user.client_certificate_data, user.client_certificate, user_folder
        )
        token = _token(user, user_folder)
        login = (user.username, user.password) if user.username else login
        authority = _inline_or_path(
            "certificate-authority", cluster.certificate_authority_data, cluster.certificate_authority, cluster_folder
        )
        # As in kubectl, a credential that is written down makes the plugin unnecessary.
        plugin = None if token or certificate or user.username else user.exec
        return Config(
            server=server,
            namespace=context.namespace or "default",
            context=name,
            certificate_authority=_read(authority) if isinstance(authority, Path) else authority,
            insecure=cluster.insecure_skip_tls_verify,
            tls_server_name=cluster.tls_server_name or None,
            proxy=proxy_for(server, cluster.proxy_url, os.environ),
            compression=not cluster.disable_compression,
            token=token,
            client_certificate=certificate,
            client_key=_inline_or_path("client-key", user.client_key_data, user.client_key, user_folder),
            exec_plugin=_plugin(plugin, cluster, user_folder) if plugin else None,
            impersonation=impersonation,
            basic_auth=login,
        )
    except SetupError as error:
        raise SetupError(f"context {name!r} in {where}: {error}") from None


def _in_cluster() -> Config:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT") or "443"
    token, namespace = SERVICE_ACCOUNT / "token", SERVICE_ACCOUNT / "namespace"
    if not token.exists():
        raise SetupError(
            f"no kubeconfig, and this pod has no token at {token}; set automountServiceAccountToken: true or KUBECONFIG"
        )
    server, _ = _server(f"[{host}]:{port}" if ":" in host else f"{host}:{port}", tls=True)
    own_namespace = to_text(_read(namespace)).strip() if namespace.exists() else None
    return Config(
        server=server,
        namespace=os.environ.get("POD_NAMESPACE") or own_namespace or "default",
        certificate_authority=_read(SERVICE_ACCOUNT / "ca.crt"),
        proxy=proxy_for(server, "", os.environ),
        token=token,
    )


def _named(entries: Mapping[str, _T], what: str, name: str, where: str) -> _T:
    if name not in entries:
        fix = f"use one of: {_names(entries)}" if entries else f"add it with `kubectl config set-{what}`"
        raise SetupError(f"no {what} named {name!r} in {where}; {fix}")
    return entries[name]


def _names(entries: Mapping[str, object], most: int = 10) -> str:
    shown = ", ".join(map(repr, sorted(entries)[:most]))
    return shown if len(entries) <= most else f"{shown} and {len(entries) - most} more"


def _refuse_unsupported(cluster: Cluster, user: User) -> None:
    if user.auth_provider is not None:
        provider = user.auth_provider.get("name", "")
        if provider != "oidc":
            raise SetupError(f"auth-provider {provider!r} is not supported; use an exec plugin, such as kubelogin")
        if not text_at(user.auth_provider, "config", "id-token"):
            raise SetupError("auth-provider 'oidc' has no id-token; run any kubectl command, which fetches one")
    if user.password and not user.username:
        raise SetupError("logins with only a password are not supported; add username, or use a token")
    if cluster.insecure_skip_tls_verify and (cluster.certificate_authority or cluster.certificate_authority_data):
        raise SetupError("insecure-skip-tls-verify contradicts certificate-authority; remove one of them")
    if (user.client_certificate or user.client_certificate_data) and not (user.client_key or user.client_key_data):
        raise SetupError("the client certificate has no key; add client-key or client-key-data")


def _token(user: User, folder: Path) -> str | Path | None:
    written = (user.token or text_at(user.auth_provider, "config", "id-token")).strip()
    file = folder / user.token_file if user.token_file else None
    return file if file and (not written or os.access(file, os.R_OK)) else written or None


def _server(text: str, *, tls: bool) -> tuple[str, tuple[str, str] | None]:
    """Return the server's URL, and apart from it the user name and password that it holds."""
    text = text.strip()
    server = text if "://" in text else f"{'https' if tls else 'http'}://{text}"
    try:
        url = urlsplit(server)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid or " " in server or not server.isprintable():
        shown = text.rpartition("@")[2]
        raise SetupError(f"the server {shown!r} is not a URL; write it like https://example.com:6443")
    login = (unquote(url.username), unquote(url.password or "")) if url.username else None
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}".rstrip("/"), login


def _inline_or_path(field: str, inline: str, path: str, folder: Path) -> bytes | Path | None:
    if not inline:
        return folder / path if path else None
    try:
        return base64.b64decode("".join(inline.split()), validate=True)
    except ValueError:
        raise SetupError(f"{field}-data is not base64; encode the PEM text, or name its file in {field}") from None


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}; check the path and its mode") from None


def _plugin(spec: Exec, cluster: Cluster, folder: Path) -> ExecPlugin:
    if not spec.command:
        raise SetupError("exec has no command; add one")
    if not all(variable.name for variable in spec.env):
        raise SetupError("a variable in the env of exec has no name; add one")
    if spec.api_version not in EXEC_VERSIONS:
        raise SetupError(f"exec apiVersion {spec.api_version!r} is not supported; use {' or '.join(EXEC_VERSIONS)}")
    extensions = {entry.name: entry.extension for entry in cluster.extensions}
    return ExecPlugin(
        # A bare name is looked up on PATH.
        command=str(folder / spec.command) if "/" in spec.command or os.sep in spec.command else spec.command,
        api_version=spec.api_version,
        args=tuple(spec.args),
        env={variable.name: variable.value for variable in spec.env},
        install_hint=spec.install_hint,
        interactive_mode=spec.interactive_mode,
        provide_cluster_info=spec.provide_cluster_info,
        cluster_config=extensions.get("client.authentication.k8s.io/exec"),
    )


def _impersonation(user: User) -> tuple[tuple[str, str], ...]:
    headers = [("Impersonate-User", user.as_user), ("Impersonate-Uid", user.as_uid)]
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    headers = [(name, value) for name, value in headers if value]
    if headers and not user.as_user:
        raise SetupError("as-uid, as-groups and as-user-extra need a user to impersonate; add `as`")
    if not all(value.isprintable() for _, value in headers):
        raise SetupError("a name to impersonate has a line break or a control character; remove it")
    return tuple(headers)
