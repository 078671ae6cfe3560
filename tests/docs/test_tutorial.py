"""The tutorial, followed as a reader would: in a copy of examples/, on the control plane that `upwell dev` starts."""

import asyncio
import re
import shutil

import pytest

from tests.docs.reader import assert_its_test_passes, shell, steps, upwell_dev
from tests.docs.samples import ROOT, blocks

PAGE = "docs/tutorial.md"


@pytest.fixture(autouse=True)
def clone(tmp_path, monkeypatch):
    (tmp_path / "examples").mkdir()
    for file in (ROOT / "examples").glob("website.*"):
        shutil.copy(file, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def words_of(output):
    """Return output without what differs from run to run: line breaks, generated names and ages."""
    output = re.sub(r"\bblog(-[a-z0-9]{5,10}){1,2}\b", "blog-*", output)
    return " ".join(re.sub(r"│|\b(\d+[ms])+$", "", output, flags=re.M).split())


def test_its_listing_is_the_example():
    assert blocks("python", page=PAGE)[0].text == (ROOT / "examples/website.py").read_text(encoding="utf-8")


@pytest.mark.slow
async def test_its_commands_print_what_it_shows():
    clock = asyncio.get_running_loop().time
    assert len(list(steps(PAGE))) >= 8
    async with upwell_dev(PAGE) as exports:
        for command, shown in steps(PAGE):
            # A reader is slower than the operator. We are not, so a command that only looks may need to look again.
            deadline = clock() + (90 if command.startswith(("upwell why", "kubectl get")) else 0)
            result = await shell(exports + command)
            while words_of(result.stdout) != words_of(shown) and clock() < deadline:
                result = await shell(exports + command)
            assert result.returncode == (1 if " is failing: " in shown else 0), f"{command}\n{result.stderr}"
            assert not shown or words_of(result.stdout) == words_of(shown), command


@pytest.mark.slow
async def test_its_test_passes():
    await assert_its_test_passes(PAGE)
