"""`why` on the faults that were captured on a real node. `make score` prints the same result."""

from benchmarks.faults.catalog import FAULTS
from benchmarks.faults.score import TARGET, score


async def test_the_first_finding_names_the_fault_and_no_healthy_twin_has_one(tmp_path):
    result = await score(tmp_path)

    assert len(FAULTS) >= 60
    assert (result.called_ready, result.false_alarms) == ({}, {})
    assert result.share >= TARGET, result.wrong
