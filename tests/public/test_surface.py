"""The code still offers all that tests/public/recorded says."""

import difflib

import pytest

from tests.public import record


@pytest.fixture(scope="module")
def surfaces():
    return record.recorded(), record.current()


def test_nothing_public_is_broken(surfaces):
    if broken := record.breaks(*surfaces):
        advice = f"These changes break users. Undo them, or run `{record.COMMAND} --accept-breaks`:"
        pytest.fail("\n".join([advice, *broken]), pytrace=False)


def test_all_that_is_public_is_recorded(surfaces):
    before, after = surfaces
    changes = [
        line
        for file, text in after.items()
        for line in difflib.unified_diff(
            before.get(file, "").splitlines(), text.splitlines(), file, file, n=0, lineterm=""
        )
    ]
    if changes and not record.breaks(before, after):
        advice = f"Nothing is broken. If these are meant to be public for good, run `{record.COMMAND}`:"
        pytest.fail("\n".join([advice, *changes]), pytrace=False)
