"""Reading one kubeconfig file."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec
import yaml

from upwell.documents.encoding import to_text
from upwell.errors import SetupError

MAX_BYTES = 16 * 2**20

_SEPARATING_TABS = re.compile(r"(?<=:)[ \t]++|(?<![ \t])[ \t]++(?=#|\r?$)", re.MULTILINE)


class _Section(msgspec.Struct, rename="kebab"):
    pass


class Extension(_Section):
    name: str = ""
    extension: Any = None


class Cluster(_Section):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[Extension] = []


class Variable(_Section):
    name: str = ""
    value: str = ""


class Exec(msgspec.Struct, rename="camel"):
    command: str = ""
    api_version: str = ""
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = ""
    interactive_mode: str = "IfAvailable"
    provide_cluster_info: bool = False


class User(_Section):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}
    exec: Exec | None = None
    username: str = ""
    password: str = ""
    auth_provider: dict[str, Any] | None = None


class Context(_Section):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class NamedCluster(_Section):
    name: str = ""
    cluster: Cluster = msgspec.field(default_factory=Cluster)


class NamedUser(_Section):
    name: str = ""
    user: User = msgspec.field(default_factory=User)


class NamedContext(_Section):
    name: str = ""
    context: Context = msgspec.field(default_factory=Context)


class Kubeconfig(_Section):
    kind: str = "Config"
    current_context: str = ""
    clusters: list[NamedCluster] = []
    users: list[NamedUser] = []
    contexts: list[NamedContext] = []


class _Loader(yaml.SafeLoader):
    """Leaves out nulls, which kubectl writes for empty lists, and keeps names such as 2024-01-01 as text."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return {key: value for key, value in super().construct_mapping(node, deep).items() if value is not None}

    yaml_constructors = yaml.SafeLoader.yaml_constructors | {
        "tag:yaml.org,2002:timestamp": yaml.SafeLoader.construct_yaml_str,
        "tag:yaml.org,2002:value": yaml.SafeLoader.construct_yaml_str,
    }


def read_kubeconfig(path: Path) -> Kubeconfig:
    """Return what the file holds: YAML or JSON, in UTF-8 or UTF-16. No error quotes the file, which holds secrets."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SetupError(f"cannot read the kubeconfig {path}: {error.strerror}; check the path and its mode") from None
    if len(data) > MAX_BYTES:
        raise SetupError(f"{path} is over {MAX_BYTES >> 20} MiB, too big for a kubeconfig; check the path")
    try:
        kubeconfig = msgspec.convert(_parse(data) or {}, Kubeconfig)
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise SetupError(f"the kubeconfig {path} is not valid YAML{line}: {error.problem}; correct it") from None
    except msgspec.ValidationError as error:
        raise SetupError(f"{path} is not a valid kubeconfig: {error}; correct it") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise SetupError(f"the kubeconfig {path} is not YAML in UTF-8 or UTF-16; save it as UTF-8") from None
    if kubeconfig.kind not in ("", "Config"):
        raise SetupError(f"{path} holds a {kubeconfig.kind!r}, not a kubeconfig; check the path")
    _refuse_repeated_names(kubeconfig, path)
    return kubeconfig


def _refuse_repeated_names(kubeconfig: Kubeconfig, path: Path) -> None:
    # Choosing between two clusters of one name would be a guess about where writes go.
    for section in ("clusters", "users", "contexts"):
        for name, count in Counter(entry.name for entry in getattr(kubeconfig, section)).items():
            if count > 1:
                raise SetupError(f"the kubeconfig {path} has {count} {section} named {name!r}; rename or remove one")


def _parse(data: bytes) -> object:
    text = to_text(data, "strict")
    if text.lstrip().startswith("{"):
        text = text.replace("\t", " ")  # JSON may be indented with tabs, and PyYAML takes none.
    text = _SEPARATING_TABS.sub(lambda blank: blank[0].replace("\t", " "), text)  # kubectl takes these too.
    return next(filter(None, yaml.load_all(text, _Loader)), None)
