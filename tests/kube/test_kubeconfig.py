import os

import pytest

from upwell.errors import SetupError
from upwell.kube import kubeconfig, load_config
from upwell.kube.proxy import proxy_for

TEXT = """\
current-context: dev
contexts: [{name: dev, context: {cluster: c, user: u, namespace: web}}]
clusters: [{name: c, cluster: {server: 'https://127.0.0.1:6443/k8s/c-1/', extensions: null}}]
users: [{name: u, user: {tokenFile: token}}]
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    return tmp_path / "config"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_kubeconfig_is_read_as_windows_saves_it(file, encoding):
    file.write_text(TEXT, encoding=encoding, newline="\r\n")
    config = load_config()
    assert (config.server, config.namespace) == ("https://127.0.0.1:6443/k8s/c-1", "web")


def test_the_first_file_to_define_a_name_wins_and_paths_are_relative_to_it(file, tmp_path, monkeypatch):
    file.write_text(TEXT)
    first = tmp_path / "other" / "config"
    first.parent.mkdir()
    first.write_text("users: [{name: u, user: {tokenFile: mine}}]")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, [tmp_path / "absent", first, file])))
    assert load_config().token == first.parent / "mine"


def test_without_a_kubeconfig_only_a_pod_has_credentials(file, tmp_path, monkeypatch):
    with pytest.raises(SetupError, match=r"no kubeconfig at .*; set KUBECONFIG"):
        load_config()
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "6443")
    for name in ("token", "ca.crt"):
        (tmp_path / name).write_text(name)
    config = load_config()
    assert (config.server, config.token) == ("https://[::1]:6443", tmp_path / "token")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("tokenFile: token", "auth-provider: {name: gcp}", "auth-provider 'gcp' is not supported"),
        ("tokenFile: token", "password: hunter2", "password are not supported"),
        ("tokenFile: token", "token: 'hunter2", "not valid YAML at line"),
        ("tokenFile: token", "client-key-data: hunter2!", "client-key-data is not base64"),
        ("extensions: null", "proxy-url: 'socks5://a:hunter2@localhost'", "socks5 proxy, which is not supported"),
        ("users: [", "users: [{name: u}, ", "has 2 users named 'u'"),
        ("current-context: dev", "current-context: prod", "no context named 'prod'.*one of: 'dev'"),
    ],
)
def test_a_mistake_gets_one_line_that_shows_no_secret(file, old, new, words):
    file.write_text(TEXT.replace(old, new))
    with pytest.raises(SetupError, match=words) as raised:
        load_config()
    assert "\n" not in str(raised.value)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("user: u,", "user: unlisted,", {"token": None}),
        ("tokenFile: token", "tokenFile: absent, token: abc", {"token": "abc"}),
        ("tokenFile: token", "auth-provider: {name: oidc, config: {id-token: abc}}", {"token": "abc"}),
        ("tokenFile: token", "username: ann, password: hunter2", {"basic_auth": ("ann", "hunter2")}),
        ("//127", "//ann:a%40b@127", {"basic_auth": ("ann", "a@b"), "server": "https://127.0.0.1:6443/k8s/c-1"}),
        ("c-1/", "c-1?timeout=32s#x", {"server": "https://127.0.0.1:6443/k8s/c-1"}),
        ("https:", "http:", {"token": None}),
        ("users: [", "users: [{name: unused, user: {exec: {env: [{value: =}]}}}, ", {"context": "dev"}),
        ("current-context: dev", "kind: ''\t\ncurrent-context:\tdev\t# mine", {"context": "dev"}),
    ],
)
def test_what_kubectl_accepts_is_accepted(file, old, new, expected):
    file.write_text(TEXT.replace(old, new))
    config = load_config()
    assert {name: getattr(config, name) for name in expected} == expected
    assert "hunter2" not in repr(config)


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("localhost", "", True),
        ("api.corp.test", "x, CORP.test", True),
        ("corp.test", ".corp.test", False),
        ("notcorp.test", "corp.test", False),
        ("corp.test:6443", "corp.test:443", False),
        ("192.0.2.7", "192.0.2.0/24", True),
        ("corp.test", "*", True),
    ],
)
def test_no_proxy_is_read_as_kubectl_reads_it(host, no_proxy, direct):
    proxy = proxy_for(f"https://{host}", "", {"https_proxy": "localhost:3128", "NO_PROXY": no_proxy})
    assert proxy == (None if direct else "http://localhost:3128")
