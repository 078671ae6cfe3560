"""The record tells a break from an addition. Each case edits a small package, and records it before and after."""

import importlib
import itertools
import sys

import pytest
from click.testing import CliRunner

from tests.public import crds, flags, names, record

PACKAGE = """
from dataclasses import dataclass, field
from typing import Literal

import click

from upwell import Model, Resource

PATIENCE = 60

async def fetch(url: str, retries: int = 3, *, timeout: float = PATIENCE) -> bytes: ...

class _Base:
    def close(self) -> None: ...

class Session(_Base):
    def __init__(self) -> None:
        self.address = ""

class Refused(OSError): ...

@dataclass
class Reply:
    code: int
    notes: list[str] = field(default_factory=list)

class Limits(Model):
    depth: int = 8

class KettleSpec(Model):
    litres: int = 1
    colour: Literal["red", "blue"] | None = None

class Kettle(Resource, group="example.com", version="v1", short_names=["kt"]):
    spec: KettleSpec

@click.command()
@click.argument("name", required=False)
@click.option("-o", "--output", type=click.Choice(["text", "json"]), default="text")
@click.option("--cups", type=click.IntRange(0, 9), help="How many.")
def boil(): ...

__all__ = ["Limits", "Refused", "Reply", "Session", "fetch"]
"""
BREAKS = [
    (', "fetch"]', "]", "fetch was removed"),
    ("async def fetch", "def fetch", "fetch was an async function, and is a plain function"),
    ("url: str", "address: str", "the argument url was removed"),
    ("url: str,", "url: str, /,", "url can no longer be given by name"),
    ("retries: int = 3, *", "*, retries: int = 3", "retries lost its position"),
    ("retries: int = 3", "retries: int", "retries is now required"),
    ("*, timeout", "*, token: str, timeout", "the new argument token is required"),
    ("PATIENCE = 60", "PATIENCE = 30", "timeout changed its default from 60 to 30"),
    ("def close", "def _close", "Session.close was removed"),
    ("self.address", "self._address", "Session.address was removed"),
    ("Refused(OSError)", "Refused(Exception)", "Refused is no longer a subclass of OSError"),
    ("(OSError): ...", "(OSError):\n    def __init__(self, code): ...", "the new argument code is required"),
    ("default_factory=list", "default_factory=lambda: ['new']", "notes changed its default"),
    ("    depth: int = 8", "    depth: int = 8\n    width: int", "the new argument width is required"),
    ('"-o", ', "", "boil -o was removed"),
    ('"--cups"', '"--mugs"', "boil --cups was removed"),
    ('default="text"', 'default="json"', "default changed from text to json"),
    ('["text", "json"]', '["text"]', "choices changed"),
    ("IntRange(0, 9)", "IntRange(1, 9)", "min changed from 0 to 1"),
    ("required=False", "required=True", "ARGUMENT-1: required changed"),
    ("def boil", '@click.option("--pot", required=True)\ndef boil', "--pot is new, and required"),
    ("litres: int", "pints: int", ".spec.litres: the field was removed"),
    ("litres: int = 1", "litres: int = 2", "the default changed from 1 to 2"),
    ('"red", "blue"', '"red"', "no longer allowed"),
    ('version="v1"', 'version="v2"', "a stored version was removed"),
    ('["kt"]', '["ke"]', "names.shortNames changed"),
]
ADDITIONS = [
    ('"fetch"]', '"fetch", "PATIENCE"]'),
    ("*, timeout", "*, token: str = '', timeout"),
    ("url: str", "url: str = ''"),
    ("url: str", "url: str | bytes"),
    ("class Session(_Base):", "class Session(_Base):\n    def open(self): ..."),
    ("    depth: int = 8", "    width: int = 1\n    depth: int = 8"),
    ("def boil", '@click.option("--pot")\ndef boil'),
    ('["text", "json"]', '["text", "json", "yaml"]'),
    ("IntRange(0, 9)", "IntRange(0, 99)"),
    ("litres: int = 1", "litres: int = 1\n    lid: bool | None = None"),
    ('"red", "blue"', '"red", "blue", "green"'),
]
_numbers = itertools.count()


@pytest.fixture
def surface(tmp_path, monkeypatch):
    """Return the surface of the package after one replacement in its source."""

    def surface(old="", new=""):
        assert old in PACKAGE
        name = f"kettle_{next(_numbers)}"
        (tmp_path / f"{name}.py").write_text(PACKAGE.replace(old, new))
        monkeypatch.syspath_prepend(tmp_path)
        package = importlib.import_module(name)
        monkeypatch.setitem(sys.modules, name, sys.modules.pop(name))  # So that it goes with the test.
        return {
            "names/kettle.txt": names.stubs([package])[name],
            "commands.yaml": flags.to_text(flags.settings_of("boil", package.boil.params)),
            "crds/kettles.yaml": crds.to_text(package.Kettle),
        }

    return surface


@pytest.mark.parametrize(("old", "new", "complaint"), BREAKS, ids=[complaint for *_, complaint in BREAKS])
def test_a_break_is_named(surface, old, new, complaint):
    assert complaint in "\n".join(record.breaks(surface(), surface(old, new)))


@pytest.mark.parametrize(("old", "new"), ADDITIONS)
def test_an_addition_changes_the_record_and_breaks_nothing(surface, old, new):
    before, after = surface(), surface(old, new)
    assert before != after
    assert record.breaks(before, after) == []


@pytest.mark.parametrize(
    ("old", "new"), [("How many.", "Cups."), ("_Base", "_Closing"), ("litres: int = 1", 'litres: int = 1\n    "Size."')]
)
def test_prose_and_private_names_are_not_recorded(surface, old, new):
    assert surface() == surface(old, new)


def test_recording_takes_an_addition_and_refuses_a_break_unless_told(surface, tmp_path, monkeypatch):
    monkeypatch.setattr(record, "FOLDER", tmp_path / "recorded")
    whole = surface()
    monkeypatch.setattr(record, "current", lambda: whole)
    assert CliRunner().invoke(record.main).exit_code == 0
    assert record.recorded() == whole

    less = {file: text for file, text in whole.items() if not file.startswith("crds")}
    monkeypatch.setattr(record, "current", lambda: less)
    refused = CliRunner().invoke(record.main)
    assert (refused.exit_code, record.recorded()) == (1, whole)
    assert "crds/kettles.yaml: all of it was removed" in refused.output

    assert CliRunner().invoke(record.main, ["--accept-breaks"]).exit_code == 0
    assert record.recorded() == less
