import os
import subprocess
import sys
from pathlib import Path

import pytest

from upwell.cli import demos
from upwell.cli.stage import Stage

ROOT = Path(__file__).resolve().parents[2]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_the_failure_rose_and_cleared(output):
    failing, _, mended = output.partition("The quota is raised")
    assert "exceeded quota: team" in failing
    assert "Component/books-web" in failing
    assert "Shop/books in default is ready" in mended


@pytest.mark.slow
def test_the_demo_shows_the_refusal_rise_and_clear():
    assert_the_failure_rose_and_cleared(run(sys.executable, "-m", "upwell", "demo"))


def test_help_lists_every_demo():
    listed = run(sys.executable, "-m", "upwell", "demo", "--help").partition("Demos:")[2].split()
    names = {path.stem for path in Path(demos.__file__).parent.glob("[a-z]*.py")}
    assert "shop" in names
    assert names <= set(listed)


async def test_a_demo_fails_if_a_command_does_not_show_what_it_should(control_plane):
    stage = Stage(control_plane, stack=None, kubectl=Path("kubectl"))
    with pytest.raises(AssertionError, match="did not show 'no such text'"):
        await stage.upwell("--version", shows=["upwell", "no such text"])
    with pytest.raises(AssertionError, match="exited with 0, and should have with 1"):
        await stage.upwell("--version", exits=1)


@pytest.mark.soak
@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_the_core_works_alone_and_the_demo_with_its_extra(source, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    pip, upwell = (tmp_path / "venv" / "bin" / name for name in ("pip", "upwell"))
    url = f"git+file://localhost{ROOT}"
    if source == "wheel":
        run(pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        url = next(tmp_path.glob("upwell-*.whl")).as_uri()
    outside = {"cwd": tmp_path, "env": {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}}

    run(pip, "install", f"upwell @ {url}")
    dump = '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}'
    assert "is ready" in run(upwell, "why", "-f", "-", "cm/a", input=dump, **outside)
    for command in ("wait", "run", "manifests", "lint"):
        assert "Usage" in run(upwell, command, "--help", **outside)

    def advice_of(command):
        refused = subprocess.run([upwell, *command.split()], capture_output=True, text=True, check=False, **outside)
        assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
        return refused.stderr.partition("pip install 'upwell[")[2].removesuffix("]'\n")

    beyond_local = {
        "run stack": "stack",
        "manifests release --image x": "release",
        "demo stack": "local,stack",
        "demo extension": "local,extension",
        "demo release": "local,release",
        "demo everything": "all",
    }
    needs = {"demo": "local", "dev": "local"} | beyond_local
    assert {command: advice_of(command) for command in needs} == needs

    run(pip, "install", f"upwell[local] @ {url}")
    assert {command: advice_of(command) for command in beyond_local} == beyond_local
    assert_the_failure_rose_and_cleared(run(upwell, "demo", **outside))
