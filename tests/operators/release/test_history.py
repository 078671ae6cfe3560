"""History, and which moves it allows."""

from datetime import UTC, datetime

import pytest

from upwell import Cause
from upwell.operators.release.history import MAX_ENTRIES, begin, complete, mode_of
from upwell.operators.release.kinds import Release
from upwell.operators.release.preconditions import failed_checks

NOW = datetime(2026, 1, 1, tzinfo=UTC)


def history_of(versions, abandoned=()):
    history = []
    for version in versions:
        history = begin(history, Release(version=str(version), image="a"), now=NOW, risks=None)
        history = history if version in abandoned else complete(history, now=NOW)
    return history


def test_the_mode_follows_from_history():
    modes = [mode_of(history_of([1, 2], abandoned)) for abandoned in ([1, 2], [2], [1])]
    assert [mode_of([]), *modes] == ["Initializing", "Initializing", "Updating", "Reconciling"]


@pytest.mark.parametrize(
    ("abandoned", "dropped"),
    [([], {1, 2}), ([0, 50, 60, 70], {50, 60}), ([50, 99], {1, 50}), (range(2, 102), {2, 3})],
)
def test_a_full_history_loses_its_oldest_partial_entries_first(abandoned, dropped):
    count = MAX_ENTRIES + 2
    kept = {int(entry.version) for entry in history_of(range(count), abandoned)}
    assert set(range(count)) - kept == dropped


@pytest.mark.parametrize(
    ("versions", "target", "reasons"),
    [
        ([], "9.0.0", []),
        (["1.9.0"], "1.9.1", []),
        (["1.9.0-rc.1"], "1.9.0+build", []),
        (["1.9.0"], "1.10.0", ["Blocked"]),
        (["1.9.0"], "1.11.0", ["MultipleMinorVersionsUpdate", "Blocked"]),
        (["1.9.0"], "2.0.0", ["MajorVersionUpdate", "Blocked"]),
        (["1.9.0"], "1.9.0-rc.1", ["LowDesiredVersion"]),
        (["1.9.0", "1.9.1", "1.9.2"], "1.9.1", []),
        (["1.9.0", "1.9.1", "1.9.2"], "1.9.0", ["LowDesiredVersion"]),
        (["1.9.0", "1.10.0"], "1.9.0", ["LowDesiredVersion"]),
    ],
)
def test_every_failed_precondition_is_named(versions, target, reasons):
    blocker = Cause(reason="Blocked", message="no", terminal=True)
    assert [check.reason for check in failed_checks(history_of(versions), target, blocker)] == reasons
