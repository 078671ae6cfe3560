import json
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import click
import psutil
import pytest

import upwell.operators
from upwell.cli.commands import run
from upwell.errors import SetupError

RUN = [sys.executable, "-m", "upwell", "run"]
OPERATOR = 'from upwell import Operator\noperator = Operator("{}")\n'
WITH_OPTIONS = '''
import enum
from pathlib import Path
from typing import Annotated, Literal
from msgspec import Meta
from upwell import Model, Operator

class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"

class Options(Model):
    workspace_runtime: Literal["local", "pod"] = "pod"
    """Where workspaces run."""
    workers: Annotated[int, Meta(ge=1)] = 2
    floor: float = 60
    tidy: bool = True
    state_dir: Path | None = None
    tags: list[str] = ["a"]
    speed: Speed = Speed.SLOW

operator = Operator("flags", options=Options)
'''


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write a file in the working folder. What a test imports from there is forgotten after it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(name, text=""):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    yield write
    for name, module in list(sys.modules.items()):
        if (vars(module).get("__file__") or "").startswith(str(tmp_path)):
            del sys.modules[name]


def parse(*args):
    return run.command.make_context("run", list(args))


def names(*args):
    return [operator.name for operator in parse(*args).obj.operators]


def test_a_file_gives_all_its_operators_once_and_can_import_its_neighbours(write):
    write("ops/shop_cart.py", OPERATOR.format("cart"))
    write("ops/shop_main.py", OPERATOR.format("main") + "from shop_cart import operator as cart\nalias = operator")
    assert names("ops/shop_main.py", "ops/shop_cart.py") == ["main", "cart"]
    assert names("ops/shop_main.py:cart") == ["cart"]


@pytest.mark.parametrize("target", ["shop.main:operator", "shop.main", "shop/main.py"])
def test_a_module_in_a_package_can_use_relative_imports(write, target):
    write("shop/__init__.py", 'NAME = "shop"')
    write("shop/main.py", "from upwell import Operator\nfrom . import NAME\noperator = Operator(NAME)")
    assert names(target) == ["shop"]


@pytest.mark.parametrize("name", ["operator.py", "colorsys.py", "my operator.v2.py", "__main__.py", "a:b/it.py"])
def test_a_file_may_have_any_name_and_hides_no_standard_module(write, name):
    write(name, "import colorsys\ncolorsys.rgb_to_hsv\n" + OPERATOR.format("odd"))
    assert names(name) == ["odd"]


def test_a_built_in_operator_is_discovered_and_names_its_missing_extra(write, tmp_path, monkeypatch):
    write("built/fresh/__init__.py", OPERATOR.format("fresh"))
    write("built/heavy/__init__.py", "import absent_library")
    monkeypatch.setattr(upwell.operators, "__path__", [str(tmp_path / "built")])
    assert names("fresh") == ["fresh"]
    with pytest.raises(SetupError, match=r"needs absent_library.* 'upwell\[heavy\]'"):
        parse("heavy")
    with pytest.raises(SetupError, match="no file or module 'frsh'; name a Python file, module:attribute, fresh or"):
        parse("frsh")


@pytest.mark.parametrize(
    ("source", "start"),
    [
        ("x = 1\ndef (", "broken.py:2: SyntaxError: invalid syntax"),
        ("\nimport absent_library", "broken.py:2: No module named 'absent_library'; install it"),
        ("import json\njson.loads('')", "broken.py:2: JSONDecodeError: "),
        ("import broken_helper", "broken_helper.py:1: ZeroDivisionError: "),
        ("raise SystemExit", "broken.py:1: it exits when imported"),
        ("import upwell\nclass A(upwell.Resource, group='a', version='v1'): ...", "broken.py:2: A: group 'a' is not"),
        (OPERATOR.format("a") + "@operator.reconcile('v1/Pod')\ndef f(a, b): ...", "broken.py:3: the handler f is not"),
        ("x = 1", "broken.py holds no Operator"),
    ],
)
def test_a_mistake_in_a_file_is_one_line_with_its_place(write, source, start):
    write("broken.py", source)
    write("broken_helper.py", "1 / 0")
    with pytest.raises(SetupError, match=r"^[^\n]+\Z") as raised:
        parse("broken.py")
    assert str(raised.value).startswith(start)


