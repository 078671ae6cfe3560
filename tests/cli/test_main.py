import subprocess
import sys
from importlib.metadata import version

import click
import pytest

from upwell.cli import main
from upwell.errors import SetupError
from upwell.kube import ApiError


@pytest.fixture
def invoke(monkeypatch, capsys):
    """Run an entry point with `action` as the body of every command; return the status, stdout and stderr."""

    def invoke(*args, action=None, entry=main.main):
        monkeypatch.setattr(sys, "argv", ["upwell", *args])
        monkeypatch.setattr(main, "_load", lambda name: click.Command(name, callback=action))
        with pytest.raises(SystemExit) as exited:
            entry()
        return (exited.value.code or 0, *capsys.readouterr())

    return invoke


def raising(error):
    def action():
        raise error

    return action


def test_python_dash_m_prints_the_version():
    result = subprocess.run([sys.executable, "-m", "upwell", "--version"], capture_output=True, text=True, check=True)
    assert result.stdout == f"upwell {version('upwell')}\n"


@pytest.mark.parametrize(
    ("args", "unwanted"),
    [
        (["--help"], {"aiohttp", "rich", "upwell.cli.commands.run"}),
        (["run", "--help"], {"rich", "upwell.local", "watchfiles"}),
    ],
)
def test_a_command_imports_only_what_it_needs(args, unwanted):
    code = "import atexit, sys; from upwell.cli.main import main; atexit.register(lambda: print(*sys.modules)); main()"
    result = subprocess.run([sys.executable, "-c", code, *args], capture_output=True, text=True, check=True)
    modules = set(result.stdout.splitlines()[-1].split())
    assert "upwell.cli.main" in modules
    assert not modules & unwanted


@pytest.mark.parametrize(
    ("error", "line"),
    [
        (SetupError("no kubeconfig;\n  make one"), "no kubeconfig; make one"),
        (ApiError(500, "InternalError", "bad \x1b[2J name"), r"bad \x1b[2J name"),
        (
            ModuleNotFoundError(name="rattler.shell"),
            "this needs rattler, which is not installed; run: pip install 'upwell[local]'",
        ),
    ],
)
def test_a_mistake_is_one_plain_line_and_status_2(invoke, error, line):
    assert invoke("run", action=raising(error)) == (2, "", f"error: {line}\n")


def test_a_bug_keeps_its_traceback(invoke):
    with pytest.raises(ZeroDivisionError):
        invoke("run", action=raising(ZeroDivisionError()))


def test_an_unknown_command_points_to_the_help(invoke):
    assert invoke("frobnicate") == (2, "", "error: No such command 'frobnicate'; see `upwell --help`\n")


@pytest.mark.parametrize(("error", "status"), [(click.exceptions.Exit(1), 1), (KeyboardInterrupt(), 130)])
def test_a_command_chooses_its_exit_status(invoke, error, status):
    assert invoke("why", action=raising(error))[0] == status


def test_the_kubectl_plugin_is_the_why_command(invoke):
    status, out, _ = invoke(entry=main.kubectl_why, action=lambda: click.echo(click.get_current_context().command.name))
    assert (status, out) == (0, "why\n")
    assert invoke("--help", entry=main.kubectl_why)[1].startswith("Usage: kubectl why ")
