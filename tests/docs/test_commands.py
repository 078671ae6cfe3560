"""Every `upwell` command line in the docs parses."""

import re
import shlex
import sys
from contextlib import suppress
from types import ModuleType

import click
import pytest
from click.testing import CliRunner

from scripts import inventory
from tests.docs.python_samples import execute
from tests.docs.samples import PAGES, ROOT, Sample, blocks, spans
from upwell.cli.main import upwell

# After a prompt, a pipe or some variables; up to a comment, a pipe or a redirection.
_COMMAND = re.compile(
    r"(?:^\s*(?:\$ |(?:- )?run: )?|[|&;] )(?:\w+=\S+ )*(?:python -m )?(?:upwell|kubectl(?= why)) (?=[^\s|])"
    r"""((?:'[^']*'|"[^"]*"|[^'"#|&;<>])*)"""
)


def command_lines(sample):
    lines = re.sub(r"\\\n", " ", sample.text).splitlines()
    prompted = [line for line in lines if line.startswith("$ ")]
    return [
        shlex.split(re.sub(r"\$\w+", "example", found))
        for line in prompted or lines
        for found in _COMMAND.findall(line)
    ]


def _cases(samples):
    return [
        pytest.param(each, words, id=f"{each}-{' '.join(words)}") for each in samples for words in command_lines(each)
    ]


def parse(words):
    """Parse a command line as `upwell` does, and run nothing that needs a cluster."""
    command = upwell
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        _, command, words = command.resolve_command(click.Context(command), words)
    if command.name == "manifests":  # It reads its targets' flags only when it runs.
        CliRunner().invoke(command, words, standalone_mode=False, catch_exceptions=False)
        return
    with suppress(click.exceptions.Exit):  # --help and --version
        command.make_context(command.name, list(words), help_option_names=["-h", "--help"]).close()


@pytest.fixture
def website(monkeypatch):
    """Return the target that `website.py` stands for on a page: the operator that the page makes, or the tutorial's."""
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def website(page):
        for sample in blocks("python", page=page):
            if 'Operator("website", options' in sample.text:
                module = ModuleType("website_of_the_page")
                module.operator = execute(sample)["operator"]
                monkeypatch.setitem(sys.modules, module.__name__, module)
                return module.__name__
        return "examples/website.py"

    return website


@pytest.mark.parametrize(("sample", "words"), _cases(blocks("sh", "bash", "shell", "console", "yaml", "")))
def test_a_command_line_parses(sample, words, website):
    parse([website(sample.page) if word == "website.py" else word for word in words])


def unknown_words(words):
    """Return the commands and flags of a mention that do not exist. It may have placeholders, and leave parts out."""
    contexts = {ctx.command_path: ctx for ctx in inventory.commands()}
    ctx, rest = contexts["upwell"], list(words)
    while isinstance(ctx.command, click.Group) and rest and re.fullmatch("[a-z][a-z-]*", rest[0]):
        name = rest.pop(0)
        if not (ctx := contexts.get(f"{ctx.command_path} {name}")):
            return [name]
    parameters = list(ctx.command.get_params(ctx))
    for name, operator in inventory.operators().items():
        parameters += inventory.own_flags(operator) if name in rest else []
    flags = {flag for parameter in parameters for flag in (*parameter.opts, *parameter.secondary_opts)}
    return [word for word in rest if re.match("--?[a-zA-Z]", word) and word.partition("=")[0] not in flags]


@pytest.mark.parametrize("page", PAGES)
def test_the_prose_names_only_commands_and_flags_that_exist(page):
    mentions = {span: unknown_words(words) for span in spans(page) for words in command_lines(span)}
    assert {f"{span}: {span.text}": unknown for span, unknown in mentions.items() if unknown} == {}


@pytest.mark.parametrize(
    "line",
    [
        "upwell wy deploy/web",
        "$ kubectl why deploy/web --everything",
        "helm get manifest shop | upwell wait -f - --grace soon  # a comment",
        "A=b upwell run release \\\n  --release-folder x",
        "upwell manifests release --image $IMAGE --replica 3 > all.yaml",
        "upwell cluster create",
    ],
)
def test_a_wrong_command_line_would_be_found(line):
    (words,) = command_lines(Sample("README.md", 1, "sh", line))
    with pytest.raises(click.UsageError):
        parse(words)


def test_a_wrong_mention_would_be_found():
    assert unknown_words(["cluster", "make"]) == ["make"]
    assert unknown_words(["run", "release", "--release-dir", "FOLDER", "--quick"]) == ["--quick"]