@pytest.mark.parametrize("target", ["absent.py", "absent.module:operator", ".", "", "x/" * 5000])
def test_a_target_that_is_not_there_is_named(write, target):
    with pytest.raises(SetupError, match="there is no file or module"):
        parse(target)


@pytest.mark.parametrize(
    ("source", "flags", "cause"),
    [
        ("def (", ["--log-format=json"], "SyntaxError"),
        (OPERATOR.format("shop"), ["--log-format", "json", "--lisen"], "--lisen"),
        (OPERATOR.format("shop"), ["--log-format", "json"], "has no handler"),
        (
            OPERATOR.format("shop") + "import upwell.cli.commands.run as run\nrun.check_operators = lambda _: 1 / 0",
            ["--log-format", "json"],
            "ZeroDivisionError",
        ),
        (
            WITH_OPTIONS.replace("= Speed.SLOW", "= Speed.SLOW\n    def __post_init__(self): 1 / 0"),
            ["--log-format", "json"],
            "ZeroDivisionError",
        ),
    ],
    ids=["loading", "parsing", "starting", "unexpected", "options"],
)
def test_the_error_that_ends_the_process_is_in_the_log_s_format(write, source, flags, cause):
    write("shop.py", source)

    done = subprocess.run([*RUN, "shop.py", *flags], capture_output=True, check=False)

    line = json.loads(done.stderr)
    assert (done.returncode > 0, line["level"]) == (True, "critical")
    assert cause in line["message"]


def test_what_a_target_says_while_it_is_imported_is_in_the_log_s_format(write):
    write("shop.py", "import logging, warnings\nwarnings.warn('old')\nlogging.warning('odd')\n1 / 0")

    done = subprocess.run([*RUN, "shop.py", "--log-format=json"], capture_output=True, check=False)

    assert [json.loads(line)["level"] for line in done.stderr.splitlines()] == ["warning", "warning", "critical"]


def test_the_last_log_format_holds_for_an_error_too(write):
    flags = ["--log-format=json", "absent.py", "--log-format", "text"]

    done = subprocess.run([*RUN, *flags], capture_output=True, text=True, check=False)

    assert done.stderr.startswith("error: there is no file")


def test_the_error_that_ends_the_process_is_redacted_as_text_too(write):
    known = "from upwell.runtime.telemetry.secrets import SharedRedactor\nSharedRedactor().add('swordfish')\n"
    write("shop.py", known + "raise OSError('postgres://me:hunter22@db refused swordfish')")

    done = subprocess.run([*RUN, "shop.py"], capture_output=True, text=True, check=False)

    assert done.stderr == "error: shop.py:3: OSError: postgres://[secret]@db refused [secret]\n"


def test_a_wrong_attribute_lists_the_right_ones(write):
    write("shop.py", OPERATOR.format("shop"))
    with pytest.raises(SetupError, match="no Operator called op; use one of operator"):
        parse("shop.py:op")


def test_an_operators_flags_fill_its_options(write):
    write("flags.py", WITH_OPTIONS)
    flags = "--workspace-runtime local --floor=0.5 --no-tidy -v --state-dir x --tags b --tags c --speed fast"
    ctx = parse("-n", "web", "flags.py", *flags.split())

    (options,) = ctx.obj.options
    assert (options.workspace_runtime, options.workers, options.floor, options.tidy) == ("local", 2, 0.5, False)
    assert (options.state_dir, options.tags, options.speed.name) == (Path("x"), ["b", "c"], "FAST")
    assert (ctx.params["namespace"], ctx.params["verbose"]) == (("web",), True)
    assert parse("flags.py").obj.options == [type(options)()]


def test_operators_that_inherit_a_flag_share_it(write):
    write("flags.py", WITH_OPTIONS + "class More(Options):\n    extra: int = 0\nmore = Operator('more', options=More)")
    assert [options.workers for options in parse("flags.py", "--workers", "7").obj.options] == [7, 7]


