"""The pages on webhooks and on versions, followed as printed in a copy of examples/."""

import shutil

import pytest

from tests.docs.reader import assert_its_test_passes, shell, steps, upwell_dev
from tests.docs.samples import ROOT, blocks
from upwell.testing.waiting import eventually

PAGES = {"docs/webhooks.md": "examples/queues.py", "docs/versions.md": "examples/backups.py"}


@pytest.fixture(autouse=True)
def clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES)
def test_the_listing_is_the_example(page):
    assert blocks("python", page=page)[0].text == (ROOT / PAGES[page]).read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES)
@pytest.mark.slow
async def test_the_commands_print_what_is_shown(page, tmp_path):
    log = tmp_path / "log"
    assert len(list(steps(page))) >= 4
    with log.open("w") as stderr:
        async with upwell_dev(page, stderr) as exports:
            await eventually(lambda: "reconciling" in log.read_text(), timeout=120)
            for command, shown in steps(page):
                result = await shell(f"{exports}{command} 2>&1")
                assert result.stdout.split() == shown.split(), command


@pytest.mark.slow
async def test_the_round_trip_test_passes():
    await assert_its_test_passes("docs/versions.md")