def test_the_help_of_a_target_lists_its_flags(write, capsys):
    write("flags.py", WITH_OPTIONS)
    with pytest.raises(click.exceptions.Exit):
        parse("flags.py", "--help")
    shown = " ".join(capsys.readouterr().out.split())
    assert "--workspace-runtime [local|pod] Where workspaces run. [default: pod]" in shown


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--workers 0", "'--workers': Expected `int` >= 1"),
        ("--workspace-runtime vm", "'vm' is not one of 'local', 'pod'"),
        ("--wrokers 1", "No such option"),
        ("--tidy other.py", "put every target before"),
    ],
)
def test_a_bad_flag_is_refused(write, flags, words):
    write("flags.py", WITH_OPTIONS)
    with pytest.raises(click.UsageError) as raised:
        parse("flags.py", *flags.split())
    assert words in raised.value.format_message()


def test_a_flag_before_its_target_is_told_where_to_go():
    with pytest.raises(click.UsageError, match="own flags follow its target"):
        parse("--workers", "3", "flags.py")


@pytest.mark.parametrize(
    ("field", "words"),
    [
        ("namespace: str = ''", "More.namespace: --namespace is already a flag of upwell itself"),
        ("no_tidy: int = 0", "More.no_tidy: --no-tidy is already a flag of Options.tidy"),
        ("env: dict[str, str] = {}", "More.env: a flag cannot hold dict"),
    ],
)
def test_a_field_that_cannot_be_a_flag_is_refused(write, field, words):
    write("flags.py", WITH_OPTIONS + f"class More(Model):\n    {field}\nmore = Operator('more', options=More)")
    with pytest.raises(SetupError, match=words):
        parse("flags.py")


GREETER = """
import pathlib, time
from upwell import Failure, Model, Operator, Resource, Status

class Options(Model):
    word: str
    block: bool = False

class GreetingStatus(Status):
    text: str = ""

class Greeting(Resource, group="run.example.com", version="v1"):
    status: GreetingStatus

operator = Operator("greeter", options=Options)

@operator.reconcile(Greeting)
async def reconcile(greeting, ctx):
    options = ctx.options(Options)
    if options.block:
        pathlib.Path(__file__).with_name("blocked").touch()
        time.sleep(600)
    greeting.status.text = options.word
"""
GREETING = {"apiVersion": "run.example.com/v1", "kind": "Greeting", "metadata": {"name": "a"}}


@pytest.fixture
def start(cluster, tmp_path):
    async def start(*flags):
        (file := tmp_path / "greeter.py").write_text(GREETER)
        process = await cluster.spawn(str(file), "--install-crds", "-n", cluster.namespace, "--word=hello", *flags)
        await cluster.eventually(lambda: "reconciling Greeting" in process.log)
        return process

    return start


async def test_an_operator_runs_with_its_flags_and_stops_cleanly(cluster, start):
    process = await start()
    greeting = await cluster.until(await cluster.apply(GREETING), ready=True)
    assert greeting["status"]["text"] == "hello"
    assert await process.stop() == 0
    assert "Traceback" not in process.log


async def test_a_second_signal_ends_even_a_blocked_operator(cluster, start, tmp_path):
    process = await start("--block")
    await cluster.apply(GREETING)
    await cluster.eventually((tmp_path / "blocked").exists)

    psutil.Process(process.pid).send_signal(signal.SIGINT)
    assert await process.stop() in (128 + signal.SIGINT, 128 + signal.SIGTERM)


@pytest.mark.parametrize(
    ("error", "status", "words"),
    [
        ("EOFError('cut')", 1, "EOFError: cut"),
        ("BrokenPipeError(32, 'cut')", 1, "BrokenPipeError: [Errno 32] cut"),
        ("SystemExit('cut')", 1, "SystemExit: cut"),
        ("SystemExit(3)", 3, "SystemExit: 3"),
        ("Failure('NoFeed', 'there is no feed') from OSError('cut')", 2, "there is no feed; cut"),
    ],
)
async def test_a_service_that_ends_the_process_says_why(cluster, tmp_path, error, status, words):
    file = tmp_path / "greeter.py"
    file.write_text(f"{GREETER}\n@operator.service\nasync def feed(host):\n    raise {error}\n    yield\n")

    done = await cluster.upwell("run", str(file), "--install-crds", "--word=hello", "--log-format=json")

    last = [json.loads(line) for line in done.stderr.splitlines()][-1]
    assert (done.returncode, last["level"]) == (status, "critical")
    assert last["message"].splitlines()[-1] == words
